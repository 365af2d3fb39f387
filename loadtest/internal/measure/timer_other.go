//go:build !linux

package measure

import "time"

// Outside Linux a timer is as precise as the Go runtime's.
type timer struct {
	*time.Timer
	closed chan struct{}
}

func newTimer() (*timer, error) { return &timer{time.NewTimer(0), make(chan struct{})}, nil }

func (t *timer) set(d time.Duration) { t.Reset(d) }

// wait returns false once the timer is closed.
func (t *timer) wait() bool {
	select {
	case <-t.C:
		return true
	case <-t.closed:
		return false
	}
}

func (t *timer) close() { close(t.closed) }
