package link

import (
	"math"
	"slices"

	"github.com/shuffled/shuffled/internal/core/wire"
)

// An Offer is a channel that could take unbound records now.
type Offer struct {
	Channel int
	Credit  int // in frames, from 1 to Slices
	Records int // in a frame
	Local   bool
}

// balancer is the part of an Output that holds unbound records until a channel
// can send them.
type balancer struct {
	policy func([]Offer) int
	shared backlog
	offers []Offer
}

// SetPolicy makes the output load-routed. The policy returns the index of one of
// the offers. It is called with the node's lock held.
func (o *Output) SetPolicy(policy func([]Offer) int) error {
	o.node.lock()
	defer o.node.unlock()
	if err := o.usable(); err != nil {
		return err
	}
	if o.bound {
		return errorf(ErrInvalid, "the output has had records for particular consumers, so it cannot be load-routed")
	}
	o.policy = policy
	for _, ch := range o.channels {
		if ch.leaving {
			ch.end()
		}
	}
	return nil
}

// bind hands out unbound records, one frame at a time, while any channel can
// send. Choosing this late is what keeps them out of a slow consumer's queue.
func (o *Output) bind() {
	q := &o.shared
	before := q.records
	for moved := true; moved && q.Len() > 0 && o.err == nil; {
		if s := q.Front(); s.event != nil {
			moved = o.fanOut(s)
		} else {
			moved = o.bindOne(s)
		}
	}
	if sent := before - q.records; sent > 0 {
		q.observe(sent, o.node.now)
	}
	o.drained(q)
	if o.awaitsLarge || o.syncing && q.Len() == 0 {
		o.notifyKeepers(wire.EventWindowFull)
	}
	if o.finishing && !o.ended && before > 0 && q.Len() == 0 {
		o.schedule()
	}
}

// bindOne gives a frame's worth of s to the channel that the policy picks.
func (o *Output) bindOne(s *segment) bool {
	o.offers = o.offers[:0]
	for i, ch := range o.channels {
		if offer, ok := ch.offer(s); ok {
			offer.Channel = i
			o.offers = append(o.offers, offer)
		}
	}
	for len(o.offers) > 0 {
		i := o.policy(o.offers)
		if i < 0 || i >= len(o.offers) {
			o.fail(errorf(ErrInvalid, "the routing policy chose offer %d of %d", i, len(o.offers)), "")
			return false
		}
		ch := o.channels[o.offers[i].Channel]
		size, records, cause := ch.fit(s)
		if s.bare {
			size = len(s.data)
		}
		if cause == NotBlocked && ch.canKeep(s, size) {
			ch.queue.push(ch.keep(o.shared.cut(size, records)))
			ch.pump()
			return true
		}
		o.offers = slices.Delete(o.offers, i, i+1)
	}
	return false
}

func (ch *outChan) offer(s *segment) (Offer, bool) {
	if ch.state != open || ch.ending || ch.queue.Len() > 0 {
		return Offer{}, false
	}
	cause := NoMemory
	if !ch.full || !ch.copies(s) {
		cause = ch.blockedBy(true)
	}
	have := ch.ledger.Available()
	if cause == NotBlocked && have.Bytes == 0 {
		_, _, cause = ch.fit(s) // which asks for it
	}
	if ch.stall.set(cause, ch.out.node.now); cause != NotBlocked {
		return Offer{}, false
	}
	free := min(1, float64(have.Records)/float64(max(ch.window.Records, 1)), float64(have.Bytes)/float64(max(ch.window.Bytes, 1)))
	return Offer{Credit: int(math.Ceil(free * Slices)), Records: int(min(ch.sliceRecords(), math.MaxInt32)), Local: ch.peer.local}, true
}

// fanOut passes an event on, now that the records before it are bound.
func (o *Output) fanOut(s *segment) bool {
	takes := func(ch *outChan) bool { return ch.state != closed && !ch.ending && (s.target == nil || s.target == ch) }
	for _, ch := range o.channels {
		if !takes(ch) || ch.queue.events < maxQueuedEvents {
			continue
		}
		if !ch.absent() {
			return false
		}
		ch.queue.thin()
	}
	for _, ch := range o.channels {
		if takes(ch) {
			ch.queue.push(segment{event: s.event})
			ch.pump()
		}
	}
	o.shared.pop()
	if o.finishing {
		o.schedule()
	}
	return true
}

// absent reports whether a load-routed output has stopped waiting for the
// channel's consumer.
func (ch *outChan) absent() bool {
	o := ch.out
	return ch.state == opening && o.policy != nil && o.accepted && (ch.reopened || o.node.overdue(o.openedAt, absenceGrace))
}

// checkServed fails a load-routed output that has needed a consumer for too long
// and has none. One that is absent does no harm while there are others.
func (o *Output) checkServed() {
	n := o.node
	served := o.accepted && o.shared.Len() == 0
	var absent *outChan
	for _, ch := range o.channels {
		served = served || ch.state == open
		if absent == nil && ch.state == opening {
			absent = ch
		}
	}
	switch {
	case served:
		o.servedAt = n.now
	case !n.overdue(o.servedAt, n.cfg.OpenTimeout):
	case absent != nil:
		o.fail(absent.awaited(), absent.to.Node)
	default:
		o.fail(errorf(ErrTimeout, "the output has had no consumer for %v", n.cfg.OpenTimeout), "")
	}
}
