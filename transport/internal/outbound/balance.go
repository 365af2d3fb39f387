package outbound

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// absenceGrace is how long from its opening a load-routed output waits for consumers that
// have not appeared. Ones that are merely slow to start then miss no event, and hear of the
// end even if the producer's process exits.
const absenceGrace = time.Second

// An Offer is a channel that could take unbound records now.
type Offer struct {
	Channel int
	Credit  int // in frames, from 1 to dispatch.Slices
	Records int // in a frame
	Local   bool
}

// balancer is the part of an Output that holds unbound records until a channel can send them.
//
// Credit is spent by the holder of each link's turn, so the policy picks among what the links
// have lately shown. The records stay here until the chosen channel's link really sends them,
// and if it cannot, the policy picks again.
type balancer struct {
	policy      func([]Offer) int
	shared      backlog
	offers      []Offer
	chosen      *channel
	awaitsLarge bool          // the memory that the producer awaits is held by its large records
	servedAt    time.Duration // when it last had a consumer, or no need of one
	grace       work.Alarm
}

// SetPolicy makes the output load-routed. The policy returns the index of one of the offers.
func (o *Output) SetPolicy(policy func([]Offer) int) error {
	w := o.lock()
	defer o.unlock(w)
	if err := o.usable(w); err != nil {
		return err
	}
	if o.bound {
		return fault.Errorf(fault.ErrInvalid, "the output has had records for particular consumers, so it cannot be load-routed")
	}
	o.policy = policy
	o.grace.Set(w, o.openedAt+absenceGrace)
	for _, t := range o.trunks {
		t.post(w)
	}
	for _, ch := range o.channels {
		if ch.is(leaving) {
			ch.end(w)
		}
	}
	return nil
}

// bind finds a channel for the first of the unbound records. Choosing this late is what keeps
// them out of a slow consumer's queue.
func (o *Output) bind(w *work.List) {
	q := &o.shared
	for q.Len() > 0 && (o.wanted == 0 && o.live == 0 || !q.Front().hasRecords()) {
		if o.live == 0 {
			s := q.pop()
			o.discard(&s, 1)
		} else if !o.fanOut(w) {
			break
		}
	}
	if o.chosen == nil && o.choose(w, nil) {
		o.chosen.attend(w)
	}
	o.drained(w, q)
	if o.awaitsLarge || o.syncing && q.Len() == 0 {
		o.notifyKeepers(w, wire.EventWindowFull)
	}
}

// choose runs the policy, and reports whether there was an offer. Channels without credit are
// sent to wait for it. mine is a channel whose turn it is at its account.
func (o *Output) choose(w *work.List, mine *channel) bool {
	if o.shared.Len() == 0 || !o.shared.Front().hasRecords() {
		return false
	}
	o.offers = o.offers[:0]
	for i, ch := range o.channels {
		if !ch.takesUnbound() {
			continue
		}
		switch frames, records := ch.account.Offer(); {
		case frames > 0 || ch == mine:
			o.offers = append(o.offers, Offer{i, max(frames, 1), records, ch.trunk.node == o.env.Name})
		default:
			ch.attend(w)
		}
	}
	if len(o.offers) == 0 {
		return false
	}
	i := o.runPolicy()
	if i < 0 || i >= len(o.offers) {
		o.fail(w, fault.Errorf(fault.ErrInvalid, "the routing policy chose offer %d of %d", i, len(o.offers)), "")
		return false
	}
	o.chosen = o.channels[o.offers[i].Channel]
	return true
}

func (o *Output) runPolicy() int {
	o.env.Choosing.Lock()
	defer o.env.Choosing.Unlock()
	return o.policy(o.offers)
}

func (ch *channel) takesUnbound() bool {
	return ch.maySend() && !ch.is(ending|waiting) && ch.queued() == 0 && ch.trunk.queue.Len() == 0 &&
		(ch.side == nil || ch.side.keeper == nil || !ch.side.keeper.full)
}

// takeUnbound moves a frame of the unbound records to the channel's queue if it is the chosen
// one and can send it now. One that cannot send waits at its account, whether chosen or not.
func (ch *channel) takeUnbound(b *dispatch.Batch, free, turn bool) {
	o, q := ch.trunk.out, &ch.trunk.out.shared
	if turn && o.chosen == nil && ch.takesUnbound() && o.choose(b.W, ch) && o.chosen != ch {
		o.chosen.attend(b.W)
	}
	chosen := o.chosen == ch
	if chosen {
		o.chosen = nil
	}
	if !ch.takesUnbound() || q.Len() == 0 || !q.Front().hasRecords() {
		return
	}
	ch.account.Show()
	if frames, _ := ch.account.Offer(); !chosen && frames > 0 {
		return
	}
	side := ch.sideline()
	size, records := ch.fit(b, q, free)
	if size == 0 {
		if side.stall.set(noCredit, b.W.Now); b.Room <= 0 {
			side.stall.set(watermark, b.W.Now)
		}
		return
	}
	if q.Front().kind == aPiece {
		size = len(q.Front().data)
	}
	if side.keeper != nil && !side.keeper.hasRoom(q.Front(), size) {
		ch.notify(b.W, wire.EventWindowFull)
		return
	}
	side.queue.push(side.keeper.keep(q.cut(size, records)))
	q.observe(records, b.W.Now)
}

// fanOut passes an event on, now that the records before it are bound. It reports false if a
// channel has too many waiting.
func (o *Output) fanOut(w *work.List) bool {
	s := o.shared.Front()
	for _, t := range o.trunks {
		if t.queue.events >= maxQueuedEvents {
			return false
		}
		for ch := range t.sided {
			if ch.side.queue.events < maxQueuedEvents || ch.is(ending) || s.target != nil && s.target.to() != ch.to() {
				continue
			}
			if !ch.absent(w) {
				return false
			}
			ch.side.queue.thin()
		}
	}
	e := o.shared.pop()
	if e.target == nil {
		o.broadcast(w, e)
		return true
	}
	for _, ch := range o.channels { // it may have been opened again since
		if ch.to() == e.target.to() && !ch.is(ending) {
			e.target = ch
			ch.trunk.push(w, e)
		}
	}
	return true
}

// absent reports whether a load-routed output has stopped waiting for the channel's consumer.
func (ch *channel) absent(w *work.List) bool {
	o := ch.trunk.out
	return ch.state == opening && o.policy != nil && o.accepted && (ch.trunk.reopened || w.Overdue(o.openedAt, absenceGrace))
}

// checkServed fails a load-routed output that has needed a consumer for too long and has
// none. One that is absent does no harm while there are others.
func (o *Output) checkServed(w *work.List) {
	served := o.accepted && o.shared.Len() == 0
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
