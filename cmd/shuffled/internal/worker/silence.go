package worker

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize/english"
)

const (
	// maxTick is the longest time between two looks at a silent process.
	maxTick = 250 * time.Millisecond
	// lull is the silence after which a worker lets others have its records, and after
	// which it expects none of theirs.
	lull = time.Second
	// firstWarning is the least silence that the user is told of. Each further
	// warning takes one four times as long.
	firstWarning = 5 * time.Second
	// A process has startTimeouts times the timeout to read its first record, and at
	// least minStart.
	startTimeouts = 10
	minStart      = 10 * time.Second
)

const flushAdvice = "make it flush each line, as with sed -u, python -u or stdbuf -oL"

func (a *acker) tick() time.Duration {
	if a.cfg.Timeout > 0 {
		return min(maxTick, max(a.cfg.Timeout/16, time.Millisecond))
	}
	return maxTick
}

// A plan is what to do about a process that can be given no more for now.
type plan struct {
	look  time.Duration // wait so long
	flush bool          // close its input
}

// watch deals with the silence of a process, if it owes answers. By its length, the
// process is given more, relieved of what is not in its pipe, made to flush, warned
// of, or killed.
func (a *acker) watch(t *attempt, short shortage) (plan, error) {
	now, free := time.Now(), a.freeSince(t.process)
	a.mu.Lock()
	if len(a.queue) == 0 {
		a.mu.Unlock()
		return plan{look: forever}, nil // an answer that came just now has left a signal
	}
	// A look that is very late means that this process was stopped or starved, and
	// an answer may be waiting unread. That time is not held against the worker.
	if late := now.Sub(later(t.lookedAt, a.heardAt)) - 2*maxTick; late > 0 {
		a.heardAt = a.heardAt.Add(late + maxTick)
	}
	t.lookedAt = now
	var silent time.Duration
	if !a.delivering && !t.gone() && t.overdue == nil {
		silent = now.Sub(later(a.heardAt, free))
	}
	next, warning := a.judge(t, short, silent, now), a.warning(t, silent)
	a.mu.Unlock()

	if warning != "" {
		a.sink.Warn(warning)
	}
	if silent >= lull && short != noInput {
		return next, a.giveBack()
	}
	return next, nil
}

// judge needs mu.
func (a *acker) judge(t *attempt, short shortage, silent time.Duration, now time.Time) plan {
	f, quiet := &a.prefetch, min(silent, now.Sub(a.givenAt))
	next := plan{look: min(max(f.waits.more-quiet, quiet/4, time.Millisecond), a.tick())}
	if silent < min(f.waits.more, a.tick()) {
		return next
	}
	unread, late := t.unread()+len(t.rest), false
	if a.cfg.Timeout > 0 && !a.awaitsBatch() {
		late = a.clock(t, unread, silent, now) >= a.cfg.Timeout/2
	}
	switch {
	case !a.open || short == noPipe:
	case short == noInput && quiet >= lull && a.allProducers(a.hasFinished):
		next.flush = true
	case late && !f.prompt && a.cfg.Unbound && (unread == 0 || f.nudges > 1):
		next.flush = true // it may only be buffering, and gets the chance to show that
	case unread > 0:
	case short == noRoom && f.fixed == 0:
		if quiet >= f.waits.more {
			f.nudge(len(a.queue))
			next.look = 0
		}
	case short != noInput || a.awaited():
		next.flush = a.cfg.Unbound && (quiet >= f.waits.flush || quiet >= lull && a.awaitsBatch())
	}
	return next
}

// clock returns how long a process has been on its oldest record, and kills it once
// that is too long. The time counts from when it has both read the record and
// answered the one before. It needs mu.
func (a *acker) clock(t *attempt, unread int, silent time.Duration, now time.Time) (on time.Duration) {
	timeout, behind := a.cfg.Timeout, a.begun(unread) == 0
	// A process that was quick to start has read its first record by the first look.
	if t.behind && !behind && !a.productive {
		t.beganAt = now
	}
	t.behind = behind
	if !behind {
		on = min(silent, now.Sub(t.beganAt))
	}
	switch {
	case on >= timeout:
		t.charged, t.overdue = a.queue[0].at, fmt.Errorf("timeout: no answer to line %d within %v", a.queue[0].Line, timeout)
		if !a.prefetch.prompt && !a.cfg.Restart {
			t.overdue = fmt.Errorf("%w; if it buffers its output, %s", t.overdue, flushAdvice)
		}
	case behind && a.productive && silent >= timeout:
		t.charged, t.overdue = math.MaxUint64, fmt.Errorf("timeout: it read no record for %v", timeout)
	case behind && silent/startTimeouts >= timeout && silent >= minStart:
		t.charged, t.overdue = math.MaxUint64, fmt.Errorf("timeout: it took more than %v to start", silent.Round(time.Second))
	default:
		return on
	}
	t.group.Kill()
	return 0
}

// warning returns what the user should know of a silence, if anything. It needs mu.
func (a *acker) warning(t *attempt, silent time.Duration) string {
	if silent < a.warnAfter || silent/4 < a.usual || a.given == 0 || a.awaitsBatch() {
		return ""
	}
	a.warnAfter = 4 * silent
	text := fmt.Sprintf("it has been silent for %v, with %s waiting on it, from line %d",
		silent.Round(time.Second), english.Plural(a.given, "unanswered record", ""), a.queue[0].Line)
	switch {
	case !a.prefetch.prompt && t.unread() == 0 && a.open:
		return text + ". Unless it is that slow, it is buffering its output: " + flushAdvice + ", or give --batch if it answers several at a time"
	case a.cfg.Timeout == 0:
		return text + ". If it hangs, --timeout ends the wait"
	}
	return text
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
