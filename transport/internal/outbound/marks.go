package outbound

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// Mark implements [dispatch.Source].
func (t *trunk) Mark(b *dispatch.Batch, p *dispatch.Port, m *dispatch.Mark, joins *dispatch.Account) error {
	o, w := t.out, b.W
	o.mu.Lock()
	defer o.mu.Unlock()
	ch := &t.channels[m.Slot]
	if t.port != p || ch.state == closed {
		return nil
	}
	if ch.counted(); joins != nil && ch.state == opening {
		ch.state, ch.account, o.accepted = open, joins, true
		o.opening--
		t.open++
		t.acceptedAt = w.Now
		joins.Channels.Add(1)
	}
	if !m.Bare {
		if err := ch.takeCounts(m); err != nil {
			return err
		}
	}
	switch f := m.Flags; {
	case f&wire.MarkRefused != 0:
		ch.refused(b, m.Refusal)
	case f&wire.MarkDone != 0:
		if !ch.is(endSent) {
			return fault.Errorf(fault.ErrProtocol, "it acknowledges the end of channel %d, which has not ended", m.Trunk)
		}
		o.accepted = true
		ch.confirm(ch.records)
		ch.close(w)
		ch.reopen(w)
	default:
		if f&wire.MarkLeave != 0 {
			if ch.flags |= leaving; o.policy != nil {
				ch.end(w)
			}
		}
		if !m.Bare {
			ch.flags &^= held
		}
		if f&wire.MarkHold != 0 && ch.state == open {
			ch.fold()
			ch.flags |= held
			b.Fragmenting(ch.account, p, ch.slot, false)
		}
		if ch.queued() > 0 {
			ch.attend(w)
		}
		if t.queue.Len() > 0 {
			b.Attend(p)
		}
	}
	o.advance(w)
	return nil
}

func (ch *channel) takeCounts(m *dispatch.Mark) error {
	if m.Confirmed < ch.confirmed || m.Confirmed > ch.records || uint32(m.Events)-ch.eventsTaken > ch.eventsSent-ch.eventsTaken {
		return fault.Errorf(fault.ErrProtocol, "its marks on channel %d go backwards or beyond the %d records sent", m.Trunk, ch.records)
	}
	if taken := uint32(m.Events); taken != ch.eventsTaken {
		ch.eventsTaken, ch.flags = taken, ch.flags&^watching
	}
	if ch.is(barred) && int32(ch.eventsTaken-ch.barrierAt) >= 0 {
		ch.flags, ch.trunk.heldAt = ch.flags&^barred, 0
	}
	ch.confirm(m.Confirmed)
	return nil
}

func (ch *channel) confirm(upTo uint64) {
	o, n := ch.trunk.out, upTo-ch.confirmed
	ch.confirmed, o.confirmed, o.unconfirmed = upTo, o.confirmed+n, o.unconfirmed-n
	if ch.side != nil && ch.side.keeper != nil {
		ch.side.keeper.forget(int(n))
	}
}

// answer tells the consumer that nothing more is on its way to it.
var answer = &wire.Abort{Reason: "it was refused"}

func (ch *channel) refused(b *dispatch.Batch, why *wire.Abort) {
	o, w := ch.trunk.out, b.W
	if ch.state == open && b.Version >= wire.V2 {
		ch.cancel(w, answer)
	}
	if why.Code != wire.CodeEnough {
		ch.lose(w, &fault.Remote{Who: "consumer " + ch.to().String(), Abort: why})
		return
	}
	if !ch.is(stopped | removed) {
		o.wanted--
	}
	o.dropped += ch.records - ch.confirmed
	if ch.side != nil {
		o.dropped += uint64(ch.side.queue.records)
	}
	ch.flags, o.accepted = ch.flags|unwanted, true
	ch.close(w)
	ch.stopKeeping()
	w.Signal(o.cfg.Ready)
}

// cancel closes the channel and tells the consumer why.
func (ch *channel) cancel(w *work.List, why *wire.Abort) {
	t := ch.trunk
	t.cancels = append(t.cancels, cancel{why, ch.slot, ch.state == open})
	t.post(w)
}

