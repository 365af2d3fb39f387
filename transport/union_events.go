package transport

import (
	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// merger is the part of a Union that makes one event out of each input's. To package align, each
// input is a lane.
type merger struct {
	times    align.Times
	barriers align.Barriers
	pending  *wire.Event // the barrier that some are stopped at, with all that they have said of it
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
	if m.barrier != nil { // it has had enough
		m.barrier = nil
		u.barriers.Withdraw()
	}
	if u.barriers.Stopped() == 0 {
		u.pending = nil
	}
	u.times.Leave(&m.time)
	m.ended = true
	u.open--
}

// merge takes a member's event, and reports whether that is one to be merged.
func (u *Union) merge(m *member, e *Event) bool {
	var dropped *wire.Event
	var err error
	switch e.Kind {
	case EventTime:
		u.times.Advance(&m.time, e.Value)
	case EventIdle:
		u.times.Idle(&m.time)
	case EventBarrier:
		err = u.reach(m, e)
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

// reach stops a member at a barrier. The inputs are of different exchanges, so a gate or data may come
// with only some of them.
func (u *Union) reach(m *member, e *Event) error {
	b := &wire.Event{Type: wire.EventBarrier, Value: e.Value, Gated: e.Gated, Data: e.Data}
	if p := u.pending; p != nil && p.Value == b.Value {
		p.Gated = p.Gated || b.Gated
		if len(p.Data) == 0 {
			p.Data = b.Data
		}
		b.Gated = p.Gated
		if len(b.Data) == 0 {
			b.Data = p.Data
		}
	}
	verdict, dropped, err := u.barriers.Reach(b, m)
	if dropped != nil {
		u.release(false)
	}
	if verdict == align.Stop {
		if u.pending == nil {
			u.pending = b
		}
		m.barrier = e
		m.core.Halt()
	}
	return err
}

// release lets the members that are stopped go on, or has them wait for Proceed.
func (u *Union) release(gated bool) {
	u.pending = nil
	for _, m := range u.members {
		if m.barrier != nil {
			m.barrier = nil
			m.core.GoOn(gated)
		}
	}
}

// merged returns an event that has become true of the inputs together, or nil.
func (u *Union) merged() *Event {
	if e := u.barriers.Dropped(); e != nil {
		if err := u.DropBarrier(e.Value); err != nil {
			u.fail(err)
			return nil
		}
		return &Event{Kind: EventBarrierDropped, Value: e.Value}
	}
	if e := u.times.Next(); e != nil {
		return &Event{Kind: EventKind(e.Type), Value: e.Value}
	}
	b := u.barriers.Aligned(u.open)
	if b == nil {
		return nil
	}
	all := &Event{Kind: EventBarrier, Value: b.Value, Data: b.Data, Gated: b.Gated, Overtake: !b.Gated, OvertakeAfter: wire.MaxDue}
	all.overtaken = make([]*recv.Overtaken, len(u.members))
	for i, m := range u.members {
		if e := m.barrier; e != nil {
			all.Overtake, all.OvertakeAfter = all.Overtake && e.Overtake, min(all.OvertakeAfter, e.OvertakeAfter)
			if e.Overtook {
				all.Overtook, all.overtaken[i] = true, e.overtaken[0]
			}
		}
	}
	if !all.Overtake {
		all.OvertakeAfter = 0
	}
	u.release(b.Gated)
	return all
}
