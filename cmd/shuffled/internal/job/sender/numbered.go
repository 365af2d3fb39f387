package sender

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/transport"
)

// recallEvery is how often a producer with nothing queued asks silent workers for the
// records that they have not begun.
const recallEvery = 250 * time.Millisecond

// numbering is the part of a producer whose records are answered one by one.
type numbering struct {
	earlier ledger        // what a run before this one has settled
	settled atomic.Uint64 // records that are answered or rejected
	caught  chan struct{} // settled has caught up with sent

	// writing is held while using the output, which recalled records share.
	writing  sync.Mutex
	returned map[uint64][]byte // messages by ID, under output.mu
	returns  chan struct{}
}

func newNumbering() numbering {
	return numbering{caught: make(chan struct{}, 1), returns: make(chan struct{}, 1)}
}

// numberedSender returns a function that sends the next record with its identity.
func (p *producer) numberedSender() func() error {
	var (
		r        protocol.Record
		file     string
		message  []byte
		admitted uint64
	)
	return func() (err error) {
		r.Data, err = p.reader.Next()
		if errors.Is(err, io.EOF) {
			return cmp.Or(p.reader.MissingKey(), err)
		}
		if err != nil {
			return err
		}
		if p.earlier.has(r.ID) {
			r.ID++
			p.sent.Store(r.ID)
			p.settled.Add(1)
			return nil
		}
		if r.ID >= admitted {
			if admitted, err = p.sender.output.admit(p.index, r.ID); err != nil {
				return err
			}
		}
		name, line := p.reader.Position()
		if r.Line = uint64(line); name != file {
			p.mu.Lock()
			file, r.File, p.files = name, uint64(len(p.files)), append(p.files, name)
			p.mu.Unlock()
		}
		message = r.Append(message[:0])
		p.sent.Store(r.ID + 1) // before its answer can come
		p.writing.Lock()
		err = p.write(message)
		p.writing.Unlock()
		if err != nil {
			p.sent.Store(r.ID)
			return err
		}
		r.ID++
		return nil
	}
}

// file returns the name of a file by its number. Any goroutine may call it.
func (p *producer) file(number uint64) (name string, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if number >= uint64(len(p.files)) {
		return "", false
	}
	return p.files[number], true
}

// settle counts records that need no more work.
func (p *producer) settle(count uint64) {
	if p.settled.Add(count) >= p.sent.Load() {
		wait.Signal(p.caught)
	}
}

// startRecalling has the producer take records back from silent workers, if it can. It
// must then stay until all are settled.
func (p *producer) startRecalling() (recalls bool, stop func()) {
	s := p.sender
	recalls = protocol.Recalls(s.Exchange) && len(p.out.Consumers()) > 1
	ctx, cancel := context.WithCancel(s.ctx)
	var recalling sync.WaitGroup
	if recalls {
		recalling.Go(func() { p.recall(ctx) })
	}
	return recalls, func() {
		cancel()
		recalling.Wait()
	}
}

// recall moves records from silent workers to the others, until ctx ends. It asks only
// while the output has nothing queued: a worker may then be idle, and what comes back
// is first in line.
func (p *producer) recall(ctx context.Context) {
	s := p.sender
	for tick := time.Tick(recallEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if p.settled.Load() < p.sent.Load() && p.out.Stats().Backlog.Records == 0 {
				s.askAll(protocol.Request{Op: protocol.OpRecall, Count: uint64(p.out.Subtask())})
			}
		case <-p.returns:
			if err := p.resend(); err != nil {
				s.failData(err)
				return
			}
		}
	}
}

func (p *producer) resend() error {
	o := p.sender.output
	o.mu.Lock()
	returned := p.returned
	p.returned = nil
	o.mu.Unlock()

	p.writing.Lock()
	defer p.writing.Unlock()
	for _, id := range slices.Sorted(maps.Keys(returned)) {
		if err := p.route.Write(returned[id]); err != nil {
			return err
		}
	}
	return nil
}

// takeReturn takes records that a worker has given back.
func (o *output) takeReturn(body []byte) error {
	var number, length [1]uint64
	rest, err := protocol.ParseNumbers(body, number[:])
	for err == nil && len(rest) > 0 {
		if rest, err = protocol.ParseNumbers(rest, length[:]); err != nil || length[0] > uint64(len(rest)) {
			return protocol.ErrMalformed
		}
		message := bytes.Clone(rest[:length[0]])
		r, err := protocol.ParseRecord(message)
		if err != nil {
			return protocol.ErrMalformed
		}
		p, err := o.producer(number[0], r.ID, 1)
		if err != nil {
			return err
		}
		if p.returned == nil {
			p.returned = map[uint64][]byte{}
		}
		p.returned[r.ID], rest = message, rest[len(message):]
		wait.Signal(p.returns)
	}
	return err
}

// sayLast tells the workers that the producer has no more records, in place of the
// stream's end, which must wait until every record is answered.
func (p *producer) sayLast() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	return p.out.Emit(transport.All, transport.Event{Kind: transport.EventCustom, Value: protocol.Last})
}

// awaitSettled waits until no record can come back.
func (p *producer) awaitSettled() (err error) {
	s := p.sender
	for stalls := time.Tick(stallAfter); err == nil && p.settled.Load() < p.sent.Load(); {
		select {
		case <-p.caught:
		case <-stalls:
			// A node that has joined since has not had the event.
			s.askAll(protocol.Request{Op: protocol.OpLast, Count: uint64(p.out.Subtask())})
			if p.writing.TryLock() { // or else resend hears of a failure
				err = p.out.Err()
				p.writing.Unlock()
			}
		case <-s.ctx.Done():
			err = context.Cause(s.ctx)
		}
	}
	return err
}
