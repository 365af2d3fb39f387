package recv

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// overtaking is the part of an Input that delivers a barrier ahead of what is unread. A census of the
// channels decides that, and the rest says when one is worth taking.
type overtaking struct {
	expected bool // a barrier that may overtake has come, ever
	arrived  int  // channels that are being read, and have a barrier or their end here
	changed  bool // since the last census
	alerted  bool // Config.Floor is raised
	patience work.Alarm
	// united is nil unless the consumer reads other inputs too. It is the consumer then who decides, by
	// a census of them all, and this is set when that is worth taking.
	united *atomic.Bool
}

func (in *Input) censusDue() bool { return in.changed && in.mayOvertake() }

func (in *Input) mayOvertake() bool {
	return in.expected && in.arrived == in.open && in.missing == 0 && !in.gated && !in.over()
}

// alert gets the consumer's attention, even in the middle of a delivery, for as long as a census is due.
func (in *Input) alert(w *work.List) {
	due := in.censusDue()
	if due == in.alerted {
		return
	}
	in.alerted = due
	if !due {
		in.cfg.Floor.Store(0)
		return
	}
	in.cfg.Floor.Store(math.MaxInt64)
	if in.united != nil {
		in.united.Store(true)
	}
	w.Signal(in.cfg.Ready)
}

// losePatience rings when a barrier that has arrived is due.
func (in *Input) losePatience(w *work.List) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.changed = true
	in.settle(w)
}

// PutBack takes the unread records of the current delivery back, and reports whether it has.
func (in *Input) PutBack(rest Unread) bool {
	w := in.lock()
	defer in.unlock(w)
	return in.putBack(w, rest)
}

// Over reports whether the input has failed or ended.
func (in *Input) Over() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.over()
}

// Failure returns why the input has failed, or nil.
func (in *Input) Failure() *fault.Failure {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.err
}

// Until returns how long it is to a time on the node's clock, or zero.
func (in *Input) Until(t time.Duration) time.Duration { return max(t-in.env.Clock.Now(), 0) }

// Overtake is Take for a barrier that overtakes, and reports whether there is one.
func (in *Input) Overtake(d *Delivery) bool {
	w := in.lock()
	defer in.unlock(w)
	in.release(w, w.Now-in.current.since)
	*d = Delivery{}
	for in.censusDue() { // again if it has only got rid of a barrier that was dropped
		if in.overtakeIfDue(w, d) {
			return true
		}
	}
	return false
}

func (in *Input) overtakeIfDue(w *work.List, d *Delivery) bool {
	d.Event = in.barriers.Dropped() // which has a lower number
	if d.Event != nil {
		return true
	}
	in.changed = false
	census := in.census()
	at, overtakes := census.Due()
	switch {
	case in.united != nil && (!overtakes || !in.barriers.Over(census.Number())): // only a dropped one is its own affair
		in.united.Store(true)
		return false
	case overtakes && at > w.Now:
		in.patience.Set(w, at)
		return false
	}
	return overtakes && in.overtake(w, d)
}

// census enters each channel by what has come on it.
func (in *Input) census() align.Arrival {
	a := in.barriers.Arrival(in.open + in.missing)
	in.ahead(func(it *item) {
		if it.isBarrier() {
			a.Barrier(it.event)
		}
	})
	for ch := range in.channels {
		switch {
		case !ch.inStream():
		case ch.arrival == broken || ch.arrival == complete && ch.barriers == 0:
			a.End()
		case ch.declined:
			a.Bar()
		}
	}
	in.overlent = !in.afford(0)
	if in.overlent {
		a.Bar()
	}
	return a
}

func (it *item) isBarrier() bool { return it.kind == anEvent && it.event.Type == wire.EventBarrier }

// ahead visits what is unread up to each channel's next barrier, that included, in the order in which
// it would be read. The visitor may put an event on loan, or take it out by making it void.
func (in *Input) ahead(visit func(*item)) {
	each := func(it *item) {
		switch ch := it.ch; {
		case ch == nil:
		case ch.listed&inPast != 0 || ch.stops&(aligned|early) != 0 || ch.arrival == broken:
			return
		case it.isBarrier():
			ch.listed |= inPast
		}
		visit(it)
	}
	for ch := range in.channels {
		for i := 0; ch.siding != nil && i < ch.siding.queue.Len(); i++ {
			each(ch.siding.queue.At(i))
		}
	}
	next := 0
	queueUpTo := func(place uint64) {
		for ; next < in.queue.Len() && in.popped+uint64(next) < place; next++ {
			each(in.queue.At(next))
		}
	}
	for range in.markers.Len() {
		m := in.markers.Pop()
		queueUpTo(m.after)
		it := m.item()
		each(&it)
		if it.lent {
			m.count = it.cost.Bytes
		}
		if it.kind != void {
			in.markers.Push(m)
		}
	}
	queueUpTo(math.MaxUint64)
	for ch := range in.channels {
		ch.listed &^= inPast
	}
}

// overtake lists what lies before the barrier, and passes that as if every channel had been read up to
// it. The consumer has no delivery.
func (in *Input) overtake(w *work.List, d *Delivery) bool {
	list := in.listOvertaken(w)
	if list == nil {
		return false
	}
	var barriers []item
	in.ahead(func(it *item) {
		if it.isBarrier() {
			barriers = append(barriers, *it)
			it.kind = void
		} else if it.kind == anEvent && !it.lent {
			it.ch.lendEvent(w, it)
		}
	})
	for i := 0; i < len(barriers) && !in.over(); i++ {
		ch := barriers[i].ch
		ch.dropVoid()
		in.takeBarrier(w, ch, barriers[i].event)
	}
	if in.over() {
		return false
	}
	b := in.barriers.Aligned(in.barriers.Stopped())
	if b == nil {
		return false
	}
	in.passBarrier(w, b)
	d.Event, d.Overtaken = b, list
	return true
}

func (ch *channel) dropVoid() {
	if ch.siding == nil {
		return
	}
	q := &ch.siding.queue
	for range q.Len() {
		it := q.Pop()
		if it.kind != void {
			q.Push(it)
		}
	}
}
