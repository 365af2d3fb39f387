package recv

import (
	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// takeEvent acts on one channel's event, and returns it if the consumer is to see it as it is.
func (in *Input) takeEvent(w *work.List, it *item) *wire.Event {
	ch, e := it.ch, it.event
	switch {
	case e.Type == wire.EventBarrier:
		in.takeBarrier(w, ch, e)
		return nil
	case it.lent:
		in.repay(w, it)
	default:
		ch.releaseEvent(w, e)
	}
	switch {
	case e.Type == wire.EventTime:
		in.times.Advance(&ch.time, e.Value)
	case e.Type == wire.EventDropped:
		if err := in.dropBarriers(w, e.Value); err != nil {
			in.fail(w, err, ch.origin.From.Node)
		}
	case e.Type == wire.EventIdle:
		in.times.Idle(&ch.time)
	case in.cfg.Events && (e.Type == wire.EventCustom || in.cfg.DeferConfirm):
		return e
	}
	return nil
}

// releaseEvent gives the producer its window back, half of it at a time. One that needs more asks.
// For a barrier this is also its leave to go on.
func (ch *channel) releaseEvent(w *work.List, e *wire.Event) {
	cost := wire.EventCost(len(e.Data))
	ch.eventsHere -= cost
	ch.eventsReleased = min(ch.eventsReleased+cost, wire.MaxEventCost)
	switch {
	case e.Type == wire.EventBarrier:
		ch.barriers--
		ch.declined, ch.account.in.changed = false, true
		ch.update(w)
		ch.mark(w, now)
	case ch.eventsReleased >= wire.EventWindow/2:
		ch.mark(w, now)
	case ch.watched:
		ch.mark(w, later)
	}
}

func (in *Input) takeBarrier(w *work.List, ch *channel, e *wire.Event) {
	if at := ch.origin.JoinAt; at != 0 && e.Value <= at { // it has passed on the one at which it joined
		ch.releaseEvent(w, e)
		return
	}
	verdict, dropped, err := in.barriers.Reach(e, ch.origin)
	if err != nil {
		in.fail(w, err, ch.origin.From.Node)
		return
	}
	if dropped != nil {
		in.passBarrier(w, dropped)
	}
	if verdict == align.Pass {
		ch.releaseEvent(w, e)
		return
	}
	ch.stops |= aligned
	ch.update(w)
	in.timeAlignment(w)
}

// timeAlignment follows a change in the channels that are stopped at a barrier.
func (in *Input) timeAlignment(w *work.List) {
	if in.alignedAt != 0 {
		in.aligning += max(w.Now-in.alignedAt, 0)
	}
	in.alignedAt = 0
	if in.barriers.Stopped() > 0 || in.halted {
		in.alignedAt = w.Now
	}
}

// DropBarrier gives up the barriers up to a number. Any goroutine may call it.
func (in *Input) DropBarrier(upTo int64) error {
	w := in.lock()
	defer in.unlock(w)
	if in.over() {
		return nil
	}
	in.wake(w)
	return in.dropBarriers(w, upTo)
}

func (in *Input) dropBarriers(w *work.List, upTo int64) error {
	dropped, err := in.barriers.Drop(upTo)
	if dropped != nil {
		in.passBarrier(w, dropped)
	}
	return err
}

// passBarrier lets the channels that are stopped at a barrier go on.
func (in *Input) passBarrier(w *work.List, e *wire.Event) {
	for ch := range in.channels {
		if ch.stops&aligned != 0 {
			ch.stops &^= aligned
			ch.releaseEvent(w, e)
			ch.resume(w)
		}
	}
	in.timeAlignment(w)
}

// inStream reports whether the channel has a part in alignment and event time.
func (ch *channel) inStream() bool { return ch.stage == reading && ch.stops&early == 0 }

// lanes yields the event times of the channels that are being read.
func (in *Input) lanes(yield func(*align.Lane) bool) {
	for ch := range in.channels {
		if ch.inStream() && !yield(&ch.time) {
			return
		}
	}
}

// combinedEvent returns an event that has become true of the input as a whole.
func (in *Input) combinedEvent(w *work.List) *wire.Event {
	dropped := in.barriers.Dropped()
	if dropped != nil && in.cfg.Events {
		return dropped
	}
	if len(in.joiners) > 0 {
		in.reviewJoiners(w)
	}
	if in.missing > 0 || in.over() {
		return nil
	}
	reached := in.times.Next()
	if reached != nil && in.cfg.Events {
		return reached
	}
	b := in.barriers.Aligned(in.open)
	if b == nil {
		return nil
	}
	in.passBarrier(w, b)
	if b.Producers != 0 {
		if err := in.changeProducers(w, b); err != nil {
			in.fail(w, err, "")
		}
	}
	in.reviewJoiners(w)
	switch {
	case in.over():
	case in.cfg.Events:
		in.gated = b.Gated
		return b
	case b.Gated:
		in.fail(w, fault.Errorf(fault.ErrInvalid, "barrier %d waits for the consumer's word, and the input does not take events", b.Value), "")
	}
	return nil
}

// Proceed lets the input go on past a gated barrier. Any goroutine may call it.
func (in *Input) Proceed() {
	w := in.lock()
	defer in.unlock(w)
	in.gated = false
	in.wake(w)
}
