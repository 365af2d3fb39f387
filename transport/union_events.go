package transport

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// merger is the part of a Union that makes one event out of each input's. To package align, each
// input is a lane.
type merger struct {
	times    align.Times
	barriers align.Barriers
	started  time.Time   // the origin of the barriers' times, since each input's node has its own
	alerted  atomic.Bool // a barrier may be due to overtake; the inputs set it from any goroutine
}

func (u *Union) lanes(yield func(*align.Lane) bool) {
	for _, m := range u.members {
		if !m.ended && !yield(&m.time) {
			return
		}
	}
}

// review finds out whether an idle input has woken, which no event tells.
func (u *Union) review(m *member) {
	if m.time.Idle() && !m.core.Idle() {
		u.times.Record(&m.time)
	}
}

func (u *Union) end(m *member) {
	if m.stopped { // it has had enough
		m.stopped, m.overtaken = false, nil
		u.barriers.Withdraw()
	}
	u.times.Leave(&m.time)
	m.ended = true
	u.open--
	u.alerted.Store(true)
}

// merge takes a member's current event, and reports whether that is one to be merged.
func (u *Union) merge(m *member) bool {
	var dropped *wire.Event
	var err error
	switch e := m.event; e.Kind {
	case EventTime:
		u.times.Advance(&m.time, e.Value)
	case EventIdle:
		u.times.Idle(&m.time)
	case EventBarrier:
		err = u.reach(m)
	case EventBarrierDropped:
		dropped, err = u.barriers.Drop(e.Value)
	default:
		return false
	}
	if dropped != nil {
		u.release(false)
	}
	if err != nil {
		u.fail(m.id.wrap(err))
	}
	return true
}

// reach stops a member at the barrier that it has delivered.
func (u *Union) reach(m *member) error {
	b := *m.frame.Event
	b.Due = time.Since(u.started) + m.event.OvertakeAfter
	verdict, dropped, err := u.barriers.Reach(&b, m)
	if dropped != nil {
		u.release(false)
	}
	if verdict == align.Stop {
		m.stopped, m.overtaken = true, m.frame.Overtaken
		m.core.Halt()
	}
	u.alerted.Store(true) // it may allow the others less time than they do
	return err
}

// overtake takes a census of the inputs, as each of them does of its channels. If a barrier is due, it
// has that pass what they have unread.
func (u *Union) overtake() {
	u.alerted.Store(false)
	now, census := time.Since(u.started), u.barriers.Arrival(u.open)
	reading := slices.DeleteFunc(slices.Clone(u.members), func(m *member) bool { return m.ended || m.stopped })
	for _, m := range reading {
		m.core.Enter(&census, now)
	}
	at, overtakes := census.Due()
	for i := 0; overtakes && i < len(reading) && !u.over; i++ {
		switch m := reading[i]; {
		case at > now:
			m.core.Remind(at - now)
		case m.overtakeWith(census.Number()):
			u.take(m, true)
			u.alerted.Store(true) // if that was the news of an earlier one, it is to be asked again
		}
	}
}

func (m *member) overtakeWith(barrier int64) bool {
	if !m.putBack() {
		return false
	}
	m.forget()
	return m.core.OvertakeWith(barrier, &m.frame) && m.begin()
}

// release lets the members that are stopped go on, or has them wait for Proceed.
func (u *Union) release(gated bool) {
	for _, m := range u.members {
		if m.stopped {
			m.stopped, m.overtaken = false, nil
			m.core.GoOn(gated)
		}
	}
	u.alerted.Store(true) // the next may be here already
}

// merged returns an event that has become true of the inputs together, or nil.
func (u *Union) merged() *Event {
	dropped := u.barriers.Dropped()
	if dropped != nil {
		if err := u.DropBarrier(dropped.Value); err != nil {
			u.fail(err)
			return nil
		}
		return newEvent(dropped)
	}
	reached := u.times.Next()
	if reached != nil {
		return newEvent(reached)
	}
	b := u.barriers.Aligned(u.open)
	if b == nil {
		return nil
	}
	all := newEvent(b)
	for _, m := range u.members {
		all.overtaken = append(all.overtaken, m.overtaken)
		all.Overtook = all.Overtook || m.overtaken != nil
	}
	if all.Overtake {
		all.OvertakeAfter = max(b.Due-time.Since(u.started), 0)
	}
	u.release(b.Gated)
	return all
}
