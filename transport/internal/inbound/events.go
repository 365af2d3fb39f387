package inbound

import (
	"bytes"
	"math"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// aligner is the part of an Input that makes one event out of each producer's.
type aligner struct {
	barrier     *wire.Event // being aligned
	barrierFrom fault.Endpoint
	aligned     int // channels stopped at it
	gated       bool
	passed      *wire.Event // the last barrier that the present producers aligned

	// The least time need be looked for again only when the last channel has left it.
	eventTime, least int64
	atLeast, idles   int
	timeMoved        bool
	allIdle          bool
}

// takeEvent acts on one channel's event, and returns it if the consumer is to see it as it is.
func (in *Input) takeEvent(w *work.List, ch *channel, e *wire.Event) *wire.Event {
	if e.Type == wire.EventBarrier {
		in.takeBarrier(w, ch, e)
		return nil
	}
	ch.releaseEvent(w, e)
	switch e.Type {
	case wire.EventTime:
		in.leaveTime(ch)
		in.markIdle(ch, false)
		ch.eventTime, in.allIdle = max(ch.eventTime, e.Value), false
		in.enterTime(ch)
	case wire.EventIdle:
		in.setIdle(ch, true)
	default:
		if in.cfg.Events && (e.Type == wire.EventCustom || in.cfg.DeferConfirm) {
			return e
		}
	}
	return nil
}

// releaseEvent gives the producer its window back, half of it at a time. One that needs more
// asks. For a barrier this is also its leave to go on.
func (ch *channel) releaseEvent(w *work.List, e *wire.Event) {
	const half = wire.EventWindow / 2
	cost, before := wire.EventCost(len(e.Data)), ch.eventsTaken
	ch.eventsTaken += uint64(cost)
	ch.eventsHere -= uint16(min(cost, wire.EventWindow))
	switch {
	case e.Type == wire.EventBarrier:
		ch.barriers--
		ch.update(w)
		ch.mark(w, now)
	case before/half != ch.eventsTaken/half:
		ch.mark(w, now)
	case ch.account.inlet.Solo || ch.is(watched):
		ch.mark(w, later)
	}
}

// takeBarrier stops a channel at a barrier. A barrier that some producer has skipped can
// never align, so it gives way to the later one. Nor can one that an elastic input had
// passed before this producer joined.
func (in *Input) takeBarrier(w *work.List, ch *channel, e *wire.Event) {
	if in.cfg.Elastic && in.passed != nil && e.Value <= in.passed.Value {
		ch.releaseEvent(w, e)
		return
	}
	if b := in.barrier; b != nil {
		same := e.Value == b.Value
		if same && (e.Gated != b.Gated || !bytes.Equal(e.Data, b.Data)) || e.Value < b.Value && e.Gated || e.Value > b.Value && b.Gated {
			in.fail(w, fault.Errorf(fault.ErrMismatch, "barrier %d of producer %s does not match barrier %d of producer %s",
				e.Value, ch.origin.From, b.Value, in.barrierFrom), ch.origin.From.Node)
			return
		}
		if e.Value < b.Value {
			ch.releaseEvent(w, e)
			return
		}
		if !same {
			in.passBarrier(w)
		}
	}
	if in.barrier == nil {
		in.barrier, in.barrierFrom = e, ch.origin.From
	}
	ch.flags |= aligned
	in.aligned++
	ch.update(w)
}

func (in *Input) passBarrier(w *work.List) {
	in.passed, in.barrier, in.aligned = in.barrier, nil, 0
	for ch := range in.channels {
		if ch.is(aligned) {
			ch.flags &^= aligned
			ch.releaseEvent(w, in.passed)
			ch.resume(w)
		}
	}
}

// combinedEvent returns an event that has become true of the input as a whole.
func (in *Input) combinedEvent(w *work.List) *wire.Event {
	if in.missing > 0 {
		return nil
	}
	if in.timeMoved {
		if e := in.advanceTime(); e != nil && in.cfg.Events {
			return e
		}
	}
	b := in.barrier
	if b == nil || in.aligned < in.open {
		return nil
	}
	in.passBarrier(w)
	switch {
	case in.cfg.Events:
		in.gated = b.Gated
		return b
	case b.Gated:
		in.fail(w, fault.Errorf(fault.ErrInvalid, "barrier %d waits for the consumer's word, and the input does not take events", b.Value), "")
	}
	return nil
}

func (in *Input) setIdle(ch *channel, isIdle bool) {
	in.leaveTime(ch)
	if in.markIdle(ch, isIdle); !isIdle {
		in.allIdle = false
		in.enterTime(ch)
	}
}

func (in *Input) markIdle(ch *channel, isIdle bool) {
	if isIdle && !ch.is(idle) {
		in.idles++
	} else if !isIdle && ch.is(idle) {
		in.idles--
	}
	ch.set(idle, isIdle)
}

// leaveTime takes a channel out of the least time, and enterTime puts it in.
func (in *Input) leaveTime(ch *channel) {
	if !ch.is(idle) && ch.eventTime == in.least {
		in.atLeast--
	}
	in.timeMoved = in.timeMoved || in.atLeast <= 0
}

func (in *Input) enterTime(ch *channel) {
	if ch.eventTime < in.least {
		in.least, in.atLeast = ch.eventTime, 0
	}
	if ch.eventTime == in.least {
		in.atLeast++
	}
}

// advanceTime takes the least event time of the channels that are not idle. When all are, it
// takes the greatest, so that it does not matter which went idle first.
func (in *Input) advanceTime() *wire.Event {
	greatest := int64(math.MinInt64)
	in.least, in.atLeast, in.timeMoved = math.MaxInt64, 0, false
	for ch := range in.channels {
		if !ch.is(finished) {
			if greatest = max(greatest, ch.eventTime); !ch.is(idle) {
				in.enterTime(ch)
			}
		}
	}
	switch {
	case in.atLeast > 0 && in.least > in.eventTime:
		in.eventTime = in.least
	case in.atLeast == 0 && greatest > in.eventTime:
		in.eventTime, in.timeMoved = greatest, true
	case in.atLeast == 0 && in.open > 0 && !in.allIdle:
		in.allIdle = true
		return &wire.Event{Type: wire.EventIdle}
	default:
		return nil
	}
	return &wire.Event{Type: wire.EventTime, Value: in.eventTime}
}

// Proceed lets the input go on past a gated barrier. Any goroutine may call it.
func (in *Input) Proceed() {
	w := in.lock()
	defer in.unlock(w)
	in.gated = false
	in.wake(w)
}
