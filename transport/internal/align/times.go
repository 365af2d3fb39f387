package align

import (
	"iter"
	"math"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// NoTime is the time of a lane that has had none.
const NoTime = math.MinInt64

// A Lane is one producer's event time. Its owner keeps it, from [Times.Join] to [Times.Leave].
type Lane struct {
	time int64
	idle bool
}

// Time returns the lane's event time.
func (l *Lane) Time() int64 { return l.time }

// Idle reports whether the lane is left out of the least time.
func (l *Lane) Idle() bool { return l.idle }

// Times finds the least event time of some lanes. It looks at them all only when the last one has
// left that time.
type Times struct {
	lanes iter.Seq[*Lane]

	told, least    int64
	ended          int64 // the greatest time of the lanes that have left
	atLeast, idles int   // lanes
	moved          bool
	toldIdle       bool
}

// NewTimes returns a Times over the lanes that have joined and not left, which the sequence yields.
func NewTimes(lanes iter.Seq[*Lane]) Times {
	return Times{lanes: lanes, told: NoTime, least: NoTime, ended: NoTime}
}

// Join adds a lane, which has no time yet and is not idle.
func (t *Times) Join(l *Lane) {
	*l, t.toldIdle = Lane{time: NoTime}, false
	t.enter(l)
}

// Leave takes a lane out for good. Its time still counts as an idle lane's does.
func (t *Times) Leave(l *Lane) {
	t.ended = max(t.ended, l.time)
	t.exit(l)
	t.setIdle(l, false)
}

// Advance says that a lane has reached a time, and is not idle.
func (t *Times) Advance(l *Lane, to int64) {
	t.exit(l)
	t.setIdle(l, false)
	l.time, t.toldIdle = max(l.time, to), false
	t.enter(l)
}

// Idle leaves a lane out until its next record or time.
func (t *Times) Idle(l *Lane) {
	t.exit(l)
	t.setIdle(l, true)
}

// Record says that a lane has had a record.
func (t *Times) Record(l *Lane) {
	if l.idle {
		t.Advance(l, l.time)
	}
}

// AnyIdle reports whether Record could change anything.
func (t *Times) AnyIdle() bool { return t.idles > 0 }

// AllIdle reports whether Next has said so, and no lane has woken since.
func (t *Times) AllIdle() bool { return t.toldIdle }

// Told returns the last time that Next has returned.
func (t *Times) Told() int64 { return t.told }

// Review has the next call of Next look at every lane.
func (t *Times) Review() { t.moved = true }

// Next returns an event that has become true of the lanes together, or nil. Their time is the least
// of those that are not idle. When all are idle or have left, it is the greatest, so that it does
// not matter which went first.
func (t *Times) Next() *wire.Event {
	if !t.moved {
		return nil
	}
	greatest := t.ended
	t.least, t.atLeast, t.moved = math.MaxInt64, 0, false
	for l := range t.lanes {
		greatest = max(greatest, l.time)
		if !l.idle {
			t.enter(l)
		}
	}
	switch {
	case t.atLeast > 0 && t.least > t.told:
		t.told = t.least
	case t.atLeast == 0 && greatest > t.told:
		t.told, t.moved = greatest, true
	case t.atLeast == 0 && t.idles > 0 && !t.toldIdle:
		t.toldIdle = true
		return &wire.Event{Type: wire.EventIdle}
	default:
		return nil
	}
	return &wire.Event{Type: wire.EventTime, Value: t.told}
}

// enter counts a lane in the least time, and exit takes it out.
func (t *Times) enter(l *Lane) {
	if l.time < t.least {
		t.least, t.atLeast = l.time, 0
	}
	if l.time == t.least {
		t.atLeast++
	}
}

func (t *Times) exit(l *Lane) {
	if !l.idle && l.time == t.least {
		t.atLeast--
	}
	t.moved = t.moved || t.atLeast <= 0
}

func (t *Times) setIdle(l *Lane, idle bool) {
	if idle && !l.idle {
		t.idles++
	} else if !idle && l.idle {
		t.idles--
	}
	l.idle = idle
}
