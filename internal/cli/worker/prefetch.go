package worker

import (
	"math"
	"time"

	"github.com/shuffled/shuffled/credit"
)

const (
	// MaxUnanswered bounds the bytes of one worker's unanswered records, beyond
	// the one that it may always have.
	MaxUnanswered = 8 << 20
	maxPrefetch   = MaxUnanswered / entryOverhead

	// lead is how much work a process is given in advance.
	lead = 20 * time.Millisecond

	// A process that has read everything and says nothing is either slow, and
	// should get no more, or buffers its output, and needs more. So its prefetch
	// grows by single records for carefulSteps, and only then doubles.
	carefulSteps  = 3
	firstPatience = 200 * time.Millisecond
	// promptPatience is the least wait for one that has been seen not to buffer.
	promptPatience = 2 * time.Second

	// No usual output buffer is flushed below smallestFlush, and one that is
	// flushed gives at least fullFlush.
	smallestFlush = 512
	fullFlush     = 2 << 10
)

// A habit is what is known of how a command writes its answers.
type habit uint8

const (
	unknown habit = iota
	prompt
	buffering
)

// prefetch decides how many unanswered records a process may have.
type prefetch struct {
	fixed    int // the user's choice, if any
	habit    habit
	rate     credit.Rate
	answered int
	extra    int           // on top of what the rate calls for, to fill an output buffer
	steps    int           // of growth since the last answer
	lastGap  time.Duration // that the last answers took
}

func (p *prefetch) limit() int {
	if p.fixed > 0 {
		return p.fixed
	}
	// The first answers may have been quick by chance.
	return max(1, int(min(p.rate.In(lead), uint64(p.answered)))) + p.extra
}

// observe notes answers that came together, while the input was open, after the
// process had been busy for so long.
func (p *prefetch) observe(count, size int, busy time.Duration) {
	p.rate.Observe(uint64(count), busy)
	p.answered, p.lastGap = min(p.answered+count, maxPrefetch), busy
	switch {
	case p.steps >= carefulSteps && count > 1 && size >= fullFlush:
		p.habit = buffering
	case p.habit != buffering && size < smallestFlush:
		p.habit, p.extra = prompt, 0
	}
	p.steps = 0
}

// patience returns how long a process may be silent on an empty pipe before grow.
func (p *prefetch) patience() time.Duration {
	switch {
	case p.habit == buffering:
		return time.Millisecond
	case p.steps > carefulSteps:
		return max(firstPatience>>min(p.steps-carefulSteps, 16), time.Millisecond)
	case p.habit == prompt:
		return promptPatience + 4*p.lastGap
	}
	return firstPatience
}

func (p *prefetch) grow() {
	if p.steps++; p.habit != buffering && p.steps <= carefulSteps {
		p.extra++
	} else {
		p.extra = min(p.extra+p.limit(), maxPrefetch)
	}
}

// suspect reports whether the process keeps reading without answering.
func (p *prefetch) suspect() bool { return p.steps > carefulSteps }

// warnAfter returns how long a silence is worth telling the user of.
func (p *prefetch) warnAfter() time.Duration {
	if p.habit == prompt && !p.suspect() {
		return time.Minute
	}
	return 5 * time.Second
}

// flushAfter returns how long a process that can be given no more may be silent
// before its input is closed to get at its answers.
func (p *prefetch) flushAfter() time.Duration {
	switch {
	case p.habit == buffering:
		return 20 * time.Millisecond
	case p.suspect():
		return time.Second
	case p.habit == prompt:
		return math.MaxInt64
	}
	return 10 * time.Second
}

// flushed notes how long a process took to end once it had been made to flush.
// One that was only buffering had nothing left to do.
func (p *prefetch) flushed(took time.Duration) {
	if p.habit == unknown && !p.suspect() && took > time.Second {
		p.habit = prompt
	} else {
		p.habit = buffering
	}
}
