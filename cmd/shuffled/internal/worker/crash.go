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
// The oldest unanswered record is charged with a crash. It is the likely cause, but not a
// sure one: a process that batches or buffers takes earlier answers down with it. So all
// that the process had read are suspects, and a record is rejected only when it has crashed
// a process that had read no other. If the suspects crash a second process, they are
// searched by halves, each in a process of its own. So one record among n causes at most
// Retries + 2 + log₂ n crashes.
type crashes struct {
	searching   bool
	delayed     []retry // soonest first
	falseStarts int
	// unexplained is a failure for which no record was charged. It fails the job
	// unless another process follows.
	unexplained error
}

// A retry is a record that waits out its delay, outside the queue.
type retry struct {
	entry
	due time.Time
}

func (c *crashes) untilRetry() time.Duration {
	if len(c.delayed) == 0 {
		return forever
	}
	return time.Until(c.delayed[0].due)
}

// quota returns how many records the next process may have in its life.
func (a *acker) quota() int {
	if a.searching && a.suspects > 0 {
		return (a.suspects + 1) / 2
	}
	return math.MaxInt
}

// survive deals with a process that has failed, and leaves its records for the next.
func (a *acker) survive(t *attempt, unread int) error {
	if !a.cfg.Restart {
		return t.status
	}
	begun := a.begun(unread)
	a.prefetch.crashed()
	if begun == 0 && !a.productive {
		a.unexplained = fmt.Errorf("%w, before it read a record", t.status)
		a.falseStarts++
		if a.falseStarts >= maxFalseStarts {
			return fmt.Errorf("%w, %d times in a row", a.unexplained, a.falseStarts)
		}
		return a.redeliver()
	}
	a.unexplained, a.falseStarts = nil, 0
	if a.given == 0 && t.overdue == nil {
		a.unexplained = fmt.Errorf("%w, after its last answer", t.status)
		if !t.quit {
			return a.unexplained // it could not finish, and no other process can do that for it
		}
	}
	if !a.searching || a.suspects == 0 {
		a.sink.Warn(fmt.Sprintf("%v, with %s unanswered", t.status, english.Plural(a.given, "record", "")))
	}
	// An answer may have slipped out just as its time was up.
	if begun == 0 || t.overdue != nil && t.charged != a.queue[0].at {
		return a.redeliver()
	}
	if a.charge(begun) {
		return a.reject(t.status)
	}
	err := a.redeliver()
	if a.cfg.RetryDelay > 0 {
		a.delayOldest()
	}
	return err
}

// charge notes a crash of a process that had read so many of its unanswered records, and
// reports whether the oldest is to be rejected.
func (a *acker) charge(begun int) (guilty bool) {
	oldest := &a.queue[0]
	oldest.crashes++
	oldest.alone = int(oldest.crashes) >= min(a.cfg.Retries, 2)
	a.searching, a.suspects = a.suspects > 0 || oldest.alone, begun
	return begun == 1 && int(oldest.crashes) > a.cfg.Retries
}

func (a *acker) reject(status error) error {
	oldest := a.take(1)
	a.meter.Add(1)
	a.meter.Owes(a.owed())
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
	r.Data = slices.Clone(r.Data) // or it would keep its whole arena
	r.due = time.Now().Add(retryDelay(a.cfg.RetryDelay, int(r.crashes)))
	i, _ := slices.BinarySearchFunc(a.delayed, r.due, func(r retry, due time.Time) int { return r.due.Compare(due) })
	a.delayed, a.size = slices.Insert(a.delayed, i, r), a.size+r.cost()
	a.meter.Owes(a.owed())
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
