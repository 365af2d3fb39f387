package transport

import (
	"iter"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/send"
)

var errMixedReady = invalid("NextFor needs a Ready channel on the input and all the outputs, or on none")

// An Unread is a record or an event that a barrier has overtaken.
type Unread struct {
	// Input is the place of its input in a [Union], or else zero.
	Input    int
	Producer Endpoint
	// Record is nil for an event. The consumer may keep it, and must not change it.
	Record []byte
	// Event is as its producer emitted it. So a time is that producer's, and not yet the input's.
	Event *Event
}

// Overtaken yields all that was written before a barrier and had not been read when the barrier
// was delivered, in each producer's order. The input goes on to deliver the same as usual. It
// yields nothing unless [Event.Overtook] is set. The list is a copy, which any goroutine may go
// through at any time.
func (e *Event) Overtaken() iter.Seq[Unread] {
	return func(yield func(Unread) bool) {
		for input, list := range e.overtaken {
			for u := range list.All {
				unread := Unread{Input: input, Producer: Endpoint(u.From), Record: u.Record}
				if u.Event != nil {
					unread.Event = newEvent(u.Event)
				}
				if !yield(unread) {
					return
				}
			}
		}
	}
}

// Available reports whether the output can take the results of one more record without waiting.
// After it has returned true, writes and events that would have waited overdraw instead, until
// they come to 128 KiB. An event counts as 4 KiB, and the record that crosses the line may have
// any size. It is then false until the consumers have made room, which signals
// [OutputConfig.Ready]. An output that has failed is available, and its next write says why.
func (o *Output) Available() bool { return o.table.Available || o.availableSlowly() }

func (o *Output) availableSlowly() bool {
	if core, sends := o.core.(*send.Output); sends {
		return core.Available()
	}
	o.table.Available = true // one that is kept waits for no consumer
	return true
}

// NextFor is Next for an operator that writes to the given outputs. It waits until they are all
// [Output.Available], and meanwhile stops only at a barrier that overtakes. So the operator is
// never stuck in a write when a checkpoint comes. Either the input and all the outputs have a
// Ready channel, or none of them has.
func (in *Input) NextFor(outs ...*Output) bool {
	for _, o := range outs {
		if !o.table.Available {
			return in.nextOnceAvailable(outs)
		}
	}
	return in.Next()
}

func (in *Input) nextOnceAvailable(outs []*Output) bool {
	if in.differsFrom(outs) {
		in.err = in.id.wrap(errMixedReady)
		return false
	}
	for {
		behind := unavailable(outs)
		if behind == nil {
			return in.Next()
		}
		if in.core.Over() {
			in.forget()
			return in.Next()
		}
		if in.nextOvertaking() {
			return true
		}
		again, err := in.waitEither(ErrWouldBlock, behind.ready)
		if !again {
			in.err = in.id.wrap(err)
			return false
		}
	}
}

// differsFrom reports whether only some of a reader and its outputs have a Ready channel.
func (w *waiter) differsFrom(outs []*Output) bool {
	return slices.ContainsFunc(outs, func(o *Output) bool { return (o.ready == nil) != (w.ready == nil) })
}

// unavailable returns the first of the outputs that is not available, or nil.
func unavailable(outs []*Output) *Output {
	for _, o := range outs {
		if !o.Available() {
			return o
		}
	}
	return nil
}

// nextOvertaking goes on to a barrier that overtakes, if there is one.
func (in *Input) nextOvertaking() bool {
	if !in.heed() {
		return false
	}
	in.forget()
	return in.core.Overtake(&in.frame) && in.begin()
}

// heed reports whether a barrier may be about to overtake. If so, it has given the unread records
// back to the core, for the barrier to list.
func (in *Input) heed() bool {
	return in.floor.Load() != 0 && in.putBack()
}

// putBack gives the unread records back to the core, and reports whether none is left.
func (in *Input) putBack() bool {
	if in.core.PutBack(in.unread()) {
		in.dropUnread()
	}
	return in.left == 0 && in.unread().Bytes == 0
}
