// Package wait holds the few ways of waiting that the parts of the command share.
package wait

import (
	"context"
	"errors"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// memoryWait is how long an open waits for busy subtasks to give back what they
// have borrowed from the pool.
const memoryWait = 5 * time.Second

// ForMemory calls open until the pool has room for what it opens, for a few seconds.
func ForMemory[T any](ctx context.Context, open func() (T, error)) (T, error) {
	for deadline := time.Now().Add(memoryWait); ; {
		v, err := open()
		if !errors.Is(err, transport.ErrMemory) || time.Now().After(deadline) || !Sleep(ctx, 20*time.Millisecond) {
			return v, err
		}
	}
}

// Sleep reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Go calls f on a goroutine of its own, and returns a channel that is closed when f has returned.
func Go(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

// Signal wakes the one goroutine that waits on c, which has a buffer.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
