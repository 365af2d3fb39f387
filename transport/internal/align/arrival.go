package align

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// An Arrival decides whether a barrier overtakes, and when. It is a census of some lanes, taken
// afresh each time: what has come on each of them, whether or not that has been read. A barrier
// overtakes once it is the next on every lane that has not ended, and all its producers allow it.
// So no barrier ever overtakes another.
//
// The zero value has no lanes.
type Arrival struct {
	awaited int // lanes on which neither a barrier nor the end has come
	barrier *wire.Event
	due     time.Duration
	barred  bool
}

// Arrival begins a census of so many lanes, with those that are stopped at a barrier entered.
func (b *Barriers) Arrival(lanes int) Arrival {
	a := Arrival{awaited: lanes - b.stopped}
	if b.pending != nil {
		a.note(b.pending, b.pending.Due)
	}
	return a
}

// Barrier enters a lane by the first barrier that has come on it.
func (a *Arrival) Barrier(e *wire.Event) {
	a.awaited--
	a.note(e, e.Due)
}

// End enters a lane whose end has come, with no barrier before it.
func (a *Arrival) End() { a.awaited-- }

// Group enters a lane that stands for several, by a census of those. Its clock is behind by so much.
func (a *Arrival) Group(g Arrival, behind time.Duration) {
	if g.awaited == 0 {
		a.awaited--
	}
	if g.barrier != nil {
		a.note(g.barrier, g.due+behind)
	}
	a.barred = a.barred || g.barred
}

// Bar has the barrier wait its turn, whatever its producers allow.
func (a *Arrival) Bar() { a.barred = true }

func (a *Arrival) note(e *wire.Event, due time.Duration) {
	if a.barrier == nil {
		a.barrier, a.due = e, due
	}
	a.due = min(a.due, due)
	a.barred = a.barred || !e.Overtakes || e.Firm() || e.Value != a.barrier.Value
}

// Ended reports whether every lane's end has come, with no barrier before it.
func (a *Arrival) Ended() bool { return a.awaited == 0 && a.barrier == nil }

// Number returns that of the barrier, once Due has said that one is to overtake.
func (a *Arrival) Number() int64 { return a.barrier.Value }

// Due reports whether a barrier is to overtake, and from what time on. That is the earliest that any
// of its producers has set.
func (a *Arrival) Due() (at time.Duration, overtakes bool) {
	return a.due, a.barrier != nil && a.awaited == 0 && !a.barred
}
