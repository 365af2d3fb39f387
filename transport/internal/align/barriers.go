// Package align makes one event out of each producer's: it aligns barriers, and merges event time.
// It is told what has come on which lane, and says what follows. Stopping the lanes, and whether
// they are one input's channels or several inputs, is left to its caller.
//
// Nothing here is safe for concurrent use.
package align

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// Barriers aligns one barrier at a time. The zero value is ready to use.
type Barriers struct {
	// Elastic says that lanes come and go, so one may bring a barrier that was passed without it.
	// That is an error.
	Elastic bool
	// Mixed says that the lanes are of different exchanges. A gate, data or a change of the producers
	// may then come with only some of them, and holds for all.
	Mixed bool

	pending *wire.Event  // with all that the lanes have said of it
	from    fmt.Stringer // the first lane to reach it
	stopped int          // lanes
	passed  *wire.Event  // the last that was aligned
	last    *wire.Event  // that, or a later notice of a drop
	notice  *wire.Event  // that Dropped has yet to return
}

// ErrLate is the mismatch of a producer that has joined an elastic input after one of its barriers.
var ErrLate = errors.New("comes too late")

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
func (b *Barriers) Reach(e *wire.Event, from fmt.Stringer) (v Verdict, dropped *wire.Event, err error) {
	switch p := b.pending; {
	case b.Elastic && b.passed != nil && e.Value <= b.passed.Value:
		return Pass, nil, fmt.Errorf("%w: barrier %d of %s %w, after barrier %d was delivered without it: "+
			"set InputConfig.Producers to wait for it", fault.ErrMismatch, e.Value, from, ErrLate, b.passed.Value)
	case b.Over(e.Value) && e.Firm():
		return Pass, nil, fault.Errorf(fault.ErrMismatch, "barrier %d of %s cannot be dropped, and it has been", e.Value, from)
	case b.Over(e.Value):
		return Pass, nil, nil
	case p == nil:
		b.pending, b.from = new(*e), from
	case b.conflict(p, e):
		return Pass, nil, fault.Errorf(fault.ErrMismatch, "barrier %d of %s does not match barrier %d of %s", e.Value, from, p.Value, b.from)
	case e.Value < p.Value:
		b.drop(e.Value)
		return Pass, nil, nil
	case e.Value > p.Value:
		dropped = b.drop(p.Value)
		b.pending, b.from = new(*e), from
	default:
		merge(p, e)
	}
	b.stopped++
	return Stop, dropped, nil
}

// conflict reports whether two barriers differ under one number, or a firm one would be skipped.
func (b *Barriers) conflict(p, e *wire.Event) bool {
	switch {
	case p.Value < e.Value:
		return p.Firm()
	case p.Value > e.Value:
		return e.Firm()
	case b.Mixed:
		return len(p.Data) > 0 && len(e.Data) > 0 && !bytes.Equal(p.Data, e.Data)
	}
	return p.Gated != e.Gated || p.Producers != e.Producers || p.Route != e.Route || !bytes.Equal(p.Data, e.Data)
}

// merge adds to a barrier what another lane says of it. It overtakes only if all allow that.
func merge(p, e *wire.Event) {
	p.Gated, p.Producers = p.Gated || e.Gated, max(p.Producers, e.Producers)
	p.Overtakes, p.Due = p.Overtakes && e.Overtakes, min(p.Due, e.Due)
	if len(p.Data) == 0 {
		p.Data = e.Data
	}
}

// Over reports whether a barrier has been aligned or dropped, or a later one has.
func (b *Barriers) Over(barrier int64) bool { return b.last != nil && barrier <= b.last.Value }

// Drop gives up all barriers up to a number, and returns the pending one if that is among them. The
// lanes that were stopped at it go on. It does nothing if that one is firm.
func (b *Barriers) Drop(upTo int64) (dropped *wire.Event, err error) {
	switch err := b.CheckDrop(upTo, false); {
	case b.Over(upTo):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return b.drop(upTo), nil
}

// CheckDrop returns the error that Drop would. If the lanes are halted, as for the sake of others, it is
// the barrier that they have passed which is still being aligned.
func (b *Barriers) CheckDrop(upTo int64, halted bool) error {
	p := b.pending
	if halted {
		p = b.passed
	}
	if p != nil && p.Value <= upTo && p.Firm() {
		return fault.Errorf(fault.ErrInvalid, "barrier %d of %s is gated or changes the producers, and cannot be dropped", p.Value, b.from)
	}
	return nil
}

func (b *Barriers) drop(upTo int64) (dropped *wire.Event) {
	b.notice = &wire.Event{Type: wire.EventDropped, Value: upTo}
	b.last = b.notice
	if p := b.pending; p != nil && p.Value <= upTo {
		dropped, b.pending, b.stopped = p, nil, 0
	}
	return dropped
}

// Dropped returns, once, the notice of the barriers that have been dropped, or nil. Ask it before
// Aligned, so that the numbers rise.
func (b *Barriers) Dropped() *wire.Event {
	notice := b.notice
	b.notice = nil
	return notice
}

// Aligned returns the pending barrier if all of so many lanes have reached it. They then go on.
func (b *Barriers) Aligned(lanes int) *wire.Event {
	if b.pending == nil || b.stopped < lanes {
		return nil
	}
	b.passed, b.last, b.pending, b.stopped = b.pending, b.pending, nil, 0
	return b.passed
}

// Withdraw says that a lane which was stopped is gone.
func (b *Barriers) Withdraw() {
	b.stopped--
	if b.stopped == 0 {
		b.pending = nil
	}
}

// Stopped returns how many lanes wait at the pending barrier.
func (b *Barriers) Stopped() int { return b.stopped }
