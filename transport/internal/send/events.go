package send

import (
	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// emitted is what an output remembers of its events.
type emitted struct {
	order align.Order[fault.Endpoint]
	// The next change in the number of producers, unless that is zero.
	changeAt int64
	changeTo int

	// What all channels have been told, and a new one starts with.
	time, idle *wire.Event
	idleAfter  uint64 // so many records written
}

// Emit queues an event behind the records written so far. Its Due counts from now.
func (o *Output) Emit(index int, e *wire.Event) error {
	w := o.lock()
	defer o.unlock(w)
	if err := o.usable(w); err != nil {
		return err
	}
	var to fault.Endpoint
	s := queue.Segment{Kind: queue.Event}
	if index != All {
		ch, err := o.channel(index)
		if err != nil {
			return err
		}
		s.Target, to = ch, ch.to()
	}
	err := o.order.Check(e, to, index == All)
	if err == nil {
		s.Event, err = o.withChange(e)
	}
	if err != nil {
		return err
	}
	if s.Event.Overtakes {
		s.Event = new(*e)
		s.Event.Due += w.Now
	}
	full := o.route.emit(w, s)
	if full != nil {
		return o.block(w, full)
	}
	o.drawEvent(s.Event)
	o.order.Note(e, to, index == All)
	if n := s.Event.Producers; n != 0 {
		o.cfg.Producers = n
	}
	return nil
}

// SetProducers has a barrier that is yet to be emitted change the number of the exchange's producers.
func (o *Output) SetProducers(barrier int64, producers int) error {
	w := o.lock()
	defer o.unlock(w)
	switch err := o.usable(w); {
	case err != nil:
		return err
	case o.order.Reached(barrier):
		return fault.Errorf(fault.ErrInvalid, "barrier %d, or a later one, has been emitted", barrier)
	case o.changeDue() && barrier != o.changeAt:
		return fault.Errorf(fault.ErrInvalid, "the producers are yet to change at barrier %d", o.changeAt)
	}
	o.changeAt, o.changeTo = barrier, producers
	return nil
}

func (o *Output) changeDue() bool { return o.changeTo != 0 && !o.order.Reached(o.changeAt) }

// withChange returns the event as it is to be sent.
func (o *Output) withChange(e *wire.Event) (*wire.Event, error) {
	switch {
	case o.changeTo != 0 && e.Type == wire.EventBarrier && e.Value == o.changeAt:
		changing := *e
		changing.Producers, changing.Route = o.changeTo, wire.Fingerprint(o.declared)
		changing.Overtakes, changing.Due = false, 0
		return &changing, nil
	case o.changeDue() && e.Numbered() && e.Value >= o.changeAt:
		return nil, fault.Errorf(fault.ErrInvalid, "barrier %d changes the producers, and cannot be skipped or dropped", o.changeAt)
	}
	return e, nil
}

// hasEventRoom reports whether a backlog takes another event. Under RunAhead, the times in it give way to later
// ones.
func (o *Output) hasEventRoom(q *backlog) bool {
	if q.Events >= maxQueuedEvents && o.cfg.RunAhead > 0 && o.spill == nil {
		q.MergeTimes()
	}
	return q.Events < maxQueuedEvents
}

// remember notes an event that is passed on to the channels.
func (o *Output) remember(s *queue.Segment) {
	if s.Kind != queue.Event || s.Target != nil {
		return
	}
	switch e := s.Event; {
	case e.Type == wire.EventIdle:
		o.idle, o.idleAfter = e, o.written
	case e.Type == wire.EventTime && (o.time == nil || e.Value > o.time.Value):
		o.time, o.idle = e, nil
	case e.Type == wire.EventTime:
		o.idle = nil
	}
}

// catchUp tells the channels of a new trunk the producer's time, and whether it is idle.
func (t *trunk) catchUp(w *work.List) {
	o := t.out
	if o.time != nil {
		t.push(w, queue.Segment{Kind: queue.Event, Event: o.time})
	}
	if o.idle != nil && o.written == o.idleAfter {
		t.push(w, queue.Segment{Kind: queue.Event, Event: o.idle})
	}
}
