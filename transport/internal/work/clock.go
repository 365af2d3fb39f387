package work

import (
	"container/heap"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Soon is how long anything waits for company before it goes alone. The Go
	// runtime's timers are no finer on an idle process.
	Soon = time.Millisecond
	// ChorePeriod is how often deadlines are looked at.
	ChorePeriod = 100 * time.Millisecond
	// tickGap is the least time between ticks. Each wakes a thread, so alarms that are close share one.
	tickGap = Soon / 2
)

// A Host gives a node time and goroutines. Its methods must not wait, or call the
// node.
type Host interface {
	// Now returns a positive time that never falls.
	Now() time.Duration
	// SetTimer asks for a call of [Clock.Tick] at that time, in place of any asked
	// for before.
	SetTimer(at time.Duration)
	// Go calls f on another goroutine.
	Go(f func())
}

// A Clock serves a node's alarms from the host's one timer.
type Clock struct {
	host Host

	mu       sync.Mutex
	pending  alarms
	timerAt  time.Duration // zero if the timer is not set
	tickedAt time.Duration
}

// NewClock returns a clock without alarms.
func NewClock(host Host) *Clock { return &Clock{host: host} }

// Now returns the host's time.
func (c *Clock) Now() time.Duration { return c.host.Now() }

// An Alarm runs its task once for all the times that it was set to, at the earliest.
type Alarm struct {
	Task Task
	at   atomic.Int64 // zero if it is not set

	// The clock's, which follows at when a list that has changed it is drained.
	due   time.Duration
	place int // in Clock.pending, plus one
}

// Set makes sure that the alarm rings by the given time. It takes no lock.
func (a *Alarm) Set(w *List, at time.Duration) {
	for {
		old := a.at.Load()
		if old != 0 && old <= int64(at) {
			return
		}
		if a.at.CompareAndSwap(old, int64(at)) {
			w.alarms = append(w.alarms, a)
			return
		}
	}
}

// Stop unsets the alarm, unless it is already ringing.
func (a *Alarm) Stop() { a.at.Store(0) }

// Drop is Stop for an alarm whose owner is over. The clock would otherwise keep that in memory until
// the time that was set.
func (a *Alarm) Drop(w *List) {
	a.Stop()
	w.alarms = append(w.alarms, a)
}

// alarms is a heap.
type alarms []*Alarm

func (s alarms) Len() int           { return len(s) }
func (s alarms) Less(i, j int) bool { return s[i].due < s[j].due }

func (s alarms) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i+1, j+1
}

func (s *alarms) Push(a any) {
	*s = append(*s, a.(*Alarm))
	a.(*Alarm).place = len(*s)
}

func (s *alarms) Pop() any {
	last := len(*s) - 1
	a := (*s)[last]
	(*s)[last], *s, a.place = nil, (*s)[:last], 0
	return a
}

// follow puts alarms that have changed in their places.
func (c *Clock) follow(changed []*Alarm) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range changed {
		if a.place != 0 {
			heap.Remove(&c.pending, a.place-1)
		}
		a.due = time.Duration(a.at.Load())
		if a.due != 0 {
			heap.Push(&c.pending, a)
		}
	}
	c.arm()
}

func (c *Clock) arm() {
	if len(c.pending) == 0 {
		return
	}
	if at := max(c.pending[0].due, c.tickedAt+tickGap); c.timerAt == 0 || at < c.timerAt {
		c.timerAt = at
		c.host.SetTimer(at)
	}
}

// Tick runs the alarms that are due.
func (c *Clock) Tick() {
	w := c.Begin()
	defer w.Finish()
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) > 0 && c.pending[0].due <= w.Now {
		a := heap.Pop(&c.pending).(*Alarm)
		if a.at.CompareAndSwap(int64(a.due), 0) { // or else it has changed since
			w.Do(a.Task)
		}
	}
	c.timerAt, c.tickedAt = 0, w.Now
	c.arm()
}
