package transport

import (
	"iter"
	"slices"
	"sync/atomic"

	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/recv"
)

// A Batch is records from one producer that stay valid, in place, until Release.
// It may be handed to another goroutine.
type Batch struct {
	first    cursor // at the first record, with the rest left
	held     *recv.Held
	released atomic.Bool
}

// Batch takes the current record together with those of the same producer that follow
// it in its buffer, and Next goes on after them. In a wide exchange that is often no more.
// It returns nil unless there is a current record.
//
// The batch holds memory of the input's share, or memory that the node lends while it can. A
// consumer that keeps all of that gets no more records until it releases some. Holding a batch
// does not put off confirming its records; [InputConfig.DeferConfirm] does.
func (in *Input) Batch() *Batch {
	if in.record == nil {
		return nil
	}
	b, page := &Batch{first: in.cursor}, 0
	if places := in.frame.Places; places != nil {
		places = together(places[in.next-1 : in.next+in.left])
		page = places[0].Page()
		b.first.next, b.first.left = 1, len(places)-1
		b.first.frame = recv.Delivery{Places: slices.Clone(places), Pages: slices.Clone(in.frame.Pages)}
	}
	b.held = in.core.Hold(page)
	for range b.first.left {
		if !in.step() {
			break
		}
	}
	if in.frame.Places == nil && in.unread() != (recv.Unread{}) {
		b.first.left -= in.left
		in.core.Malformed(errFraming)
		in.forget()
	}
	in.record = nil
	return b
}

// together returns the first place, and those right behind it that came on its channel and lie in its page.
func together(places []framing.Place) []framing.Place {
	n := 1
	for n < len(places) && places[n].Tag() == places[0].Tag() && places[n].Page() == places[0].Page() {
		n++
	}
	return places[:n]
}

// Len returns the number of records.
func (b *Batch) Len() int { return 1 + b.first.left }

// All yields the records in order. It panics if the batch has been released.
func (b *Batch) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		c := b.first
		for i := range b.Len() {
			if b.released.Load() {
				panic("transport: a batch was read after its release")
			}
			if i > 0 {
				c.step()
			}
			if !yield(c.record) {
				return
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
