package align

import (
	"iter"
	"math"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

const noTime = math.MinInt64

// A Lane is one producer's event time. Its owner keeps it, from [Times.Join] to [Times.Leave].
type Lane struct {
	time int64
	idle bool
}

// Times finds the least event time of some lanes. It looks at them all only when the last one has
// left that time.
type Times struct {
	lanes iter.Seq[*Lane]

	told, least    int64
	atLeast, idles int // lanes
	moved          bool
	toldIdle       bool
}

// NewTimes returns a Times over the lanes that have joined and not left, which the sequence yields.
func NewTimes(lanes iter.Seq[*Lane]) Times { return Times{lanes: lanes, told: noTime, least: noTime} }

// Join adds a lane, which has no time yet.
func (t *Times) Join(l *Lane) {
	*l = Lane{time: noTime}
	t.enter(l)
}

// Leave takes a lane out for good.
func (t *Times) Leave(l *Lane) {
	t.exit(l)
	t.setIdle(l, false)
}

// Advance says that a lane has reached a time, and is not idle.
func (t *Times) Advance(l *Lane, to int64) {
	t.Leave(l)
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

// Review has the next call of Next look at every lane.
func (t *Times) Review() { t.moved = true }

// Next returns an event that has become true of the lanes together, or nil. Their time is the least
// of those that are not idle. When all are, it is the greatest, so that it does not matter which
// went idle first.
func (t *Times) Next() *wire.Event {
	if !t.moved {
		return nil
	}
	greatest := int64(noTime)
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
