package transport

import (
	"fmt"
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/recv"
)

// A Union reads several inputs as one, for an operator such as a join. They take turns, a buffer at
// a time. Their barriers are aligned and their times merged as those of one input's producers are.
// It ends when all have ended. When one fails, it fails and aborts the others.
//
// It belongs to one goroutine at a time, except where a method says otherwise.
type Union struct {
	current *Input // that has the current record or event, or else none
	index   int
	event   *Event
	err     error
	over    bool // err is final
	waiter

	members []*member
	turn    int // the member that is asked next
	open    int // members that have not ended
	none    Input
	merger
}

// A member is one of a union's inputs.
type member struct {
	*Input
	index     int
	time      align.Lane
	stopped   bool            // at the union's barrier
	overtaken *recv.Overtaken // by that
	ended     bool
}

func (m *member) String() string { return fmt.Sprintf("exchange %q", m.id.Exchange) }

// NewUnion takes over the reading of inputs that have not been read from. All of them must have
// [InputConfig.Events], or none, and the same goes for Ready. Their other methods stay the caller's
// to use, such as Producer, Batch, Pause and Confirm, and the caller must Close them.
func NewUnion(inputs ...*Input) (*Union, error) {
	if len(inputs) == 0 {
		return nil, invalid("a union needs an input")
	}
	u := &Union{index: -1, open: len(inputs), err: errUnread}
	u.current, u.times = &u.none, align.NewTimes(u.lanes)
	u.barriers.Mixed, u.started = true, time.Now()
	for i, in := range inputs {
		switch first := inputs[0]; {
		case in.united || slices.Contains(inputs[:i], in):
			return nil, in.id.wrap(invalid("the input is in a union already"))
		case in.events != first.events || (in.ready == nil) != (first.ready == nil):
			return nil, in.id.wrap(invalid("the inputs of a union must agree on whether they have Events, and a Ready channel"))
		}
		m := &member{Input: in, index: i}
		u.members = append(u.members, m)
		u.times.Join(&m.time)
	}
	if inputs[0].ready != nil {
		u.ready = make(chan struct{}, 1)
	}
	for _, in := range inputs {
		in.united, in.ready = true, nil
		in.core.Unite(&u.alerted, u.ready)
	}
	return u, nil
}

// Next is [Input.Next] for all the inputs.
func (u *Union) Next() bool {
	if in := u.current; in.left > 0 && !u.alerted.Load() {
		found := in.Next()
		if found && in.event == nil || u.take(u.members[u.index], found) {
			return true
		}
	}
	return u.nextSlowly(nil)
}

// NextFor is [Input.NextFor] for all the inputs. A barrier overtakes once it has arrived on each of
// them, or the end has, and only if all allow it.
func (u *Union) NextFor(outs ...*Output) bool {
	for _, o := range outs {
		if !o.table.Available {
			return u.nextOnceAvailable(outs)
		}
	}
	return u.Next()
}

func (u *Union) nextOnceAvailable(outs []*Output) bool {
	if u.differsFrom(outs) {
		u.err = errMixedReady
		return false
	}
	if unavailable(outs) == nil {
		return u.Next()
	}
	return u.nextSlowly(outs)
}

// Index returns the place among the inputs of the one that the current record or event is from. For
// an event that stands for them all it returns -1.
func (u *Union) Index() int { return u.index }

// Record is [Input.Record].
func (u *Union) Record() []byte { return u.current.record }

// Event is [Input.Event]. A barrier is gated if that of any input is, and the inputs whose barriers
// have Data must agree on it.
func (u *Union) Event() *Event { return u.event }

// Err is [Input.Err]. It is nil only once that is nil for every input.
func (u *Union) Err() error { return u.err }

// SetDeadline makes Next return false from the given time on, with [ErrDeadline] in Err, until it is
// set again. Unlike an input, a union does so also while it has records, after the buffer that it is in.
// So the deadline can be an operator's next timer. The zero time means never.
func (u *Union) SetDeadline(t time.Time) { u.deadline = t }

// Proceed is [Input.Proceed]. Any goroutine may call it.
func (u *Union) Proceed() {
	for _, m := range u.members {
		m.Proceed()
	}
}

// DropBarrier is [Input.DropBarrier]. Any goroutine may call it.
func (u *Union) DropBarrier(barrier int64) error {
	for _, m := range u.members { // a refusal must leave them all as they were
		if err := m.core.CheckDrop(barrier); err != nil {
			return m.id.wrap(err)
		}
	}
	for _, m := range u.members {
		if err := m.DropBarrier(barrier); err != nil {
			return err
		}
	}
	return nil
}

func (u *Union) nextSlowly(outs []*Output) bool {
	u.leaveCurrent()
	for !u.over {
		if !u.deadline.IsZero() && !time.Now().Before(u.deadline) {
			u.err = ErrDeadline
			return false
		}
		u.event = u.merged()
		if u.event != nil {
			return true
		}
		if u.open == 0 && !u.over {
			u.err, u.over = nil, true
		}
		if u.alerted.Load() {
			u.overtake()
			continue
		}
		behind := unavailable(outs)
		found, progress := u.ask(behind == nil)
		if found {
			return true
		}
		if progress || u.over || u.alerted.Load() {
			continue
		}
		var other <-chan struct{}
		if behind != nil {
			other = behind.ready
		}
		again, err := u.waitEither(ErrWouldBlock, other)
		if !again {
			u.err = err
			return false
		}
	}
	return false
}

// ask goes round the inputs until one has something, which is found if the consumer is to see it.
// Unless anything will do, that is only the news of a barrier that has been dropped.
func (u *Union) ask(anything bool) (found, progress bool) {
	for i := 0; i < len(u.members) && !u.over; i++ {
		m := u.members[u.turn]
		u.turn = (u.turn + 1) % len(u.members)
		var has bool
		switch {
		case m.ended:
			continue
		case !m.stopped && anything:
			has = m.Next()
		case m.core.Over(): // which Next shows without reading on
			m.forget()
			has = m.Next()
		case !m.stopped && m.nextOvertaking():
			has = true
		default:
			continue
		}
		if u.take(m, has) {
			return true, true
		}
		if has || m.ended {
			return false, true
		}
	}
	return false, false
}

// take acts on the outcome of a member's Next, and reports whether the consumer is to see it.
func (u *Union) take(m *member, has bool) bool {
	u.review(m)
	switch {
	case has && (m.event == nil || !u.merge(m)):
		u.current, u.index, u.event = m.Input, m.index, m.event
		return true
	case has || !m.over:
	case m.err != nil:
		u.fail(m.err)
	default:
		u.end(m)
	}
	return false
}

// leaveCurrent turns away from a member. It keeps its turn until its buffer has been read. Then it gives
// that back at once, or the time spent on the others would count as its own.
func (u *Union) leaveCurrent() {
	switch in := u.current; {
	case in == &u.none:
	case in.unread() != recv.Unread{}:
		u.turn = u.index
	default:
		in.forget()
		in.core.Release()
	}
	u.current, u.index, u.event = &u.none, -1, nil
}

func (u *Union) fail(err error) {
	u.err, u.over = err, true
	for _, m := range u.members {
		m.Abort(err)
	}
}
