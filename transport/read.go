package transport

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"sync/atomic"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/inbound"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

var errFraming = errors.New("a frame does not hold the records that it claims")

// Next waits for the next record, or under [InputConfig.Events] the next event.
// When it returns false, [Input.Err] says why. The time between calls is how the
// input measures its consumer's speed, so call it when ready for more.
func (in *Input) Next() bool {
	if start, end := framing.Short(in.frame.Data, in.next); end <= len(in.frame.Data) && in.left > 0 {
		in.start, in.end, in.next = start, end, end+in.frame.Gap
		in.left--
		return true
	}
	if in.only >= 0 {
		in.only = -1
		_, _ = in.core.Only(-1, nil, 0) // it cannot fail
	}
	return in.nextSlowly()
}

// NextFrom is Next for one of the input's fixed producers, given by its subtask, as a sorted
// merge needs. The others wait. At that producer's end it returns false, with
// [ErrProducerEnded] in Err unless that was the last of them.
//
// Producers that each write to several such consumers can wait for each other for ever. See
// [OutputConfig.RunAhead].
func (in *Input) NextFrom(producer int) bool {
	if (producer != in.only || producer < 0) && !in.over {
		putBack, err := in.core.Only(int(min(uint(producer), wire.MaxIndex+1)), in.frame.Data[in.next:], in.left)
		if err != nil {
			in.err = in.id.wrap(err)
			return false
		}
		if in.only = producer; putBack {
			in.frame.Data, in.left = in.frame.Data[:in.next], 0
		}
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
func (in *Input) Producer() Endpoint { return Endpoint(in.frame.Source(in.end)) }

// Rerouted reports whether the current record was first given to a consumer that
// was then lost. That consumer may have seen it, and events that were emitted
// after it may have come before it.
func (in *Input) Rerouted() bool { return in.frame.Rerouted }

// Buffered returns how many more records Next will return from the same buffer,
// without waiting. Zero is the time to flush whatever the consumer writes to.
func (in *Input) Buffered() int { return in.left }

// Err returns why Next returned false. It is nil only after every producer has
// finished and all their records have been read, after [Input.Enough], or when an elastic
// input has left; that one reports its producers' failures as events.
func (in *Input) Err() error { return in.err }

func (in *Input) nextSlowly() bool {
	for !in.over {
		if in.left > 0 {
			if record, rest, ok := framing.Next(in.frame.Data[in.next:]); ok {
				in.end = len(in.frame.Data) - len(rest)
				in.start, in.next = in.end-len(record), in.end+in.frame.Gap
				in.left--
				return true
			}
		}
		if in.left > 0 || in.next < len(in.frame.Data) {
			in.core.Malformed(errFraming)
		}
		in.forget()
		err := in.core.Take(&in.frame)
		//nolint:errorlint // neither is wrapped, and a failure may wrap anything
		switch err {
		case nil:
			if in.frame.Bare {
				in.end, in.next = len(in.frame.Data), len(in.frame.Data)
				return true
			}
			if in.event = in.eventOf(&in.frame); in.event != nil {
				return true
			}
			in.left = in.frame.Records
		case ErrWouldBlock:
			if again, err := in.wait(err); !again {
				in.err = in.id.wrap(err)
				return false
			}
		case inbound.ErrProducerEnded:
			in.err = ErrProducerEnded
			return false
		case io.EOF:
			in.err, in.over = nil, true
		default:
			in.err, in.over = in.id.wrap(err), true
		}
	}
	return false
}

func (in *Input) forget() {
	in.start, in.end, in.next, in.left, in.frame, in.event = 0, 0, 0, 0, inbound.Delivery{}, nil
}

// A Batch is records from one producer that stay valid, in place, until Release.
// It may be handed to another goroutine.
type Batch struct {
	first    []byte
	rest     []byte // with their lengths
	gap      int    // after each of the rest
	len      int
	held     *inbound.Held
	released atomic.Bool
}

// Batch takes the current record together with those of the same producer that follow
// it in its buffer, and Next goes on after them. In a wide exchange that is often no more.
// It returns nil unless there is a current record.
//
// The batch holds memory of the input's share. A consumer that keeps all of that
// gets no more records until it releases some. Holding a batch does not put off
// confirming its records; [InputConfig.DeferConfirm] does.
func (in *Input) Batch() *Batch {
	if in.end == 0 {
		return nil
	}
	data, from := in.frame.Data, in.Producer()
	b := &Batch{first: in.Record(), gap: in.frame.Gap, len: 1, held: in.core.Hold()}
	first := in.next
	for ; in.left > 0; in.left-- {
		end := framing.End(data, in.next)
		if end > len(data) || b.gap > 0 && framing.Tag(data, end) != framing.Tag(data, in.end) {
			break
		}
		in.next = end + b.gap
		b.len++
	}
	b.rest = data[first:in.next]
	if b.gap == 0 && (in.left > 0 || in.next < len(data)) {
		in.core.Malformed(errFraming)
		in.forget()
	}
	in.start, in.end, in.frame.From = 0, 0, fault.Endpoint(from)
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
				if record, rest, ok = framing.Next(rest); ok {
					rest = rest[b.gap:]
				}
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
