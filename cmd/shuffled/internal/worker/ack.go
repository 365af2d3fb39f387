package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/transport"
)

var errTooFew = errors.New("it printed fewer lines than it was given records; --ack line needs exactly one for each")

const headerAdvice = "the header needs a line in answer too, which a csv.DictReader does not print by itself"

// An acker is a worker whose process answers each record. Its own fields belong
// to the feeder, which is the goroutine of run.
type acker struct {
	*Worker
	window
	crashes

	fresh          []entry
	arena, scratch []byte
	delivered      uint64               // records from the input so far
	saidLast       map[int]bool         // producers that have; false once a record has followed, as one that was moved
	held           []transport.Endpoint // producers that are paused, since their records were given back
	ended          bool                 // the input has
	warnAfter      time.Duration
	timer          *time.Timer

	headerSent bool // the reader's
}

// An attempt is one process of an acker. It belongs to the feeder.
type attempt struct {
	*process
	quota int    // how many more records it may be given
	rest  []byte // of the header, or of a record that the pipe took only part of
	quit  bool   // it exited before its input was closed

	lookedAt time.Time
	behind   bool      // at the last look, it had not read its oldest record
	beganAt  time.Time // when it was first seen to have
	overdue  error     // why it was killed, if for taking too long
	charged  uint64    // the place in the input of the record that it was on then
}

func newAcker(w *Worker) *acker {
	a := &acker{Worker: w, scratch: make([]byte, 0, pipeSize), saidLast: map[int]bool{}, warnAfter: firstWarning, timer: time.NewTimer(0)}
	a.answered, a.prefetch = make(chan struct{}, 1), newPrefetch(w.cfg.Prefetch, w.cfg.Batch, w.cfg.Timeout)
	return a
}

// run runs one process after another, for as long as there are records.
func (a *acker) run(ctx context.Context) error {
	defer a.timer.Stop()
	for {
		t, unread, err := a.try(ctx)
		switch {
		case err != nil:
		case t.status == nil && a.given == 1 && len(a.cfg.Header) > 0:
			err = fmt.Errorf("%w, and one was missing when it exited: %s", errTooFew, headerAdvice)
		case t.status == nil && a.given > 0:
			err = fmt.Errorf("%w, and %d had none when it exited", errTooFew, a.given)
		case t.status == nil:
			a.unexplained, a.falseStarts = nil, 0
		default:
			err = a.survive(t, unread)
		}
		if err == nil {
			err = a.awaitRecord(ctx)
		}
		switch {
		case err != nil:
			return err
		case len(a.queue) == 0:
			return a.unexplained
		case t.quit && t.status == nil:
			return errTooFew
		}
		a.meter.Restarted()
	}
}

// try runs one process to its end, and returns how many bytes of the header and of
// the records that it was given did not reach it.
func (a *acker) try(ctx context.Context) (t *attempt, unread int, err error) {
	alive, stop := context.WithCancel(ctx)
	defer stop()
	t = &attempt{quota: a.quota(), rest: a.cfg.Header, behind: true}
	a.given, a.headerDue, a.productive, a.open, a.heardAt = 0, len(a.cfg.Header) > 0, false, true, time.Now()
	t.process, err = a.start(alive, a.readAnswers)
	if err != nil {
		return nil, 0, err
	}
	err = a.feed(ctx, t)
	if err == nil {
		t.quit = t.gone()
		err = a.awaitEnd(t)
	}
	if err != nil {
		stop()
		<-t.done
	}
	unread = t.finish() + len(t.rest)
	switch {
	case err != nil:
		return nil, 0, err
	case ctx.Err() != nil:
		return nil, 0, context.Cause(ctx)
	case t.overdue != nil:
		t.status = t.overdue
	}
	return t, unread, t.fault
}

// awaitEnd closes a process's input, and watches it until it has ended.
func (a *acker) awaitEnd(t *attempt) error {
	a.mu.Lock()
	if a.awaitsBatch() {
		a.heardAt = time.Now()
	}
	a.open = false
	a.meter.Owes(a.owed())
	a.mu.Unlock()
	t.stdin.Close()
	a.meter.Wait()
	defer a.meter.Resume()
	for closedAt := time.Now(); ; {
		select {
		case <-t.done:
			if t.status == nil {
				a.prefetch.flushed(time.Since(closedAt))
			}
			a.stalled.Store(false)
			return nil
		case <-a.after(a.tick()):
			if _, err := a.watch(t, noRoom); err != nil {
				return err
			}
		}
	}
}

// awaitRecord waits until there is work for another process, or will be none.
func (a *acker) awaitRecord(ctx context.Context) error {
	for len(a.queue) == 0 {
		if _, err := a.fill(); err != nil || len(a.queue) > 0 || a.over() {
			return err
		}
		select {
		case <-a.ready:
		case <-a.after(a.untilRetry()):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// over reports whether no more records will join the queue.
func (a *acker) over() bool { return a.ended && len(a.delayed) == 0 }

func (a *acker) after(d time.Duration) <-chan time.Time {
	a.timer.Reset(d)
	return a.timer.C
}
