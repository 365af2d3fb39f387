package job

import (
	"context"
	"errors"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// memoryWait is how long an open waits for busy subtasks to give back what they
// have borrowed from the pool.
const memoryWait = 5 * time.Second

func whenMemoryAllows[T any](ctx context.Context, open func() (T, error)) (T, error) {
	for deadline := time.Now().Add(memoryWait); ; {
		v, err := open()
		if !errors.Is(err, transport.ErrMemory) || time.Now().After(deadline) || !sleep(ctx, 20*time.Millisecond) {
			return v, err
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal wakes the one goroutine that waits on c, which has a buffer.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
