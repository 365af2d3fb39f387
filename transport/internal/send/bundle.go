package send

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// advance deals with the head of the queue if that needs no turn in the line, and reports whether it
// did.
func (t *trunk) advance(b *batch) bool {
	s := t.queue.Front()
	switch ch := targetOf(s); {
	case ch != nil:
		ch.enqueue(t.queue.Take())
		ch.Attend(b.w)
	case !t.apart && t.out.route.binds() && t.awaitOpening(b.w):
		return false
	case !s.HasRecords():
		t.share(b, t.queue.Take())
	case len(t.channels) == 1 || t.apart:
		t.split(b, true)
	case t.out.pressed(b.w, &t.queue):
		t.rush(b)
	default:
		t.port.queueUp(b)
		return false
	}
	return true
}

// awaitOpening reports whether the queue is to wait for more of the trunk's consumers. It is as well
// here as anywhere until the first has opened. While a wide trunk's are in the middle of opening it
// waits for the rest, since each would otherwise need a queue of its own.
func (t *trunk) awaitOpening(w *work.List) bool {
	until := t.acceptedAt + 2*longestWait
	if t.open == 0 {
		return true
	}
	if t.live-t.open <= maxOwn || w.Now >= until {
		return false
	}
	t.alarm.Set(w, until)
	return true
}

// share sends an event or an end once for all the channels that are ready for it, and queues it for the
// others.
func (t *trunk) share(b *batch, s queue.Segment) {
	b.slots = b.slots[:0]
	for i := range t.channels {
		switch ch := &t.channels[i]; {
		case ch.ending >= sealed:
		case ch.state != closed && ch.queued() == 0 && ch.readyFor(&s):
			b.slots = append(b.slots, ch.slot)
		default:
			ch.enqueue(s)
			ch.Attend(b.w)
		}
	}
	if len(b.slots) > 0 {
		t.sendMarker(b, b.slots, &s)
	}
}

// pull is the trunk's turn in its line. It reports whether the trunk wants another.
func (p *port) pull(b *batch) (o outcome, more bool) {
	t := p.trunk
	t.out.mu.Lock()
	defer t.out.mu.Unlock()
	if t.port != p || t.queue.Len() == 0 {
		return went, false
	}
	if t.headIsShared() && (t.queue.Front().Kind != queue.Bundle || t.splitting || !t.sendPaid(b)) && b.room > 0 {
		o = t.split(b, false)
	}
	more = t.headIsShared()
	if !more && t.queue.Len() > 0 {
		b.attend(p)
	}
	t.settle(b)
	return o, more && o != stepsOut
}

func (t *trunk) headIsShared() bool {
	return t.queue.Len() > 0 && t.queue.Front().HasRecords() && t.queue.Front().Target == nil
}

// sendPaid sends the first bundle as far as its records' channels can take them, and reports whether
// that was all of it.
func (t *trunk) sendPaid(b *batch) bool {
	head := t.queue.Front()
	size, records := t.pay(head.Data, int(head.Records))
	whole := size == len(head.Data)
	if records > 0 {
		s := t.queue.Cut(size, records)
		t.queue.Observe(records, b.w.Now)
		t.sendBundle(b, &s)
	}
	if whole {
		t.heldAt = 0
	}
	return whole
}

// sendBundle sends records that have been paid for.
func (t *trunk) sendBundle(b *batch, s *queue.Segment) {
	_, slot := framing.Head(s.Data, 0)
	t.sample = t.tallies[slot].payer // which is in the cache
	if t.sample == nil {
		t.sample = t.channels[slot].account
	}
	t.frames++
	window, accounts := t.sample.window, uint64(min(int(s.Records), len(t.channels)))
	t.sendRecords(b, nil, s, credit.Amount{Bytes: window.Bytes * accounts, Records: window.Records * accounts})
}

// sendRecords sends a segment that has been paid for, to accounts with the given window. A bundle has no
// slots.
func (t *trunk) sendRecords(b *batch, slots []uint16, s *queue.Segment, window credit.Amount) {
	o := t.out
	f := wire.Frame{Kind: wire.KindData, Codec: uint8(o.cfg.Codec), Size: uint32(len(s.Data)), Count: uint32(s.Records), Payload: s.Data}
	switch s.Kind {
	case queue.Piece:
		f.Flags, f.Count = wire.FlagFragment, uint32(s.Total)
	case queue.Bundle:
		f.Kind = wire.KindBundle
		if s.Full {
			f.Flags = wire.FlagMore
		}
	}
	if s.Rerouted {
		f.Flags |= wire.FlagRerouted
	}
	if o.cfg.Reroute && !o.route.binds() {
		f.Flags |= wire.FlagKept
	}
	if s.Lent {
		f.Flags |= wire.FlagLent
	}
	o.unconfirmed += uint64(max(len(slots), 1)) * uint64(s.Records)
	b.sendRecords(t.port, slots, &f, s)
	// A busy producer's frames wait for more while they are too small a part of the window to leave the
	// consumer idle.
	b.holdBack(min(window.Bytes, uint64(o.memory()))/4, window.Records/4)
	t.unacked, t.unflushed = true, o.busy
	if !o.busy {
		b.trickle()
	}
	if o.syncing {
		t.want(b.w, toWatch)
	}
}

// sendMarker sends an event or an end.
func (t *trunk) sendMarker(b *batch, slots []uint16, s *queue.Segment) {
	if s.Kind == queue.Event {
		for _, slot := range slots {
			ch := &t.channels[slot]
			ch.events += wire.EventCost(len(s.Event.Data))
			if s.Event.Type == wire.EventBarrier { // the consumer will not read past it for a while
				ch.toBarrier = ch.events
				ch.impede()
				ch.closeLoan()
			}
		}
		e := *s.Event
		e.Due = max(e.Due-b.w.Now, 0)
		b.control(t.port, slots, e.Frame())
		return
	}
	b.counts = b.counts[:0]
	for _, slot := range slots {
		t.channels[slot].ending = endSent
		b.counts = append(b.counts, t.channels[slot].sent().Records)
	}
	f := wire.End(b.counts...)
	if !t.out.route.binds() {
		f.Flags = wire.FlagUnbound
	}
	b.control(t.port, slots, f)
}
