package transport

import (
	"bytes"
	"errors"
	"io"

	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/recv"
)

// lookAhead is how many records of a list are fetched into the cache together, while as many before
// them are read.
const lookAhead = 16

var errFraming = errors.New("a frame does not hold the records that it claims")

// A cursor is a consumer's place in its delivery.
type cursor struct {
	record []byte // nil at an event
	// The next record is at this offset of a run, or at this index of a list, and so many are left.
	next, left int
	frame      recv.Delivery
	event      *Event
}

// Next waits for the next record, or under [InputConfig.Events] the next event.
// When it returns false, [Input.Err] says why. The time between calls is how the
// input measures its consumer's speed, so call it when ready for more.
func (in *Input) Next() bool {
	if int64(in.left) > in.floor.Load() {
		if places := in.frame.Places; places != nil {
			in.record = places[in.next].In(in.frame.Pages)
			in.next++
			in.left--
			if uint(in.next)%lookAhead == 0 {
				in.prefetch(in.next+lookAhead, lookAhead)
			}
			return true
		}
		if start, end := framing.Short(in.frame.Data, in.next); end <= len(in.frame.Data) {
			in.record, in.next = in.frame.Data[start:end:end], end
			in.left--
			return true
		}
	}
	if in.only >= 0 {
		in.only = -1
		in.core.All()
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
		putBack, err := in.core.Only(producer, in.unread())
		if err != nil {
			in.err = in.id.wrap(err)
			return false
		}
		in.only = producer
		if putBack {
			in.dropUnread()
		}
	}
	return in.nextSlowly()
}

// Record returns the current record in place, or nil at an event. It is valid
// until the next call of Next or Close, and must not be changed: a local producer's
// other consumers may be reading the same bytes.
func (in *Input) Record() []byte { return in.record }

// Copy returns the current record in memory that is the caller's to keep.
func (in *Input) Copy() []byte { return bytes.Clone(in.record) }

// Event returns the current event, or nil at a record.
func (in *Input) Event() *Event { return in.event }

// Producer returns the producer of the current record or event. For an event that
// stands for all producers it returns the zero Endpoint.
func (in *Input) Producer() Endpoint {
	if places := in.frame.Places; places != nil {
		return Endpoint(in.frame.Source(places[in.next-1]))
	}
	return Endpoint(in.frame.From)
}

// Rerouted reports whether the current record was first given to a consumer that
// was then lost. That consumer may have seen it, and events that were emitted
// after it may have come before it.
func (in *Input) Rerouted() bool { return in.frame.Rerouted }

// Buffered returns how many more records Next will return from the same buffer,
// without waiting. Zero is the time to flush whatever the consumer writes to.
func (in *Input) Buffered() int { return in.left }

// Err returns why Next returned false. It is nil only after every producer has
// finished and all their records have been read, after [Input.Enough], or when an elastic
// input has left, and has lost no producer that it has not reported as an event.
func (in *Input) Err() error { return in.err }

func (in *Input) nextSlowly() bool {
	in.heed()
	for !in.over {
		if in.step() {
			return true
		}
		if in.unread() != (recv.Unread{}) {
			in.core.Malformed(errFraming)
		}
		in.forget()
		err := in.core.Take(&in.frame)
		//nolint:errorlint // neither is wrapped, and a failure may wrap anything
		switch err {
		case nil:
			if in.begin() {
				return true
			}
		case ErrWouldBlock:
			if again, err := in.wait(err); !again {
				in.err = in.id.wrap(err)
				return false
			}
		case recv.ErrProducerEnded:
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

// begin starts on a delivery, and reports whether that is one thing, which is now the current one.
func (in *Input) begin() bool {
	f := &in.frame
	switch {
	case f.Bare:
		in.record, in.next = f.Data[:len(f.Data):len(f.Data)], len(f.Data)
		return true
	case f.Records == 0:
		in.event = in.eventOf(f)
		return true
	}
	in.prefetch(0, 2*lookAhead)
	in.left = f.Records
	return false
}

// prefetch starts to load up to n records of a list, from the given one on.
func (c *cursor) prefetch(from, n int) {
	if places := c.frame.Places; from < len(places) {
		framing.Prefetch(places[from:min(from+n, len(places))], c.frame.Pages)
	}
}

// step goes on to the delivery's next record, if there is one and it is whole.
func (c *cursor) step() bool {
	switch {
	case c.left == 0:
		return false
	case c.frame.Places != nil:
		c.record = c.frame.Places[c.next].In(c.frame.Pages)
		c.next++
	default:
		record, rest, ok := framing.Next(c.frame.Data[c.next:])
		if !ok {
			return false
		}
		c.record, c.next = record, len(c.frame.Data)-len(rest)
	}
	c.left--
	return true
}

func (c *cursor) unread() recv.Unread {
	if c.frame.Places != nil {
		return recv.Unread{Records: c.left}
	}
	return recv.Unread{Records: c.left, Bytes: len(c.frame.Data) - c.next}
}

// dropUnread follows the core's taking back of what unread returned.
func (c *cursor) dropUnread() {
	if c.frame.Places == nil {
		c.frame.Data = c.frame.Data[:c.next]
	}
	c.left = 0
}

func (c *cursor) forget() { *c = cursor{} }
