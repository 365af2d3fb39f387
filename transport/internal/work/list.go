// Package work lets the parts of the core affect each other without calling each
// other under a lock. A part that is handed a [List] changes its own state, and adds
// what should follow. Whoever began the list runs that once it holds no lock.
//
// The package also owns the node's time: one [Clock] serves every [Alarm]. It knows
// nothing of what the tasks do.
package work

import (
	"sync"
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
)

// A Task is something to be done with no lock held.
type Task interface{ Run(*List) }

// Func is a function as a [Task].
type Func func(*List)

// Run calls f.
func (f Func) Run(w *List) { f(w) }

// A List is what one goroutine has yet to do, and the time at which it does it.
type List struct {
	Now time.Duration

	clock   *Clock
	signals []chan<- struct{}
	alarms  []*Alarm
	tasks   fifo.Queue[Task]
	last    fifo.Queue[Task]
}

var lists = sync.Pool{New: func() any { return new(List) }}

// Begin returns an empty list. The caller must Finish it.
func (c *Clock) Begin() *List {
	w := lists.Get().(*List)
	w.clock, w.Now = c, c.host.Now()
	return w
}

// Do adds a task.
func (w *List) Do(t Task) { w.tasks.Push(t) }

// DoLast adds a task that waits for all others, so that it can serve several of
// them. It is for system calls.
func (w *List) DoLast(t Task) { w.last.Push(t) }

// Go runs a task on a goroutine of its own.
func (w *List) Go(t Task) {
	c := w.clock
	c.host.Go(func() {
		w := c.Begin()
		t.Run(w)
		w.Finish()
	})
}

// Signal wakes whoever waits on a subtask's ready channel.
func (w *List) Signal(ready chan<- struct{}) { w.signals = append(w.signals, ready) }

// Refresh reads the clock again.
func (w *List) Refresh() { w.Now = w.clock.host.Now() }

// Overdue reports whether what began at since has run out of time. A limit of zero
// or less never runs out.
func (w *List) Overdue(since, limit time.Duration) bool { return limit > 0 && w.Now-since >= limit }

// Drain does all that is on the list, and all that this adds to it.
func (w *List) Drain() {
	for {
		if len(w.signals) > 0 {
			for _, ready := range w.signals {
				Signal(ready)
			}
			clear(w.signals)
			w.signals = w.signals[:0]
		}
		if len(w.alarms) > 0 {
			w.clock.follow(w.alarms)
			clear(w.alarms)
			w.alarms = w.alarms[:0]
		}
		switch {
		case w.tasks.Len() > 0:
			w.tasks.Pop().Run(w)
		case w.last.Len() > 0:
			w.last.Pop().Run(w)
		default:
			return
		}
	}
}

// Finish drains the list and gives it up.
func (w *List) Finish() {
	w.Drain()
	w.clock = nil
	lists.Put(w)
}

// Signal sends on a ready channel unless a signal is already there.
func Signal(ready chan<- struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
