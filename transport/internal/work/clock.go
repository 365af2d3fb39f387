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
	pending  settings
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
}

// Set makes sure that the alarm rings by the given time. It takes no lock.
func (a *Alarm) Set(w *List, at time.Duration) {
	for {
		old := a.at.Load()
		if old != 0 && old <= int64(at) {
			return
		}
		if a.at.CompareAndSwap(old, int64(at)) {
			w.alarms = append(w.alarms, setting{a, at})
			return
		}
	}
}

// Stop unsets the alarm, unless it is already ringing.
func (a *Alarm) Stop() { a.at.Store(0) }

// A setting is stale once its alarm has been set to another time.
type setting struct {
	alarm *Alarm
	at    time.Duration
}

// settings is a heap that is changed in place, since heap.Push would allocate.
type settings []setting

func (s settings) Len() int           { return len(s) }
func (s settings) Less(i, j int) bool { return s[i].at < s[j].at }
func (s settings) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *settings) Push(any)          {}
func (s *settings) Pop() any {
	last := len(*s) - 1
	(*s)[last], *s = setting{}, (*s)[:last]
	return nil
}

func (c *Clock) set(all []setting) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range all {
		c.pending = append(c.pending, s)
		heap.Push(&c.pending, nil)
	}
	c.arm()
}

func (c *Clock) arm() {
	if len(c.pending) == 0 {
		return
	}
	if at := max(c.pending[0].at, c.tickedAt+tickGap); c.timerAt == 0 || at < c.timerAt {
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
	for len(c.pending) > 0 && c.pending[0].at <= w.Now {
		s := c.pending[0]
		heap.Pop(&c.pending)
		if s.alarm.at.CompareAndSwap(int64(s.at), 0) {
			w.Do(s.alarm.Task)
		}
	}
	c.timerAt, c.tickedAt = 0, w.Now
	c.arm()
}
