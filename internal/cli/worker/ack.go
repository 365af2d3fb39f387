package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
)

// maxFalseStarts is how many processes in a row may fail before reading a record.
// No record is to blame for those.
const maxFalseStarts = 3

var errTooFew = errors.New("it printed fewer lines than it was given records; --ack line needs exactly one for each")

// An acker is a worker whose process answers each record. Its own fields belong
// to the feeder, which is the goroutine of run.
type acker struct {
	*Worker
	window

	fresh          []entry
	arena, scratch []byte
	exhausted      map[int]bool // producers that have no more records for now
	ended          bool         // the input has
	warned         bool
	forced         bool // the input is being closed only to get at the answers
	quit           bool // the last process exited before its input was closed
	falseStart     error
	falseStarts    int

	headerSent bool // the reader's
}

func newAcker(w *Worker) *acker {
	a := &acker{Worker: w, scratch: make([]byte, 0, pipeSize), exhausted: map[int]bool{}}
	a.answered, a.prefetch.fixed = make(chan struct{}, 1), w.cfg.Prefetch
	return a
}

func (a *acker) run(ctx context.Context) error {
	for {
		crash, err := a.attempt(ctx, func(p *process) error { return a.feed(ctx, p) })
		quit := a.quit && crash == nil
		if err == nil && crash != nil {
			err = a.survive(ctx, crash)
		}
		if err == nil {
			err = a.awaitRecord(ctx)
		}
		switch {
		case err != nil:
			return err
		case len(a.queue) == 0:
			return a.falseStart
		case quit:
			return errTooFew
		}
		a.meter.Restarted()
	}
}

// A crash is a process that failed, in a job that can survive that.
type crash struct {
	status error
	// suspects is how many unanswered records it had been given, or 0 if it had
	// read none of them.
	suspects int
}

// attempt runs one process, which feed gives its records.
func (a *acker) attempt(ctx context.Context, feed func(*process) error) (*crash, error) {
	alive, stop := context.WithCancel(ctx)
	defer stop()
	a.given, a.headerDue, a.heardAt, a.forced = 0, len(a.cfg.Header) > 0, time.Now(), false
	p, err := a.start(alive, a.readAnswers)
	if err != nil {
		return nil, err
	}
	if a.quit = !p.write(a.cfg.Header); !a.quit {
		err = feed(p)
		a.quit = p.gone()
	}
	if err != nil {
		stop()
		<-p.done
	}
	closedAt := time.Now()
	unread := p.finish()
	if a.forced {
		a.prefetch.flushed(time.Since(closedAt))
		a.stalled.Store(false)
	}
	switch {
	case err != nil:
		return nil, err
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case p.fault != nil:
		return nil, p.fault
	case p.status == nil && a.given > 0:
		return nil, fmt.Errorf("%w, and %d had none when it exited", errTooFew, a.given)
	case p.status == nil:
		a.falseStart, a.falseStarts = nil, 0
		return nil, nil
	case !a.cfg.Restart:
		return nil, p.status
	}
	return a.examine(p, unread)
}

func (a *acker) examine(p *process, unread int) (*crash, error) {
	if p.written-unread <= len(a.cfg.Header) {
		a.falseStart = fmt.Errorf("%w, before it read a record", p.status)
		if a.falseStarts++; a.falseStarts >= maxFalseStarts {
			return nil, fmt.Errorf("%w, %d times in a row", a.falseStart, a.falseStarts)
		}
		return &crash{status: p.status}, nil
	}
	a.falseStart, a.falseStarts = nil, 0
	owed := 0
	for i := range a.given {
		owed += len(a.queue[i].Data)
	}
	if unread >= owed {
		return &crash{status: p.status}, nil
	}
	return &crash{p.status, a.given}, nil
}

// survive deals with a crash, and leaves the records for the next process.
//
// The oldest unanswered record is the likely cause, but not a sure one: a process
// that buffers takes earlier answers down with it. So a record is rejected only
// when it has crashed a process that had no other. Once the oldest is out of
// retries, the records go to short-lived processes in batches that start at one
// and double, until one is singled out or all are answered.
func (a *acker) survive(ctx context.Context, c *crash) error {
	if a.falseStart == nil {
		a.sink.Warn(fmt.Sprintf("%v, with %s unanswered", c.status, english.Plural(a.given, "record", "")))
	}
	owed := a.given // the first so many have been with a process
	for batch, searching := 1, false; ; searching = true {
		if c == nil {
			batch *= 2
		} else if batch = 1; c.suspects > 0 {
			oldest := &a.queue[0]
			if oldest.crashes++; c.suspects == 1 && oldest.crashes > a.cfg.Retries {
				if err := a.reject(c); err != nil {
					return err
				}
				return a.redeliver(owed - 1)
			}
			searching = searching || oldest.crashes >= a.cfg.Retries
		}
		if !searching || owed == 0 {
			return a.redeliver(owed)
		}
		batch = min(batch, owed)
		err := a.redeliver(batch)
		if err != nil {
			return err
		}
		before := len(a.queue)
		a.meter.Restarted()
		c, err = a.attempt(ctx, func(p *process) error {
			a.write(p, a.give(batch))
			return nil
		})
		if err != nil {
			return err
		}
		owed -= before - len(a.queue)
	}
}

func (a *acker) reject(c *crash) error {
	e := a.take(1)[0]
	a.meter.Owes(len(a.queue))
	times := "once"
	if e.crashes > 1 {
		times = fmt.Sprint(e.crashes, " times")
	}
	return a.sink.Reject(e.producer, e.Record, fmt.Sprintf("the record crashed a worker %s (%v)", times, c.status))
}

// redeliver counts the n oldest records as given again.
func (a *acker) redeliver(n int) error {
	counts := map[int]int{}
	for i := range n {
		counts[a.queue[i].producer]++
	}
	for producer, count := range counts {
		if err := a.sink.Redelivered(producer, count); err != nil {
			return err
		}
	}
	return nil
}

// awaitRecord waits until there is work for another process, or will be none.
func (a *acker) awaitRecord(ctx context.Context) error {
	for len(a.queue) == 0 && !a.ended {
		if _, err := a.fill(); err != nil || len(a.queue) > 0 || a.ended {
			return err
		}
		select {
		case <-a.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
