package send

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An unbound output routes by load. Its records and events wait in one queue, and consumers may come
// and go.
type unbound struct {
	*Output
	balancer balance.Balancer[*channel]
	shared   backlog
	servedAt time.Duration // when it last had a consumer, or no need of one
	grace    work.Alarm
}

// SetPolicy makes the output load-routed. The policy returns the index of one of the offers.
func (o *Output) SetPolicy(policy func([]balance.Offer) int) error {
	w := o.lock()
	defer o.unlock(w)
	if err := o.usable(w); err != nil {
		return err
	}
	switch r := o.route.(type) {
	case *unbound:
		r.balancer.Policy = policy
	case *undecided:
		o.unbind(w, policy)
	default:
		return fault.Errorf(fault.ErrInvalid, "the output has had records for particular consumers, so it cannot be load-routed")
	}
	return nil
}

func (o *Output) unbind(w *work.List, policy func([]balance.Offer) int) {
	u := &unbound{Output: o, servedAt: o.openedAt}
	u.shared.Total, u.grace.Task = &o.queued, o.locked(o.advance)
	u.balancer = balance.Balancer[*channel]{Queue: &u.shared.Queue, Policy: policy, Choosing: &o.env.choosing}
	u.grace.Set(w, o.openedAt+absenceGrace)
	o.route, o.anyLane.into = u, &u.shared
	for _, t := range o.trunks {
		t.post(w)
	}
	for _, ch := range o.channels {
		if ch.wish == toLeave {
			ch.end(w)
		}
	}
}

func (*unbound) binds() bool { return false }

func (o *unbound) lane(_ *work.List, index int) (*lane, *channel, error) {
	if index != Any {
		return nil, nil, fault.Errorf(fault.ErrInvalid, "a load-routed output takes only records for any consumer")
	}
	return &o.anyLane, nil, nil
}

func (o *unbound) emit(w *work.List, s queue.Segment) *backlog {
	if !o.hasEventRoom(&o.shared) && !o.admitsEvent(&o.shared, s.Event) {
		return &o.shared
	}
	o.busy = false
	o.harvest(w, &o.anyLane)
	o.shared.Add(s)
	o.Output.advance(w)
	return nil
}

// advance passes on the events at the head of the queue, and finds a channel for the records.
func (o *unbound) advance(w *work.List) {
	q := &o.shared
	o.passEvents(w)
	if o.pressed(w, q) && o.bindAhead(w) {
		o.passEvents(w)
	}
	q.owed = credit.Amount{}
	if o.debtors >= o.live-o.opening { // otherwise some consumer has use for more
		q.owed = o.owed
	}
	if o.late > 0 {
		o.reclaim(w)
	}
	o.choose(w, nil)
	o.relieve(w, q)
	if o.awaitsLarge || o.syncing && q.Len() == 0 {
		o.notifyAll(w, wire.EventWindowFull)
	}
}

func (o *unbound) passEvents(w *work.List) {
	for q := &o.shared; q.Len() > 0 && (o.wanted == 0 && o.live == 0 || !q.Front().HasRecords()); {
		if o.reclaiming > 0 || o.live > 0 && o.eventMustWait(w) {
			break
		}
		s := q.Take()
		o.remember(&s)
		if o.live == 0 {
			o.discard(&s, 1)
		} else {
			o.fanOut(w, s)
		}
	}
}

func (o *unbound) choose(w *work.List, mine *channel) {
	if err := o.balancer.Choose(w, o.channels, mine); err != nil {
		o.fail(w, err, "")
	}
}

func (o *unbound) withdraw(ch *channel) { o.balancer.Withdraw(ch) }

// Offer implements [balance.Channel].
func (ch *channel) Offer() (o balance.Offer, takes bool) {
	if !ch.takesUnbound() {
		return o, false
	}
	o.Credit, o.Records = ch.account.offer()
	o.Local = ch.trunk.node == ch.trunk.out.env.Name
	return o, true
}

func (ch *channel) takesUnbound() bool {
	k := ch.keeper()
	return ch.flows() && ch.ending == notEnding && ch.flags&(inAccount|late) == 0 && ch.trunk.queue.Len() == 0 && (k == nil || !k.Full())
}

