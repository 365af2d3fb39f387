package sender

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
)

const (
	// orderBudget is the most memory that answers waiting for their turn take.
	orderBudget = 32 << 20
	// heldOverhead is what holding one answer may cost beyond its bytes.
	heldOverhead = 128
	// admitStep is how many records a producer sends between two looks at its window.
	admitStep = 256
	// blindWindow is the records for each worker that are admitted before any answer has
	// shown how large they are. It grows with each stall.
	blindWindow = 32
	// stallAfter is how long a producer waits for answers before the workers are told.
	stallAfter = 250 * time.Millisecond
)

// An order prints answers in the order of the input: by producer, then by record.
// It admits as many records as should fit its budget. It must take every answer
// that comes, since the one that it waits for may be behind that, so those that
// turn out not to fit wait in a file. It is under output.mu.
type order struct {
	print   func(answers []byte, count uint64) error
	workers uint64
	lanes   []lane
	current int
	blind   uint64
	// A recent sample of answers, for their mean size.
	answers, size uint64

	memory   int      // of the runs that are not in overflow
	overflow *os.File // nil while there are none
	spilled  int      // runs in it
	end      int64
	scratch  []byte
}

type lane struct {
	next  uint64
	end   uint64 // known once the producer has read everything
	held  map[uint64]heldRun
	size  int // of all that is held
	moved chan struct{}
}

// A heldRun is the answers to consecutive records. A rejected record's has size 0.
type heldRun struct {
	count   uint64
	size    int
	answers []byte // nil if they are in overflow
	offset  int64
	age     uint8 // in saves of the journal, up to journaled
}

func newOrder(producers, workers int, write func([]byte, uint64) error) *order {
	o := &order{print: write, workers: uint64(workers), blind: blindWindow * uint64(workers), lanes: make([]lane, producers)}
	for i := range o.lanes {
		o.lanes[i] = lane{end: math.MaxUint64, held: map[uint64]heldRun{}, moved: make(chan struct{}, 1)}
	}
	return o
}

func (o *order) add(producer int, first, count uint64, answers []byte) error {
	o.answers, o.size = o.answers+count, o.size+uint64(len(answers))
	if o.size > orderBudget/4 && o.answers > 1 {
		o.answers, o.size = o.answers/2, o.size/2
	}
	l := &o.lanes[producer]
	if producer != o.current || first != l.next {
		wait.Signal(l.moved) // the mean has
		return o.hold(l, first, heldRun{count: count}, answers)
	}
	l.next += count
	if err := o.print(answers, count); err != nil {
		return err
	}
	return o.advance()
}

func (o *order) hold(l *lane, first uint64, run heldRun, answers []byte) (err error) {
	run.size = len(answers)
	if run.size == 0 || o.memory+run.size+heldOverhead <= orderBudget {
		run.answers, o.memory = bytes.Clone(answers), o.memory+run.size+heldOverhead
	} else {
		if o.overflow == nil {
			o.overflow, err = tempFile("")
		}
		if err == nil {
			_, err = o.overflow.WriteAt(answers, o.end)
		}
		if err != nil {
			return fmt.Errorf("--keep-order cannot set aside the answers that are ahead of their turn: %w", err)
		}
		run.offset, o.end, o.spilled = o.end, o.end+int64(run.size), o.spilled+1
	}
	l.held[first], l.size = run, l.size+run.size+heldOverhead
	return nil
}

// read returns a run's answers, which are valid until the next call.
func (o *order) read(run heldRun) ([]byte, error) {
	if len(run.answers) == run.size {
		return run.answers, nil
	}
	o.scratch = slices.Grow(o.scratch[:0], run.size)[:run.size]
	_, err := o.overflow.ReadAt(o.scratch, run.offset)
	return o.scratch, err
}

// advance prints the held answers whose turn has come.
func (o *order) advance() error {
	for o.current < len(o.lanes) {
		l := &o.lanes[o.current]
		wait.Signal(l.moved)
		for run, ok := l.held[l.next]; ok; run, ok = l.held[l.next] {
			answers, err := o.read(run)
			if err != nil {
				return err
			}
			delete(l.held, l.next)
			l.next, l.size = l.next+run.count, l.size-run.size-heldOverhead
			if len(run.answers) == run.size {
				o.memory -= run.size + heldOverhead
			} else {
				o.spilled--
			}
			if o.spilled == 0 && o.overflow != nil {
				o.overflow.Close()
				o.overflow, o.end, o.scratch = nil, 0, nil
			}
			if err := o.print(answers, run.count); err != nil {
				return err
			}
		}
		if l.next < l.end {
			break
		}
		o.current++
	}
	return nil
}

// limit returns the first record of a producer that may not be sent yet.
func (o *order) limit(producer int) uint64 {
	l, share := &o.lanes[producer], orderBudget/len(o.lanes)
	window := uint64(share) / (heldOverhead + o.size/max(o.answers, 1))
	switch {
	case l.size >= share:
		window = 0
	case o.answers == 0:
		window = min(window, o.blind)
	}
	return l.next + max(window, o.workers)
}

// admit waits until a producer may send a record, and returns the one at which it
// must ask again.
func (o *output) admit(producer int, id uint64) (uint64, error) {
	if o.order == nil {
		return math.MaxUint64, nil
	}
	s := o.sender
	var stalls <-chan time.Time
	for {
		o.mu.Lock()
		limit := o.order.limit(producer)
		o.mu.Unlock()
		if id < limit {
			return min(limit, id+admitStep), nil
		}
		if stalls == nil {
			stalls = time.Tick(stallAfter)
		}
		select {
		case <-o.order.lanes[producer].moved:
		case <-stalls:
			// The answer may lie in the buffer of a worker that waits for more records.
			if !o.widen() {
				s.askAll(protocol.Request{Op: protocol.OpStalled})
			}
		case <-s.ctx.Done():
			return 0, context.Cause(s.ctx)
		}
	}
}

// widen admits more records while no answer has come, and reports whether it could.
func (o *output) widen() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	could := o.order.answers == 0 && o.order.blind < orderBudget/heldOverhead
	if could {
		o.order.blind *= 8
	}
	return could
}

// end notes that a producer has sent all its records.
func (o *output) end(producer int) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.order != nil {
		o.order.lanes[producer].end = o.sender.producers[producer].sent.Load()
		if err := o.order.advance(); err != nil {
			return err
		}
	}
	return o.flushLocked()
}
