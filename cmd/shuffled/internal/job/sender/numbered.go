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
	earlier  ledger        // what a run before this one has settled
	settled  atomic.Uint64 // records that are answered or rejected
	caught   chan struct{} // finished is set, and settled may have caught up with sent
	finished atomic.Bool   // it has sent its last record, and leaves the output to recall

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
		r.Line = uint64(line)
		if name != file {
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
	p.settled.Add(count)
	if p.finished.Load() && !p.unsettled() {
		wait.Signal(p.caught)
	}
}

// recall moves records from silent workers to the others, until the producer has finished
// and no record can come back. It asks only while the output has nothing queued: a worker
// may then be idle, and what comes back is first in line.
func (p *producer) recall() (err error) {
	s, subtask := p.sender, uint64(p.out.Subtask())
	for tick := time.Tick(recallEvery); err == nil && (!p.finished.Load() || p.unsettled()); {
		select {
		case <-s.ctx.Done():
			err = context.Cause(s.ctx)
		case <-p.caught:
		case <-p.returns:
			err = p.resend()
		case <-tick:
			if p.unsettled() && p.out.Stats().Backlog.Records == 0 {
				s.askAll(protocol.Request{Op: protocol.OpRecall, Count: subtask})
			}
			if p.finished.Load() {
				// A node that has joined since has not had the event.
				s.askAll(protocol.Request{Op: protocol.OpLast, Count: subtask})
				err = p.out.Err()
			}
		}
	}
	return err
}

func (p *producer) unsettled() bool { return p.settled.Load() < p.sent.Load() }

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

// takeReturn takes a record that a worker has given back.
func (o *output) takeReturn(body []byte) error {
	var number [1]uint64
	message, err := protocol.ParseNumbers(body, number[:])
	if err != nil {
		return err
	}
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
	p.returned[r.ID] = bytes.Clone(message)
	wait.Signal(p.returns)
	return nil
}

// sayLast tells the workers that the producer has no more records, in place of the
// stream's end, which must wait until every record is answered.
func (p *producer) sayLast() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	return p.out.Emit(transport.All, transport.Event{Kind: transport.EventCustom, Value: protocol.Last})
}
