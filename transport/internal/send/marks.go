package send

import (
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// mark takes a consumer's word on one channel. An error cuts the peer off.
func (p *port) mark(b *batch, m *wire.Mark, joins *account) error {
	t, o, w := p.trunk, p.trunk.out, b.w
	o.mu.Lock()
	defer o.mu.Unlock()
	ch := &t.channels[m.Slot]
	if t.port != p || ch.state == closed {
		return nil
	}
	if joins != nil && ch.state == opening {
		ch.accept(w, joins)
	}
	if err := ch.takeCounts(m); err != nil {
		return err
	}
	if m.Flags&wire.MarkHandedBack != 0 {
		if err := ch.takeBack(b, m.HandedBack); err != nil {
			return err
		}
	}
	switch {
	case m.Flags&wire.MarkRefused != 0:
		ch.refused(w, b.sender.refusal)
	case m.Flags&wire.MarkDone == 0:
		ch.takeFlags(b, m.Flags)
	case ch.ending != endSent:
		return fault.Errorf(fault.ErrProtocol, "it acknowledges the end of channel %d, which has not ended", m.Trunk)
	default:
		o.accepted = true
		ch.confirm(ch.sent().Records)
		ch.close(w)
		ch.reopen(w)
	}
	o.advance(w)
	return nil
}

func (ch *channel) accept(w *work.List, a *account) {
	t, o := ch.trunk, ch.trunk.out
	ch.state, ch.account, o.accepted, t.acceptedAt = open, a, true, w.Now
	o.opening--
	t.open++
	a.channels.Add(1)
}

func (ch *channel) takeCounts(m *wire.Mark) error {
	// A million channels are accepted with nothing to confirm, and their tallies stay out of the cache.
	beyond := m.Confirmed > ch.confirmed && m.Confirmed > ch.sent().Records
	if m.Confirmed < ch.confirmed || beyond || m.Events > ch.events {
		return fault.Errorf(fault.ErrProtocol, "its marks on channel %d go backwards or beyond the %d records sent", m.Trunk, ch.sent().Records)
	}
	if m.Events > 0 {
		if ch.toBarrier > 0 && ch.toBarrier <= m.Events {
			ch.trunk.heldAt = 0
		}
		ch.events -= m.Events
		ch.toBarrier -= min(ch.toBarrier, m.Events)
		ch.flags &^= watching
	}
	ch.confirm(m.Confirmed)
	return nil
}

func (ch *channel) confirm(upTo uint64) {
	o, n := ch.trunk.out, upTo-ch.confirmed
	ch.confirmed, o.confirmed, o.unconfirmed = upTo, o.confirmed+n, o.unconfirmed-n
	if k := ch.keeper(); k != nil {
		k.Confirm(int(n))
	}
}

// takeFlags takes the mark of a channel that goes on.
func (ch *channel) takeFlags(b *batch, f wire.MarkFlags) {
	t := ch.trunk
	if f&wire.MarkLeave != 0 {
		ch.wish = toLeave
		if !t.out.route.binds() {
			ch.end(b.w)
		}
	}
	if (f&wire.MarkAligning != 0) != (ch.flags&aligning != 0) {
		ch.flags ^= aligning
		t.out.reviewStall(b.w)
	}
	ch.flags &^= held
	if f&wire.MarkHold != 0 && ch.state == open {
		ch.flags |= held
		ch.impede()
		ch.account.fragmenting(b, waiter{t.port, ch.slot}, false)
	}
	ch.setLate(f&wire.MarkBehind != 0 && ch.state == open && ch.keeper() != nil)
	ch.takeLoan(b.w, f)
	if ch.queued() > 0 {
		ch.Attend(b.w)
	}
	if t.queue.Len() > 0 {
		b.attend(t.port)
	}
}

// refuseAll takes the refusal of a whole trunk.
func (p *port) refuseAll(w *work.List, why *wire.Abort) {
	t, o := p.trunk, p.trunk.out
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range t.channels {
		if ch := &t.channels[i]; t.port == p && ch.state != closed {
			ch.refused(w, why)
		}
	}
	o.advance(w)
}

// answer tells the consumer that nothing more is on its way to it.
var answer = &wire.Abort{Reason: "it was refused"}

func (ch *channel) refused(w *work.List, why *wire.Abort) {
	o := ch.trunk.out
	if ch.state == open {
		ch.cancel(w, answer)
	}
	if why.Code != wire.CodeEnough {
		ch.lose(w, &fault.Remote{Who: "consumer " + ch.to().String(), Abort: why})
		return
	}
	if ch.role == member {
		o.wanted--
	}
	o.dropped += ch.sent().Records - ch.confirmed
	if ch.side != nil {
		o.dropped += uint64(ch.side.queue.Records)
	}
	ch.wish, o.accepted = enough, true
	ch.close(w)
	ch.stopKeeping()
	w.Signal(o.cfg.Ready)
}
