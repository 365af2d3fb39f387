package transport

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/core/framing"
	"github.com/shuffled/shuffled/internal/core/link"
)

var errFraming = errors.New("a frame does not hold the records that it claims")

// Next waits for the next record, or under [InputConfig.Events] the next event.
// When it returns false, [Input.Err] says why. The time between calls is how the
// input measures its consumer's speed, so call it when ready for more.
func (in *Input) Next() bool {
	if start, end := framing.Short(in.frame.Data, in.end); end <= len(in.frame.Data) && in.left > 0 {
		in.start, in.end = start, end
		in.left--
		return true
	}
	return in.nextSlowly()
}

// Record returns the current record in place, or nil at an event. It is valid
// until the next call of Next or Close, and must not be changed: a local producer's
// other consumers may be reading the same bytes.
func (in *Input) Record() []byte { return in.frame.Data[in.start:in.end:in.end] }

// Copy returns the current record in memory that is the caller's to keep.
func (in *Input) Copy() []byte { return bytes.Clone(in.Record()) }

// Event returns the current event, or nil at a record.
func (in *Input) Event() *Event { return in.event }

// Producer returns the producer of the current record or event. For an event that
// stands for all producers it returns the zero Endpoint.
func (in *Input) Producer() Endpoint { return Endpoint(in.frame.From) }

// Rerouted reports whether the current record was first given to a consumer that
// was then lost. That consumer may have seen it, and events that were emitted
// after it may have come before it.
func (in *Input) Rerouted() bool { return in.frame.Rerouted }

// Buffered returns how many more records Next will return from the same frame,
// without waiting. Zero is the time to flush whatever the consumer writes to.
func (in *Input) Buffered() int { return in.left }

// Err returns why Next returned false. It is nil only after every producer has
// finished and all their records have been read.
func (in *Input) Err() error { return in.err }

func (in *Input) nextSlowly() bool {
	for !in.over {
		if in.left > 0 {
			if record, rest, ok := framing.Next(in.frame.Data[in.end:]); ok {
				in.end = len(in.frame.Data) - len(rest)
				in.start = in.end - len(record)
				in.left--
				return true
			}
		}
		if in.left > 0 || in.end < len(in.frame.Data) {
			in.core.Malformed(errFraming)
		}
		in.forget()
		err := in.core.Take(&in.frame)
		//nolint:errorlint // neither is wrapped, and a failure may wrap anything
		switch err {
		case nil:
			if in.frame.Bare {
				in.end = len(in.frame.Data)
				return true
			}
			if in.event = in.eventOf(&in.frame); in.event != nil {
				return true
			}
			in.left = in.frame.Records
		case ErrWouldBlock:
			if in.ready == nil {
				in.err = err
				return false
			}
			<-in.ready
		case io.EOF:
			in.err, in.over = nil, true
		default:
			in.err, in.over = in.id.wrap(err), true
		}
	}
	return false
}

func (in *Input) forget() {
	in.start, in.end, in.left, in.frame, in.event = 0, 0, 0, link.Delivery{}, nil
}

// A Batch is records from one producer that stay valid, in place, until Release.
// It may be handed to another goroutine.
type Batch struct {
	first    []byte
	rest     []byte // with their lengths
	len      int
	held     *link.Held
	released atomic.Bool
}

// Batch takes the current record together with the rest of its frame, and Next
// goes on after them. It returns nil unless there is a current record.
//
// The batch holds memory of the input's share. A consumer that keeps all of that
// gets no more records until it releases some. Holding a batch does not put off
// confirming its records; [InputConfig.DeferConfirm] does.
func (in *Input) Batch() *Batch {
	if in.end == 0 {
		return nil
	}
	b := &Batch{first: in.Record(), rest: in.frame.Data[in.end:]}
	size, more := framing.Cut(b.rest, len(b.rest), in.left)
	b.rest, b.len, b.held = b.rest[:size], 1+more, in.core.Hold()
	if more < in.left || in.end+size < len(in.frame.Data) {
		in.core.Malformed(errFraming)
	}
	in.start, in.end, in.left, in.frame.Data = 0, 0, 0, nil
	return b
}

// Len returns the number of records.
func (b *Batch) Len() int { return b.len }

// All yields the records in order. It panics if the batch has been released.
func (b *Batch) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for record, rest, ok := b.first, b.rest, true; ok; {
			if b.released.Load() {
				panic("transport: a batch was read after its release")
			}
			if !yield(record) || len(rest) == 0 {
				return
			}
			if !b.released.Load() {
				record, rest, ok = framing.Next(rest)
			}
		}
	}
}

// Release gives the batch's memory back. It panics if called twice.
func (b *Batch) Release() {
	if b.released.Swap(true) {
		panic("transport: a batch was released twice")
	}
	b.held.Release()
}
