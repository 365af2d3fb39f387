package inbound

import (
	"slices"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/flow"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// steps is the part of a window that is worth waking a consumer for, or a system call to
// return.
const steps = 4

// An urgency is how soon a report is sent.
type urgency uint8

const (
	none  urgency = iota
	later         // with whatever goes next
	soon          // once the inputs that have been woken have added theirs
	now
)

// An item is something in the input's queue.
type item struct {
	dispatch.Item
	account *account
	ch      *channel      // nil if the records are mixed
	cost    credit.Amount // that the account gets back with it
	aside   bool          // the cost is charged to the channel instead
}

// A marker is a channel's event, or else its end after so many records.
type marker struct {
	ch      *channel
	event   *wire.Event
	records uint64
	after   uint64 // so many items of the queue
}

// An account is the channels from one node, and their credit.
type account struct {
	flow.Account
	in    *Input
	inlet *dispatch.Inlet

	channels         []*channel // by tag
	fresh            []tally    // by tag
	freshBytes       int
	freeTags         []uint16
	unsettled        int
	active, diverted int
	largest          uint64 // window so far
	dealt            uint64 // items of mixed records
	tail             uint64 // one past its last item's place in the queue
	settling         bool   // it is closed, and that is yet to be said

	due      []*channel
	refusals []refusal
	told     wire.Credit
	recalled bool
	posted   urgency
}

type refusal struct {
	ch  *channel
	why *wire.Abort
}

func (in *Input) newAccount(inlet *dispatch.Inlet) *account {
	a := &account{in: in, inlet: inlet}
	a.Owner, inlet.Sink, in.accounts = a, a, append(in.accounts, a)
	if !inlet.Solo {
		expected := min(in.missing+1, 1024)
		a.channels, a.fresh = make([]*channel, 0, expected), make([]tally, 0, expected)
	}
	in.lender.Add(&a.Account)
	if n := len(in.accounts); n&(n-1) == 0 || inlet.RTT() >= work.Soon {
		in.back()
	}
	return a
}

func (a *account) enter(ch *channel) {
	a.unsettled++
	if last := len(a.freeTags) - 1; last >= 0 {
		ch.tag, a.freeTags = a.freeTags[last], a.freeTags[:last]
		a.channels[ch.tag] = ch
	} else {
		ch.tag, a.channels, a.fresh = uint16(len(a.channels)), append(a.channels, ch), append(a.fresh, tally{})
	}
}

// forget drops an account that has nothing more to arrive or to be confirmed.
func (a *account) forget() {
	if a.settling && a.unsettled == 0 {
		a.in.accounts = slices.DeleteFunc(slices.Clone(a.in.accounts), func(b *account) bool { return a == b })
	}
}

// Page implements [dispatch.Sink].
func (a *account) Page(n int) *memory.Page {
	a.in.mu.Lock()
	defer a.in.mu.Unlock()
	return a.in.arena.Must(n)
}

// Deliver implements [dispatch.Sink].
func (a *account) Deliver(w *work.List, items []dispatch.Item) (step credit.Amount, err error) {
	in := a.in
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := 0; len(items) > 2 && i < len(items); i++ { // so that the cache misses overlap
		if tag := int(items[i].Tag); tag < len(a.channels) {
			framing.WarmOne(a.channels[tag])
		}
	}
	for i := range items {
		it := item{Item: items[i], account: a}
		if err == nil {
			err = a.arrive(w, &it)
		}
		it.Release()
	}
	in.settle(w)
	a.largest = max(a.largest, a.Window.Bytes)
	return credit.Amount{Bytes: a.Window.Bytes / steps, Records: a.Window.Records / steps}, err
}

// arrive acts on an item, and takes its memory over if it is queued.
func (a *account) arrive(w *work.List, it *item) error {
	in := a.in
	switch it.Kind {
	case dispatch.ItemBacklog:
		if !in.over() {
			in.lender.Ask(&a.Account, uint64(it.Size), it.Count, w.Now)
		}
		return nil
	case dispatch.ItemReturn:
		a.recalled = false
		in.lender.EndEpoch(&a.Account)
		return nil
	case dispatch.ItemSettle:
		a.settling = true
		in.lender.Remove(&a.Account)
		a.report(w, later)
		a.forget()
		return nil
	case dispatch.ItemMixed:
		it.cost = credit.Amount{Bytes: uint64(it.Size), Records: uint64(it.Records)}
		a.dealt++
		if err := in.lender.Spend(&a.Account, it.cost); err != nil || in.over() || a.extend(it) {
			return err
		}
	default:
		it.ch = a.channels[it.Tag]
		if queue, err := it.ch.arrive(w, it); !queue || in.over() {
			return err
		}
		if event, _ := it.Other.(*wire.Event); event != nil || it.Kind == dispatch.ItemEnd {
			in.markers.Push(marker{it.ch, event, it.Count, in.popped + uint64(in.queue.Len())})
			a.tail = 0 // later records must not join an item before it
			in.wake(w)
			return nil
		}
	}
	in.push(w, *it)
	it.Page, it.Lent = nil, false
	return nil
}

// extend adds mixed records to the account's last item, if they follow it in memory. So a
// trickle for a stopped consumer makes no more items than pages.
func (a *account) extend(it *item) bool {
	in := a.in
	if a.tail <= in.popped || a.tail-in.popped > uint64(in.queue.Len()) {
		return false
	}
	last := in.queue.At(int(a.tail - in.popped - 1))
	if last.Kind != dispatch.ItemMixed || last.Page != it.Page || cap(last.Data)-len(last.Data) != cap(it.Data) {
		return false
	}
	last.Data = last.Data[:len(last.Data)+len(it.Data)]
	last.Records += it.Records
	last.cost.Bytes += it.cost.Bytes
	last.cost.Records += it.cost.Records
	return true
}

func (in *Input) push(w *work.List, it item) {
	in.queue.Push(it)
	it.account.tail = in.popped + uint64(in.queue.Len())
	in.wake(w)
}

// arrive checks an item of the channel, and reports whether it is to be queued.
func (ch *channel) arrive(w *work.List, it *item) (queue bool, err error) {
	a, in := ch.account, ch.account.in
	inRecord := ch.siding != nil && ch.siding.partial > 0
	switch it.Kind {
	case dispatch.ItemRun:
		return ch.arriveRun(w, it)
	case dispatch.ItemClosed:
		why, _ := it.Other.(error)
		ch.close(w, why, it.Flag)
		ch.update(w)
		it.Other = nil
		return in.cfg.Elastic, nil // to free its tag, once no record before it has that
	case dispatch.ItemDeclare:
		if !ch.is(broken) {
			ch.declare(w, it.Other.(string))
		}
		if !in.cfg.Elastic {
			a.inlet.Agreed = in.declared
		}
		return false, nil
	case dispatch.ItemWatch:
		ch.flags, in.watching = ch.flags|watched, true
		ch.mark(w, now)
		return false, nil
	case dispatch.ItemEnd:
		if inRecord {
			return false, fault.Errorf(fault.ErrProtocol, "it ends channel %d within a record", ch.origin.Trunk)
		}
		ch.flags |= ended
		if in.unbound = in.unbound || it.Flag; in.unbound && in.leaving && in.missing > 0 {
			in.stopWaiting()
		}
	default:
		e := it.Other.(*wire.Event)
		cost := wire.EventCost(len(e.Data))
		switch {
		case ch.eventsHere > 0 && uint32(ch.eventsHere)+cost > wire.EventWindow && !ch.is(broken):
			return false, fault.Errorf(fault.ErrProtocol, "it overruns the event window of channel %d", ch.origin.Trunk)
		case inRecord || e.Type < wire.EventBarrier || e.Type > wire.EventDrained:
			return false, fault.Errorf(fault.ErrProtocol, "an event of type %d has no place on channel %d", e.Type, ch.origin.Trunk)
		}
		if ch.eventsHere += uint16(min(cost, wire.EventWindow)); e.Type != wire.EventBarrier {
			return !ch.is(broken), nil
		}
		ch.barriers++
	}
	if ch.update(w); a.inlet.Solo {
		a.recalled = false
		in.lender.EndEpoch(&a.Account)
	}
	return !ch.is(broken), nil
}

// update works out what follows from the channel's state, after a change.
func (ch *channel) update(w *work.List) {
	a, s := ch.account, ch.siding
	waiting := s != nil && s.queue.Len() > 0
	count := func(f flags, on bool, counter *int) {
		if on && !ch.is(f) {
			*counter++
		} else if !on && ch.is(f) {
			*counter--
		}
		ch.set(f, on)
	}
	count(diverted, ch.is(paused|aligned|overBudget|broken) || waiting, &a.diverted)
	// One that waits for memory keeps its place at the account, and stops all of that instead.
	if hold := ch.is(paused) || waiting && s.bytes > 0 && !ch.is(overBudget); hold != ch.is(held) {
		ch.set(held, hold)
		if !a.inlet.Solo {
			ch.mark(w, now)
		}
	}
	count(active, !ch.is(ended|closed|broken|held) && ch.barriers == 0, &a.active)
	a.updateStop()
	ch.tidy()
}

func (a *account) updateStop() {
	if in := a.in; !a.settling && !in.over() {
		in.lender.Stop(&a.Account, a.active == 0 || a.lacksRoom())
	}
}

// mark has the producer told of the channel's state.
func (ch *channel) mark(w *work.List, u urgency) {
	if a := ch.account; !ch.is(closed) {
		if !ch.is(due) {
			ch.flags |= due
			a.due = append(a.due, ch)
		}
		a.report(w, u)
	}
}

func (a *account) report(w *work.List, u urgency) {
	if u <= a.posted {
		return
	}
	switch a.posted = u; u {
	case now:
		w.Do((*dispatch.ReportNow)(a.inlet))
	case soon:
		w.Do((*dispatch.ReportSoon)(a.inlet))
	default:
		w.Do((*dispatch.ReportLater)(a.inlet))
	}
}

func (a *account) credit() wire.Credit {
	limit := a.Ledger.Limit()
	m := wire.Credit{
		Epoch: a.Ledger.Epoch(), ByteLimit: limit.Bytes, RecordLimit: limit.Records,
		ByteWindow: a.Window.Bytes, RecordWindow: a.Window.Records,
	}
	if a.inlet.Solo {
		if ch := a.channels[0]; ch != nil {
			m.Released, m.Confirmed, m.Events = ch.confirmed, ch.confirmed, ch.eventsTaken
		}
	}
	return m
}

// granted reports a change in credit: at once if producers may be waiting for it, and
// otherwise with whatever goes next.
func (a *account) granted(w *work.List) {
	in, told := a.in, &a.told
	switch m := a.credit(); {
	case a.settling || in.over():
	case a.Recalling && !a.recalled:
		a.report(w, now)
	case m.Epoch == told.Epoch && m.ByteLimit == told.ByteLimit && m.RecordLimit == told.RecordLimit:
	case m.Epoch != told.Epoch,
		m.RecordLimit >= told.RecordLimit+max(m.RecordWindow/(2*steps), 1),
		m.ByteLimit >= told.ByteLimit+m.ByteWindow/steps,
		a.Awaited(told.ByteLimit):
		a.report(w, in.awaitedReport())
	default:
		a.report(w, later)
	}
}

// awaitedReport returns the urgency of what producers are waiting for. It shares a system call
// with what this input, or another of its crowd, is about to add.
func (in *Input) awaitedReport() urgency {
	if in.place.Crowd.woken.Load() == 0 && in.queue.Len() == 0 {
		return now
	}
	return soon
}

// Report implements [dispatch.Sink].
func (a *account) Report(r *dispatch.Report) {
	a.in.mu.Lock()
	defer a.in.mu.Unlock()
	accepts := false
	add := func(ch *channel, f wire.MarkFlags, why *wire.Abort) {
		for _, pair := range [...]struct {
			from flags
			to   wire.MarkFlags
		}{{toAccept, wire.MarkAccept}, {held, wire.MarkHold}, {toLeave, wire.MarkLeave}} {
			if ch.is(pair.from) {
				f |= pair.to
			}
		}
		ch.fold()
		accepts = accepts || ch.is(toAccept)
		ch.flags &^= due | toAccept | toLeave | unmarked
		if !ch.is(closed) {
			r.Marks = append(r.Marks, dispatch.Mark{Refusal: why, Mark: wire.Mark{
				Trunk: ch.origin.Trunk, Slot: ch.slot, Flags: f, Confirmed: ch.confirmed, Events: ch.eventsTaken,
			}})
		}
	}
	for _, ch := range a.due {
		switch {
		case ch.is(toRefuse):
		case ch.is(toDone):
			add(ch, wire.MarkDone, nil)
		default:
			add(ch, 0, nil)
		}
	}
	for _, f := range a.refusals {
		add(f.ch, wire.MarkRefused, f.why)
	}
	clear(a.due)
	a.due, a.refusals, a.posted, r.Settle = a.due[:0], nil, none, a.settling
	if r.Credit = a.credit(); a.settling {
		return
	}
	r.Grant, r.Recall = r.Credit != a.told || accepts && a.inlet.Solo, a.Recalling && !a.recalled
	a.told, a.recalled = r.Credit, a.Recalling
}
