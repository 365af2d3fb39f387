// Package measure has the instruments of a load test: a clock that processes
// share, pacing, numbered records and their verification, latency histograms,
// and readings of a process's memory and CPU. It knows no transport.
package measure

import (
	"context"
	"time"
)

// A Clock tells the time since a run's start, which is given in nanoseconds
// since 1970. The clocks of all processes on one host agree.
type Clock struct{ start time.Time }

// NewClock returns a clock that reads zero at the given time. It is monotonic
// from now on.
func NewClock(startUnixNano int64) Clock {
	now := time.Now()
	return Clock{now.Add(time.Duration(startUnixNano - now.UnixNano()))}
}

// Now is negative before the start.
func (c Clock) Now() time.Duration { return time.Since(c.start) }

// SleepUntil waits until the clock reads t, or ctx ends. It may overshoot by
// the millisecond to which the Go runtime rounds an idle process's timers.
func (c Clock) SleepUntil(ctx context.Context, t time.Duration) error {
	if d := t - c.Now(); d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
