package send

import (
	"slices"

	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An overdraft lets a producer go on where it would have had to wait. An output is available while
// its overdraft is whole, so it is by overdrawing that it finds out that it is not. That costs the
// writes before it nothing. The producer's goroutine owns it.
type overdraft struct {
	left     int        // bytes; there are none until the producer has asked
	backlogs []*backlog // that it has overfilled
	memory   int        // the size of a page that it had no memory for
	lane     *lane      // that it last wrote to
}

// Available reports whether what has been overdrawn has been made good, and if so renews the overdraft.
func (o *Output) Available() bool {
	w := o.lock()
	defer o.unlock(w)
	d := &o.overdraft
	if d.lane != nil && o.collect(w, d.lane, true) {
		o.pause(w)
	}
	if o.err == nil && o.phase == writing && !o.madeGood(w) {
		return false
	}
	clear(d.backlogs)
	*d = overdraft{left: overdraftBytes, backlogs: d.backlogs[:0]}
	o.stall.set(notBlocked, w.Now)
	o.stalledOn, o.awaitsLarge, o.cfg.Table.Available = nil, false, true
	return true
}

// madeGood sees to it that the producer is woken if it reports false.
func (o *Output) madeGood(w *work.List) bool {
	d := &o.overdraft
	if i := slices.IndexFunc(d.backlogs, o.overfull); i >= 0 {
		o.park()
		_ = o.block(w, d.backlogs[i]) // there is no call to repeat
		return false
	}
	if d.memory == 0 {
		return true
	}
	o.arena.Await()
	o.sealAll(w)
	if o.hasMemory(d.memory) {
		return true
	}
	o.awaitMemory(w, d.memory)
	return false
}

func (o *Output) overfull(q *backlog) bool {
	if o.spill != nil && q == &o.spill.memory {
		return o.crammed()
	}
	return !o.hasEventRoom(q) || q.full(o.budget(q))
}

func (o *Output) hasMemory(size int) bool {
	if size > o.env.BufferSize {
		return o.arena.Overdrawn() <= o.cfg.RunAhead
	}
	page := o.arena.Get(size)
	page.Release()
	return page != nil
}

// overfill reports whether the producer may add to a backlog that is full.
func (o *Output) overfill(q *backlog) bool {
	d := &o.overdraft
	if d.left <= 0 {
		return false
	}
	if !slices.Contains(d.backlogs, q) {
		d.backlogs = append(d.backlogs, q)
	}
	o.cfg.Table.Available = false
	return true
}

// overspend returns a page from beyond the output's memory, or nil if the overdraft is spent.
func (o *Output) overspend(size int, given []byte, back func()) *memory.Page {
	d := &o.overdraft
	if d.left <= 0 {
		return nil
	}
	d.memory, o.cfg.Table.Available = max(d.memory, size, 1), false
	switch {
	case back != nil:
		return o.arena.Given(given, true, back)
	case size > o.env.BufferSize:
		return o.arena.Large(size, true)
	}
	return o.arena.Must(max(size, 1))
}

// drawRecord counts a record that has been admitted to a lane.
func (o *Output) drawRecord(l *lane, size int) {
	if !o.cfg.Table.Available {
		o.overdraft.left -= min(framing.HeadSize+size, o.overdraft.left)
		o.overdraft.lane = l
	}
}

// drawEvent counts an event that has been queued.
func (o *Output) drawEvent(e *wire.Event) {
	if !o.cfg.Table.Available && !e.Overtakes {
		o.overdraft.left -= min(wire.EventWindow, o.overdraft.left)
	}
}

// admitsEvent reports whether an event may join a backlog that has its fill of them.
func (o *Output) admitsEvent(q *backlog, e *wire.Event) bool {
	if e.Overtakes {
		return q.Events < maxPressedEvents
	}
	return o.overfill(q)
}
