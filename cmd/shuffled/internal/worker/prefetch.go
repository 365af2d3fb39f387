package worker

import "time"

const (
	// MaxUnanswered bounds the bytes of one worker's unanswered records, beyond
	// the one that it may always have.
	MaxUnanswered = 8 << 20
	maxPrefetch   = MaxUnanswered / entryOverhead

	// Answers that come within burstSpan of each other came together.
	burstSpan = 10 * time.Millisecond
	// pairEvery is how often a process that has one record at a time is tried with two.
	pairEvery = 8

	firstPatience  = 400 * time.Millisecond
	promptPatience = 2 * time.Second
	// No usual output buffer is flushed below smallestFlush.
	smallestFlush = 512
)

// prefetch decides how many unanswered records a process may have: about twice as
// many as it answers together. That is one for a slow process, 20 ms of work for a
// fast one, and ever more for one that answers all that it has at once.
//
// A process that has read everything and is silent may need more before it answers,
// as one that buffers does. So each time that patience runs out, its limit doubles
// and the patience halves.
type prefetch struct {
	fixed    int // the user's choice, if any
	limit    int
	filling  bool
	patience time.Duration
	prompt   bool // it has answered with nothing to push the answer out

	burst, bursts int
	burstAt       time.Time
}

func newPrefetch(fixed int) prefetch {
	return prefetch{fixed: fixed, limit: 1, patience: firstPatience}
}

// room returns how many more records a process that owes so many may have. They
// come when half are answered, since only records given together can be answered
// together.
func (p *prefetch) room(owed int) int {
	if p.fixed > 0 {
		return p.fixed - owed
	}
	if p.filling = owed < p.limit && (p.filling || 2*owed < p.limit); !p.filling {
		return 0
	}
	return p.limit - owed
}

// answered notes that a process whose input is open answered count of the records
// that it owed, in size bytes, after a silence.
func (p *prefetch) answered(count, owed, size int, silence time.Duration, now time.Time) {
	if now.Sub(p.burstAt) > burstSpan {
		p.burst, p.burstAt = 0, now
		p.limit -= (p.limit + 3) / 4
		if p.bursts++; p.bursts%pairEvery == 0 {
			p.limit = max(p.limit, 2)
		}
	}
	p.burst += count
	p.limit = min(max(p.limit, 2*p.burst-1), maxPrefetch)
	if p.prompt = p.prompt || owed <= 2 || size < smallestFlush; p.prompt {
		p.patience = promptPatience + 4*silence
	}
}

// grow notes that patience has run out with a process that owes so many answers.
func (p *prefetch) grow(owed int) {
	p.limit, p.filling, p.patience = min(2*owed, maxPrefetch), true, max(p.patience/2, time.Millisecond)
}

// crashed forgets that the process was prompt, since one that buffers also gives a few
// answers as it exits.
func (p *prefetch) crashed() { p.prompt, p.patience = false, min(p.patience, firstPatience) }

// hoards reports whether the process has gone on reading without answering.
func (p *prefetch) hoards() bool { return !p.prompt && p.patience <= firstPatience/4 }

// flushAfter returns how long a process that can be given no more may be silent
// before its input is closed to get at its answers. That costs a new process.
func (p *prefetch) flushAfter() time.Duration { return 25 * p.patience }

// flushed notes how long a process took to end once its input was closed. One that
// was only buffering had little left to do, and the next is not waited for as long.
func (p *prefetch) flushed(took time.Duration) {
	if !p.prompt {
		p.patience = time.Millisecond + took/6
	}
}
