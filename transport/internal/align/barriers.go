// Package align makes one event out of each producer's: it aligns barriers, and merges event time.
// It is told what has come on which lane, and says what follows. Stopping the lanes, and whether
// they are one input's channels or several inputs, is left to its caller.
//
// Nothing here is safe for concurrent use.
package align

import (
	"bytes"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// Barriers aligns one barrier at a time. The zero value is ready to use.
type Barriers struct {
	// Elastic says that lanes come and go. A barrier that had been passed before its lane joined can
	// then never align.
	Elastic bool

	pending *wire.Event
	from    fault.Endpoint // the first to reach it
	stopped int            // lanes
	passed  *wire.Event    // the last that the present lanes aligned
}

// A Verdict is what becomes of a lane that has reached a barrier.
type Verdict uint8

// The verdicts.
const (
	Stop Verdict = iota // it waits for the others
	Pass                // it goes on, since the barrier can never align
)

// Reach says that a lane has reached a barrier. One that some lane has skipped can never align, so
// it gives way to the later one. It is then returned as dropped, and the lanes that were stopped
// at it go on.
func (b *Barriers) Reach(e *wire.Event, from fault.Endpoint) (v Verdict, dropped *wire.Event, err error) {
	switch p := b.pending; {
	case b.Elastic && b.passed != nil && e.Value <= b.passed.Value:
		return Pass, nil, nil
	case p == nil:
		b.pending, b.from = e, from
	case conflict(p, e):
		return Pass, nil, fault.Errorf(fault.ErrMismatch, "barrier %d of producer %s does not match barrier %d of producer %s", e.Value, from, p.Value, b.from)
	case e.Value < p.Value:
		return Pass, nil, nil
	case e.Value > p.Value:
		dropped = b.pass()
		b.pending, b.from = e, from
	}
	b.stopped++
	return Stop, dropped, nil
}

// conflict reports whether two barriers differ under one number, or a gated one would be skipped.
func conflict(a, b *wire.Event) bool {
	switch {
	case a.Value < b.Value:
		return a.Gated
	case a.Value > b.Value:
		return b.Gated
	}
	return a.Gated != b.Gated || !bytes.Equal(a.Data, b.Data)
}

// Aligned returns the pending barrier if all of so many lanes have reached it. They then go on.
func (b *Barriers) Aligned(lanes int) *wire.Event {
	if b.pending == nil || b.stopped < lanes {
		return nil
	}
	return b.pass()
}

func (b *Barriers) pass() *wire.Event {
	b.passed, b.pending, b.stopped = b.pending, nil, 0
	return b.passed
}

// Withdraw says that a lane which was stopped is gone.
func (b *Barriers) Withdraw() {
	b.stopped--
	if b.stopped == 0 {
		b.pending = nil
	}
}

// Restart says that no lane is left, so the next ones may number their barriers afresh.
func (b *Barriers) Restart() { b.passed = nil }

// Stopped returns how many lanes wait at the pending barrier.
func (b *Barriers) Stopped() int { return b.stopped }
