package link

import (
	"bytes"
	"math"

	"github.com/shuffled/shuffled/internal/core/wire"
)

// aligner is the part of an Input that makes one event out of each producer's.
type aligner struct {
	barrier     *wire.Event // being aligned
	barrierFrom Endpoint
	aligned     int // channels stopped at it
	gated       bool
	passed      *wire.Event // the last barrier that the present producers aligned

	eventTime int64
	timeMoved bool
	allIdle   bool
}

// takeEvent acts on one channel's event, and returns it if the consumer is to
// see it as it is.
func (in *Input) takeEvent(ch *inChan, e *wire.Event) *wire.Event {
	switch e.Type {
	case wire.EventBarrier:
		in.takeBarrier(ch, e)
	case wire.EventTime:
		ch.eventTime, ch.idle = max(ch.eventTime, e.Value), false
		in.timeMoved, in.allIdle = true, false
	case wire.EventIdle:
		ch.idle, in.timeMoved = true, true
	default:
		if in.cfg.Events && (e.Type == wire.EventCustom || in.cfg.DeferConfirm) {
			return e
		}
	}
	return nil
}

// takeBarrier stops a channel at a barrier. A barrier that some producer has
// skipped can never align, so it gives way to the later one. Nor can one that an
// elastic input had passed before this producer joined.
func (in *Input) takeBarrier(ch *inChan, e *wire.Event) {
	if in.cfg.Elastic && in.passed != nil && e.Value <= in.passed.Value {
		ch.leaveBarrier()
		return
	}
	if b := in.barrier; b != nil {
		same := e.Value == b.Value
		if same && (e.Gated != b.Gated || !bytes.Equal(e.Data, b.Data)) || e.Value < b.Value && e.Gated || e.Value > b.Value && b.Gated {
			in.fail(errorf(ErrMismatch, "barrier %d of producer %s does not match barrier %d of producer %s",
				e.Value, ch.from, b.Value, in.barrierFrom), ch.from.Node)
			return
		}
		if e.Value < b.Value {
			ch.leaveBarrier()
			return
		}
		if !same {
			in.passBarrier()
		}
	}
	if in.barrier == nil {
		in.barrier, in.barrierFrom = e, ch.from
	}
	ch.aligned = true
	in.aligned++
}

func (in *Input) passBarrier() {
	in.passed, in.barrier, in.aligned = in.barrier, nil, 0
	for _, ch := range in.channels {
		if ch.aligned {
			ch.aligned = false
			ch.list()
			ch.leaveBarrier()
		}
	}
}

func (ch *inChan) leaveBarrier() {
	ch.barriers--
	ch.refill()
}

// combinedEvent returns an event that has become true of the input as a whole.
func (in *Input) combinedEvent() *wire.Event {
	if in.missing > 0 {
		return nil
	}
	if in.timeMoved {
		in.timeMoved = false
		if e := in.advanceTime(); e != nil && in.cfg.Events {
			return e
		}
	}
	b := in.barrier
	if b == nil || in.aligned < in.open {
		return nil
	}
	in.passBarrier()
	switch {
	case in.cfg.Events:
		in.gated = b.Gated
		return b
	case b.Gated:
		in.fail(errorf(ErrInvalid, "barrier %d waits for the consumer's word, and the input does not take events", b.Value), "")
	}
	return nil
}

// advanceTime takes the least event time of the channels that are not idle.
func (in *Input) advanceTime() *wire.Event {
	least, active := int64(math.MaxInt64), false
	for _, ch := range in.channels {
		if !ch.finished && !ch.idle {
			least, active = min(least, ch.eventTime), true
		}
	}
	switch {
	case active && least > in.eventTime:
		in.eventTime = least
		return &wire.Event{Type: wire.EventTime, Value: least}
	case !active && in.open > 0 && !in.allIdle:
		in.allIdle = true
		return &wire.Event{Type: wire.EventIdle}
	}
	return nil
}

// Proceed lets the input go on past a gated barrier. Any goroutine may call it.
func (in *Input) Proceed() {
	in.node.lock()
	defer in.node.unlock()
	in.gated = false
	in.wake()
}
