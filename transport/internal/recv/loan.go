package recv

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// loans is the part of an Input that lets in what lies before an overtaking barrier and has no credit.
// A loan is one channel's, so it takes nothing from the others of its account. The channel is held
// for as long as anything that came on loan is unread.
//
// An input lends as much as its share of the pool, and beyond that what the node's budget for large
// records has to spare.
type loans struct {
	lent   uint64 // bytes that are promised or unread
	booked uint64 // of them, from the budget
	// overlent says that a barrier waits because the events which earlier ones have put on loan are more
	// than there is memory for.
	overlent bool
}

// afford adds to what is lent, if there is memory for it.
func (in *Input) afford(bytes uint64) bool {
	own := uint64(in.arena.Limit() * in.env.BufferSize)
	if short := in.lent + bytes - min(in.lent+bytes, own+in.booked); short > 0 {
		if !in.env.Large.Take(short) {
			return false
		}
		in.booked += short
	}
	in.lent += bytes
	return true
}

func (in *Input) forgive(bytes uint64) {
	back := min(bytes, in.booked)
	in.lent, in.booked = in.lent-bytes, in.booked-back
	in.env.Large.Return(back)
}

// borrow answers a producer that asks for a loan. One that is declined hears nothing, and goes on by
// credit.
func (ch *channel) borrow(w *work.List, bytes uint64) error {
	in := ch.account.in
	switch {
	case ch.arrival == broken:
	case ch.barriers > 0 || ch.declined || ch.siding != nil && ch.siding.promised > 0:
		return fault.Errorf(fault.ErrProtocol, "it asks for a second loan on channel %d", ch.origin.Trunk)
	case bytes < wire.NoLoan && in.cfg.Events && in.afford(bytes):
		ch.side().promised = bytes
		ch.news |= wire.MarkLend
		ch.mark(w, now)
	default:
		ch.declined = true
	}
	return nil
}

// draw enters what has arrived on loan.
func (ch *channel) draw(w *work.List, bytes uint64) error {
	s := ch.siding
	if s == nil || bytes > s.promised {
		return fault.Errorf(fault.ErrProtocol, "it overruns its loan on channel %d", ch.origin.Trunk)
	}
	s.promised, s.owed = s.promised-bytes, s.owed+bytes
	ch.update(w)
	return nil
}

func (ch *channel) arriveOnLoan(w *work.List, e *wire.Event) error {
	cost := wire.LentEventCost(len(e.Data))
	err := ch.draw(w, cost)
	if err == nil {
		ch.pushMarker(w, e, cost)
	}
	return err
}

// closeLoan takes back what is unused of the channel's loan.
func (ch *channel) closeLoan() {
	ch.news &^= wire.MarkLend
	if s := ch.siding; s != nil {
		ch.account.in.forgive(s.promised)
		s.promised = 0
	}
}

// lendEvent puts an event that has been overtaken on loan. The next barrier then finds the channel's
// window as empty as this one has left it.
func (ch *channel) lendEvent(w *work.List, it *item) {
	ch.releaseEvent(w, it.event)
	it.lent, it.cost = true, credit.Amount{Bytes: wire.LentEventCost(len(it.event.Data))}
	ch.account.in.lent += it.cost.Bytes
	ch.side().owed += it.cost.Bytes
	ch.update(w)
}

func (ch *channel) repayLoan(w *work.List, bytes uint64) {
	in := ch.account.in
	ch.siding.owed -= bytes
	in.forgive(bytes)
	if in.overlent && in.afford(0) {
		in.overlent, in.changed = false, true
	}
	ch.update(w)
}
