package worker

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
)

// maxFalseStarts is how many processes in a row may fail before reading a record.
// No record is to blame for those.
const maxFalseStarts = 3

const forever time.Duration = math.MaxInt64

// crashes is what an acker remembers of the processes that have failed.
//
// The oldest unanswered record is the likely cause of a crash, but not a sure one:
// a process that buffers takes earlier answers down with it. So a record is rejected
// only when it has crashed a process that had read no other, and it has its last try
// alone. When crashes go on, the records that were with the process are suspects. They
// go to short-lived processes in batches that start at one and double, until one is
// singled out or all are answered.
type crashes struct {
	crashed     bool // the last process did
	batch       int
	delayed     []retry // soonest first
	falseStart  error
	falseStarts int
}

// A retry is a record that waits out its delay, outside the queue.
type retry struct {
	entry
	due time.Time
}

func (c *crashes) succeeded() {
	c.crashed, c.batch, c.falseStart, c.falseStarts = false, min(2*c.batch, maxPrefetch), nil, 0
}

func (c *crashes) untilRetry() time.Duration {
	if len(c.delayed) == 0 {
		return forever
	}
	return time.Until(c.delayed[0].due)
}

func (a *acker) onLastTry(e *entry) bool { return e.crashes > 0 && int(e.crashes) >= a.cfg.Retries }

// survive deals with a process that has failed, and leaves its records for the next.
func (a *acker) survive(t *attempt, unread int) error {
	if !a.cfg.Restart {
		return t.status
	}
	again, begun := a.crashed && !a.productive, a.begun(unread)
	a.crashed, a.batch = true, 1
	a.prefetch.crashed()
	if begun == 0 && !a.productive {
		a.falseStart = fmt.Errorf("%w, before it read a record", t.status)
		if a.falseStarts++; a.falseStarts >= maxFalseStarts {
			return fmt.Errorf("%w, %d times in a row", a.falseStart, a.falseStarts)
		}
		return a.redeliver()
	}
	a.falseStart, a.falseStarts = nil, 0
	if a.given == 0 || !a.queue[0].suspect {
		a.sink.Warn(fmt.Sprintf("%v, with %s unanswered", t.status, english.Plural(a.given, "record", "")))
	}
	// An answer may have slipped out just as its time was up.
	if begun == 0 || t.overdue != nil && t.charged != a.queue[0].at {
		return a.redeliver()
	}
	oldest := &a.queue[0]
	if oldest.crashes++; begun == 1 && int(oldest.crashes) > a.cfg.Retries {
		return a.reject(t.status)
	}
	if again || a.onLastTry(oldest) {
		for i := range a.given {
			a.queue[i].suspect = true
		}
	}
	err := a.redeliver()
	if a.cfg.RetryDelay > 0 {
		a.delayOldest()
	}
	return err
}

func (a *acker) reject(status error) error {
	oldest := a.take(1)
	a.meter.Owes(len(a.queue))
	for i := range a.queue {
		a.queue[i].suspect = false
	}
	times := "once"
	if n := oldest[0].crashes; n > 1 {
		times = fmt.Sprint(n, " times")
	}
	if err := a.sink.Reject(firstSpan(oldest), oldest[0].Record, fmt.Sprintf("the record crashed a worker %s (%v)", times, status)); err != nil {
		return err
	}
	return a.redeliver()
}

// delayOldest takes the oldest record out of the queue until its retry is due. It
// still counts toward MaxUnanswered.
func (a *acker) delayOldest() {
	r := retry{entry: a.take(1)[0]}
	r.Data, r.suspect = slices.Clone(r.Data), false // or it would keep its whole arena
	r.due = time.Now().Add(retryDelay(a.cfg.RetryDelay, int(r.crashes)))
	i, _ := slices.BinarySearchFunc(a.delayed, r.due, func(r retry, due time.Time) int { return r.due.Compare(due) })
	a.delayed, a.size = slices.Insert(a.delayed, i, r), a.size+r.cost()
	a.meter.Owes(len(a.queue))
}

// retryDelay returns the wait after so many crashes.
func retryDelay(first time.Duration, crashes int) time.Duration {
	if doublings := crashes - 1; first <= forever/2>>doublings {
		return first << doublings
	}
	return forever / 2
}

// redeliver counts the records that the last process had as given again.
func (a *acker) redeliver() error {
	counts := map[int]int{}
	for i := range a.given {
		counts[a.queue[i].producer]++
	}
	for producer, count := range counts {
		if err := a.sink.Redelivered(producer, count); err != nil {
			return err
		}
	}
	return nil
}
