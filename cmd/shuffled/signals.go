package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
)

// lastWords is how long an interrupted job waits for standard error to take its summary.
const lastWords = 2 * time.Second

var errInterrupted = errors.New("interrupted")

// interruptible returns a context that ends, with errInterrupted, at a signal to stop.
func interruptible(parent context.Context) (context.Context, context.CancelFunc) {
	stop := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		stop = append(stop, syscall.SIGHUP)
	}
	signalled, release := signal.NotifyContext(parent, stop...)
	ctx, cancel := context.WithCancelCause(parent)
	context.AfterFunc(signalled, func() { cancel(errInterrupted) })
	return ctx, release
}

// twoSignals returns contexts that end at the second and at the first signal to stop.
func twoSignals(parent context.Context) (second, first context.Context, release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// A node outlives whatever reads its log.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	second, endSecond := context.WithCancelCause(parent)
	first, endFirst := context.WithCancelCause(parent)
	go func() {
		for _, end := range []context.CancelCauseFunc{endFirst, endSecond} {
			select {
			case <-signals:
			case <-second.Done():
			}
			end(errInterrupted)
		}
	}()
	return second, first, func() {
		signal.Stop(signals)
		endSecond(nil)
	}
}

// unlessStuck waits for write, but only briefly once ctx has ended. Signals are
// being caught, so a standard error that nobody reads would leave only SIGKILL.
func unlessStuck(ctx context.Context, write func()) {
	written := wait.Go(write)
	select {
	case <-written:
		return
	case <-ctx.Done():
	}
	select {
	case <-written:
	case <-time.After(lastWords):
	}
}
