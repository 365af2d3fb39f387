package measure

import (
	"slices"
	"sync"
	"time"
)

// Grain is the least time between two of an Alarm's rounds of waking.
const Grain = 100 * time.Microsecond

// An Alarm wakes goroutines to within a Grain. Latency is counted from when a
// record was due, so a producer woken by time.Sleep would add up to a millisecond
// of its own. One alarm serves a process: with a timer for each of hundreds of
// producers, waking them would cost more than their records do.
type Alarm struct {
	clock Clock
	timer *timer

	mu       sync.Mutex
	sleepers []sleeper // the soonest first
}

type sleeper struct {
	until time.Duration
	wake  chan<- struct{}
}

// NewAlarm returns an alarm, which must be closed when nobody sleeps on it.
func NewAlarm(clock Clock) (*Alarm, error) {
	t, err := newTimer()
	if err != nil {
		return nil, err
	}
	a := &Alarm{clock: clock, timer: t}
	go func() {
		for t.wait() {
			a.ring()
		}
	}()
	return a, nil
}

// Sleeper returns a function with which one goroutine waits until the clock reads t.
func (a *Alarm) Sleeper() func(t time.Duration) {
	wake := make(chan struct{}, 1)
	return func(t time.Duration) {
		left := t - a.clock.Now()
		if left <= 0 {
			return
		}
		a.mu.Lock()
		i := len(a.sleepers) // producers take turns, so the latest to sleep mostly wakes last
		for i > 0 && a.sleepers[i-1].until > t {
			i--
		}
		if a.sleepers = slices.Insert(a.sleepers, i, sleeper{t, wake}); i == 0 {
			a.timer.set(left)
		}
		a.mu.Unlock()
		<-wake
	}
}

func (a *Alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, due := a.clock.Now(), 0
	for ; due < len(a.sleepers) && a.sleepers[due].until <= now; due++ {
		a.sleepers[due].wake <- struct{}{}
	}
	if a.sleepers = slices.Delete(a.sleepers, 0, due); len(a.sleepers) > 0 {
		a.timer.set(max(a.sleepers[0].until-now, Grain))
	}
}

// Close frees the alarm.
func (a *Alarm) Close() { a.timer.close() }