// close closes the channel at this end, and frees what it had waiting.
func (ch *channel) close(w *work.List) {
	t, o := ch.trunk, ch.trunk.out
	if ch.state == closed {
		return
	}
	if ch.fold(); ch.state == opening {
		o.opening--
	} else {
		t.open--
		ch.account.Channels.Add(-1)
	}
	ch.state, o.unconfirmed = closed, o.unconfirmed-(ch.records-ch.confirmed)
	if o.chosen == ch {
		o.chosen = nil
	}
	if s := ch.side; s != nil {
		s.parking.giveUp()
		s.queue.drop()
		s.stall.set(notBlocked, w.Now)
		o.drained(w, &s.queue)
		ch.tidy()
	}
	o.live--
	if t.live--; t.live > 0 {
		return
	}
	for t.queue.Len() > 0 {
		s := t.queue.pop()
		o.discard(&s, t.copies(&s)*btoi(o.err == nil))
	}
	t.stall.set(notBlocked, w.Now)
	o.drained(w, &t.queue)
	o.trunks = slices.DeleteFunc(slices.Clone(o.trunks), func(other *trunk) bool { return other == t })
	// It is posted even if another goroutine is about to do that, so that a node which is
	// closed right after this call does not leave without a word.
	t.posted = false
	t.post(w)
	o.postUnannounced(w, t.node)
}

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}

// lose deals with a channel that has broken off.
func (ch *channel) lose(w *work.List, err error) {
	o := ch.trunk.out
	remote, _ := errors.AsType[*fault.Remote](err)
	switch {
	case o.done || o.cfg.Use == Replay:
		ch.close(w)
	case o.reroutes() && (remote == nil || remote.Abort.Code == wire.CodeAborted) && !errors.Is(err, fault.ErrClosed):
		o.env.Logger.Info("consumer lost", "exchange", o.cfg.Exchange, "consumer", ch.to().Subtask,
			"peer", ch.trunk.node, "rerouted", ch.side.keeper.kept.records, "cause", err)
		ch.close(w)
		ch.reroute()
		ch.reopen(w)
	default:
		o.err = &fault.Failure{Peer: ch.trunk.node, Err: err}
		ch.close(w)
		ch.stopKeeping()
		o.stop(w)
	}
}

// reopen opens a load-routed output's channel again after its consumer has left or been lost,
// in case that comes back.
func (ch *channel) reopen(w *work.List) {
	old, o := ch.trunk, ch.trunk.out
	if ch.is(removed|stopped) || o.ended {
		ch.stopKeeping()
		return
	}
	t := o.newTrunk(w, old.node, []int32{old.consumers[ch.slot]})
	next, sum := &t.channels[0], ch.stats(w.Now)
	t.port.Again = true
	t.reopened, t.past, t.tallies = true, counts{sum.Records, sum.Bytes, sum.Confirmed}, []tally{{sum.Frames, sum.Blocked}}
	if next.index, o.channels[ch.index], ch.index = ch.index, next, -1; ch.side != nil {
		next.sideline().keeper, ch.side.keeper = ch.side.keeper, nil
	}
}

// expire deals with a channel whose consumer has not appeared in time.
func (ch *channel) expire(w *work.List) {
	switch o, err := ch.trunk.out, ch.awaited(); {
	case o.policy == nil && o.cfg.Use != Replay:
		o.fail(w, err, ch.trunk.node)
	case o.done || ch.is(removed):
		ch.cancel(w, fault.Message(err))
		ch.close(w)
		ch.stopKeeping()
	}
}

func (ch *channel) awaited() error {
	why, cfg := "it has not been opened there", &ch.trunk.out.cfg
	if err := ch.trunk.port.Trouble(); err != nil {
		why = fmt.Sprintf("that node is out of reach: %v", err)
	}
	return fault.Errorf(fault.ErrTimeout, "waited %v for consumer %s of exchange %q; %s", cfg.OpenTimeout, ch.to(), cfg.Exchange, why)
}