// refill moves a frame of the unbound records to the channel's queue if it is the chosen one and can
// send it now. One that cannot send waits at its account, whether chosen or not.
func (o *unbound) refill(b *batch, ch *channel, free, turn bool) {
	q := &o.shared
	if turn && ch.takesUnbound() {
		o.choose(b.w, ch)
	}
	chosen := o.balancer.Withdraw(ch)
	if !ch.takesUnbound() || !o.balancer.Waiting() {
		return
	}
	ch.account.show()
	if frames, _ := ch.account.offer(); !chosen && frames > 0 {
		return
	}
	side := ch.sideline()
	size, records := ch.fit(b, q, free)
	if size == 0 {
		side.stall.set(waitsFor(b.room <= 0), b.w.Now)
		return
	}
	if q.Front().Kind == queue.Piece {
		size = len(q.Front().Data)
	}
	if side.keeper != nil && !side.keeper.Admit(q.Front(), size) {
		ch.notify(b.w, wire.EventWindowFull)
		return
	}
	ch.bind(q.Cut(size, records))
	q.Observe(records, b.w.Now)
}

// bind gives the channel records that were unbound.
func (ch *channel) bind(s queue.Segment) {
	side := ch.sideline()
	if side.keeper != nil {
		s = side.keeper.Keep(s)
	}
	side.queue.Add(s)
}

// eventMustWait reports whether a channel has too many events waiting for the first of the queue to
// be passed on. One whose consumer is absent makes room instead.
func (o *unbound) eventMustWait(w *work.List) bool {
	target, most := targetOf(o.shared.Front()), maxQueuedEvents
	if o.pressed(w, &o.shared) {
		most = maxPressedEvents
	}
	for _, t := range o.trunks {
		if t.queue.Events >= most {
			return true
		}
		for ch := range t.sided {
			if ch.side.queue.Events < most || ch.ending != notEnding || target != nil && target.to() != ch.to() {
				continue
			}
			if !o.absent(w, ch) {
				return true
			}
			ch.side.queue.Thin()
		}
	}
	return false
}

// fanOut passes an event on, now that the records before it are bound.
func (o *unbound) fanOut(w *work.List, e queue.Segment) {
	for i := 0; o.cfg.Reroute && i < len(o.channels); i++ {
		if k := o.channels[i].keeper(); k != nil {
			k.Pin()
		}
	}
	target := targetOf(&e)
	if target == nil {
		o.broadcast(w, e)
		return
	}
	for _, ch := range o.channels { // it may have been opened again since
		if ch.to() == target.to() && ch.ending == notEnding {
			e.Target = ch
			ch.trunk.push(w, e)
		}
	}
}

func (o *unbound) absent(w *work.List, ch *channel) bool {
	return ch.state == opening && o.accepted && (ch.trunk.reopened || w.Overdue(o.openedAt, absenceGrace))
}

// chores fails an output that has needed a consumer for too long and has none. One that is absent
// does no harm while there are others.
func (o *unbound) chores(w *work.List) {
	served := o.phase == done || o.accepted && o.shared.Len() == 0
	var absent *channel
	for _, ch := range o.channels {
		served = served || ch.state == open
		if absent == nil && ch.state == opening {
			absent = ch
		}
	}
	switch {
	case served:
		o.servedAt = w.Now
	case !w.Overdue(o.servedAt, o.cfg.OpenTimeout):
	case absent != nil:
		o.fail(w, absent.awaited(), absent.trunk.node)
	default:
		o.fail(w, fault.Errorf(fault.ErrTimeout, "the output has had no consumer for %v", o.cfg.OpenTimeout), "")
	}
}

func (o *unbound) drained(w *work.List) bool {
	if o.shared.Len() > 0 {
		return false
	}
	return o.notifyAll(w, wire.EventDrained) == 0
}

func (o *unbound) giveUp(w *work.List, ch *channel, err error, _ string) {
	if o.phase == done || ch.role == removed {
		ch.drop(w, err)
	}
}

// misfit takes the trunk's consumers for absent, as long as others may do.
func (o *unbound) misfit(w *work.List, t *trunk, err error) {
	t.misfit = true
	if !o.cfg.Reroute && !o.accepted && !slices.ContainsFunc(o.trunks, func(t *trunk) bool { return !t.misfit }) {
		o.fail(w, err, t.node)
	}
}
