//go:build !linux

package measure

import "time"

// An Alarm sleeps. Outside Linux it is as precise as the Go runtime's timers.
type Alarm struct{}

// NewAlarm returns an alarm, which must be closed.
func NewAlarm() (*Alarm, error) { return &Alarm{}, nil }

// Sleep waits for d.
func (*Alarm) Sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

// Close frees the alarm.
func (*Alarm) Close() error { return nil }
