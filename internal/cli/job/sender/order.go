package sender

import (
	"bytes"
	"context"
	"math"
	"time"

	"github.com/shuffled/shuffled/internal/cli/job/protocol"
	"github.com/shuffled/shuffled/internal/cli/job/wait"
)

const (
	// orderBudget is about the most memory that answers waiting for their turn take.
	orderBudget = 32 << 20
	// heldOverhead is what holding one answer may cost beyond its bytes.
	heldOverhead = 128
	// admitStep is how many records a producer sends between two looks at its window.
	admitStep = 256
	// stallAfter is how long the window stays full before the workers are told.
	stallAfter = 250 * time.Millisecond
)

// An order prints answers in the order of the input: by producer, then by record.
// It takes every answer that comes, and bounds what it holds by admitting fewer
// records. It is under output.mu.
type order struct {
	print   func([]byte) error
	workers uint64
	lanes   []lane
	current int
	// A recent sample of answers, for their mean size.
	answers, size uint64
}

type lane struct {
	next  uint64
	end   uint64 // known once the producer has read everything
	held  map[uint64]heldRun
	moved chan struct{}
}

type heldRun struct {
	count   uint64
	answers []byte
}

func newOrder(producers, workers int, write func([]byte) error) *order {
	o := &order{print: write, workers: uint64(workers), lanes: make([]lane, producers)}
	for i := range o.lanes {
		o.lanes[i] = lane{end: math.MaxUint64, held: map[uint64]heldRun{}, moved: make(chan struct{}, 1)}
	}
	return o
}

func (o *order) add(producer int, first, count uint64, answers []byte) error {
	if o.answers, o.size = o.answers+count, o.size+uint64(len(answers)); o.size > orderBudget/4 && o.answers > 1 {
		o.answers, o.size = o.answers/2, o.size/2
	}
	l := &o.lanes[producer]
	if producer != o.current || first != l.next {
		l.held[first] = heldRun{count, bytes.Clone(answers)}
		return nil
	}
	l.next += count
	if err := o.print(answers); err != nil {
		return err
	}
	return o.advance()
}

// advance prints the held answers whose turn has come.
func (o *order) advance() error {
	for o.current < len(o.lanes) {
		l := &o.lanes[o.current]
		wait.Signal(l.moved)
		for run, ok := l.held[l.next]; ok; run, ok = l.held[l.next] {
			delete(l.held, l.next)
			l.next += run.count
			if err := o.print(run.answers); err != nil {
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
	each := heldOverhead + o.size/max(o.answers, 1)
	return o.lanes[producer].next + max(orderBudget/uint64(len(o.lanes))/each, o.workers)
}

// admit waits until a producer may send a record, and returns the one at which it
// must ask again.
func (o *output) admit(producer int, id uint64) (uint64, error) {
	if o.order == nil {
		return math.MaxUint64, nil
	}
	s := o.sender
	for {
		o.mu.Lock()
		limit := o.order.limit(producer)
		o.mu.Unlock()
		if id < limit {
			return min(limit, id+admitStep), nil
		}
		select {
		case <-o.order.lanes[producer].moved:
		case <-time.After(stallAfter):
			// The answer may lie in the buffer of a worker that waits for more records.
			s.askAll(protocol.Request{Op: protocol.OpStalled})
		case <-s.ctx.Done():
			return 0, context.Cause(s.ctx)
		}
	}
}

// end notes that a producer has sent all its records.
func (o *output) end(producer int) error {
	if o.order == nil {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.order.lanes[producer].end = o.sender.producers[producer].sent.Load()
	if err := o.order.advance(); err != nil {
		return err
	}
	return writeError(o.stdout.Flush())
}
