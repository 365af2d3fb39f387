package recv

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// arriveList takes the records of an inlet's list over, and leaves that empty.
func (a *account) arriveList(w *work.List, l *list) error {
	in := a.in
	a.lists++
	if err := in.lender.Spend(&a.Account, l.cost()); err != nil || in.over() {
		l.reset()
		return err
	}
	it := item{kind: aList, account: a, list: a.newList(), cost: l.cost(), records: uint32(len(l.places))}
	*it.list, *l = *l, *it.list
	for _, page := range it.list.pages {
		if !page.Lendable() {
			in.moveOut(&it)
			break
		}
	}
	last := a.lastItem()
	if last == nil || !last.takesIn(&it) {
		in.push(w, it)
		return nil
	}
	last.list.addFrom(it.list, it.list.places)
	last.cost, last.records = last.cost.Plus(it.cost), last.records+it.records
	it.release()
	return nil
}

// lastItem returns the last that the account has in the queue, unless a marker follows that.
func (a *account) lastItem() *item {
	in := a.in
	if a.tail <= in.popped || a.tail-in.popped > uint64(in.queue.Len()) {
		return nil
	}
	return in.queue.At(int(a.tail - in.popped - 1))
}

// takesIn reports whether the next item of its account is a list that is to join this one.
func (it *item) takesIn(next *item) bool {
	return it.kind == aList && next.records < shortList &&
		it.list.bytes+next.list.bytes <= it.account.step().Bytes && len(it.list.pages)+len(next.list.pages) <= framing.MaxPages
}

func (in *Input) push(w *work.List, it item) {
	in.queue.Push(it)
	it.account.tail = in.popped + uint64(in.queue.Len())
	in.wake(w)
}

func (ch *channel) pushMarker(w *work.List, event *wire.Event, count uint64) {
	if in := ch.account.in; ch.arrival != broken && !in.over() {
		if in.markers.Len() == manyMarkers {
			in.markers.Reserve(in.open)
		}
		in.markers.Push(marker{ch, event, count, in.popped + uint64(in.queue.Len())})
		ch.account.tail = 0 // later records must not join an item before it
		in.wake(w)
	}
}

// arriveRun takes a Data frame, whose payload lies in the page, and may be for other inputs too.
func (ch *channel) arriveRun(w *work.List, f *wire.Frame, page *memory.Page, forOthers bool) error {
	a, in := ch.account, ch.account.in
	it := item{kind: aRun, account: a, ch: ch, records: f.Count, codec: codec.ID(f.Codec), rerouted: f.Flags&wire.FlagRerouted != 0}
	it.cost = credit.Amount{Bytes: wire.DataCost(int(f.Size)), Records: uint64(f.Count)}
	if f.Flags&wire.FlagFragment != 0 || ch.inRecord() {
		if err := ch.arriveFragment(&it, f); err != nil {
			return err
		}
	}
	if err := ch.charge(w, &it, f.Flags&wire.FlagLent != 0); err != nil {
		return err
	}
	ch.changeDetail().frames++
	if f.Flags&wire.FlagKept != 0 && !in.kept {
		in.noteKept(w)
	}
	if int64(it.total) > int64(in.env.MaxRecord) && ch.arrival != broken {
		ch.refuse(w, fault.Errorf(fault.ErrTooLarge, "a record of %d bytes from producer %s is over the limit of %d on node %q",
			it.total, ch.origin.From, in.env.MaxRecord, in.env.Name))
	}
	switch {
	case in.over():
	case ch.arrival == broken:
		in.repay(w, &it)
	default:
		in.hold(&it, f, page, forOthers)
		in.push(w, it)
	}
	return nil
}

// charge enters a run in its account, or else in the channel's loan.
func (ch *channel) charge(w *work.List, it *item, lent bool) error {
	switch a := ch.account; {
	case !lent:
		return a.in.lender.Spend(&a.Account, it.cost)
	case ch.arrival == broken:
		it.cost = credit.Amount{}
		return nil
	}
	it.lent, it.cost.Records = true, 0
	return ch.draw(w, it.cost.Bytes)
}

// hold gives a run its memory: where it lies if that can be lent, and otherwise a copy.
func (in *Input) hold(it *item, f *wire.Frame, page *memory.Page, forOthers bool) {
	lent := false
	switch {
	case it.codec != codec.None: // it is unpacked in place
	case it.account.from.local:
		lent, it.tenure = page.Lend(), onLoan
	case page.Lendable():
		page.Retain()
		lent = true
		if forOthers {
			it.tenure = shared
		}
	}
	if lent {
		it.data, it.page = f.Payload, page
		return
	}
	it.data, it.page = in.pack(int(f.Size), int(f.Size))
	it.packed, it.tenure = uint32(copy(it.data, f.Payload)), sole
	it.page.Retain()
}

func (ch *channel) arriveEvent(w *work.List, e *wire.Event, lent bool) error {
	in, cost := ch.account.in, wire.EventCost(len(e.Data))
	barrier := e.Type == wire.EventBarrier
	switch {
	case ch.arrival == broken:
		return nil
	case ch.inRecord() || !e.Type.Known():
		return fault.Errorf(fault.ErrProtocol, "an event of type %d has no place on channel %d", e.Type, ch.origin.Trunk)
	case lent && !barrier:
		return ch.arriveOnLoan(w, e)
	case ch.eventsHere+cost > wire.EventWindow && (!barrier || !e.Overtakes || ch.barriers > 0):
		return fault.Errorf(fault.ErrProtocol, "it overruns the event window of channel %d", ch.origin.Trunk)
	}
	ch.eventsHere += cost
	if barrier {
		in.expected = in.expected || e.Overtakes && in.cfg.Events
		ch.barriers++
		ch.closeLoan()
		ch.update(w)
	}
	ch.pushMarker(w, e, 0)
	return nil
}

// arriveEnd takes the end of a channel that has had so many records, bound or not.
func (ch *channel) arriveEnd(w *work.List, records uint64, unbound bool) error {
	in := ch.account.in
	if ch.inRecord() {
		return fault.Errorf(fault.ErrProtocol, "it ends channel %d within a record", ch.origin.Trunk)
	}
	ch.arrival, in.unbound = max(ch.arrival, complete), in.unbound || unbound
	if in.unbound && in.leaving && in.missing > 0 {
		in.stopWaiting()
	}
	ch.update(w)
	ch.pushMarker(w, nil, records)
	return nil
}

// watch notes that the producer waits for the channel's marks.
func (ch *channel) watch(w *work.List) {
	ch.watched, ch.account.in.watching = true, true
	ch.mark(w, now)
}
