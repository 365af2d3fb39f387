package worker

import "time"

const (
	// MaxUnanswered bounds the bytes of one worker's unanswered records, beyond
	// the one batch that it may always have.
	MaxUnanswered = 8 << 20
	maxPrefetch   = MaxUnanswered / entryOverhead

	// Answers that come within burstSpan of each other came together.
	burstSpan = 10 * time.Millisecond
	// pairEvery is how often a process that has one batch at a time is tried with two.
	pairEvery = 8
)

// A process that has read all of its records and is silent may be waiting for more. It
// is given more after the first of two waits. If it cannot be, its input is closed after
// the second, which is long because that costs a new process.
type waits struct{ more, flush time.Duration }

var (
	unsureWaits = waits{400 * time.Millisecond, 10 * time.Second}
	promptWaits = waits{2 * time.Second, time.Minute}
)

// prefetch decides how many unanswered records a process may have: about twice as
// many as it answers together, in whole batches. That is one batch for a slow process,
// 20 ms of work for a fast one, and ever more for one that answers all that it has at once.
type prefetch struct {
	fixed   int // the user's choice, if any
	batch   int // as the user has given it, or 1
	least   int // what the process has been seen to need before it answers
	limit   int
	filling bool

	prompt       bool // it has answered a single batch, and so is not buffering
	waits, first waits

	// nudges counts the times in a row that it was given more for its silence. The row
	// ends when it has answered more than the last of them let it have.
	nudges, aided int
	nudged        bool // since its last answer

	burst, bursts int
	burstAt       time.Time
}

func newPrefetch(fixed, batch int, timeout time.Duration) prefetch {
	p := prefetch{fixed: fixed, batch: max(batch, 1), first: unsureWaits}
	if timeout > 0 {
		p.first.more = min(p.first.more, timeout/8) // so that a buffer is full in time
	}
	p.crashed()
	return p
}

// crashed forgets what has been learnt, since a process that buffers also gives a few
// answers as it dies.
func (p *prefetch) crashed() {
	p.least, p.limit, p.nudges, p.nudged = p.batch, p.batch, 0, false
	p.prompt, p.waits = false, p.first
	if p.batch > 1 {
		p.prompt, p.waits = true, promptWaits
	}
}

// room returns how many more records a process that owes so many may have. They
// come when half are answered, since only records given together can be answered
// together.
func (p *prefetch) room(owed int) int {
	if p.fixed > 0 {
		return p.fixed - owed
	}
	p.filling = owed < p.limit && (p.filling || 2*owed < p.limit || owed < p.least)
	if !p.filling {
		return 0
	}
	return p.limit - owed
}

// answered notes that a process whose input is open has answered count records, so
// long after it last answered or was given any.
func (p *prefetch) answered(count int, took time.Duration, now time.Time) {
	if now.Sub(p.burstAt) > burstSpan {
		p.beginBurst(now)
	}
	p.burst += count
	// One nudge may have met a slow record. Two show that it waits for more.
	if p.nudged && p.nudges > 1 {
		p.least = min(2*(p.least+count), p.aided)
	}
	p.nudged = false
	p.aided -= count
	if p.aided < 0 {
		p.nudges = 0
	}
	batches := (p.burst + p.batch - 1) / p.batch
	p.limit = max(p.limit, p.least, min((2*batches-1)*p.batch, maxPrefetch))
	if count <= p.batch {
		p.prompt = true
	}
	p.waits.more = p.first.more + 4*took
	if p.prompt {
		p.waits = waits{promptWaits.more + 4*took, promptWaits.flush + 4*took}
	}
}

func (p *prefetch) beginBurst(now time.Time) {
	p.burst, p.burstAt = 0, now
	p.bursts++
	p.limit = p.limit * 3 / 4 / p.batch * p.batch
	if p.bursts%pairEvery == 0 {
		p.limit = max(p.limit, 2*p.batch)
	}
}

// nudge doubles the limit of a silent process that owes so many answers, and halves its waits.
func (p *prefetch) nudge(owed int) {
	p.limit, p.filling = max(p.limit, min(2*owed, maxPrefetch)), true
	p.nudges++
	p.nudged, p.aided = true, p.limit
	p.waits = waits{max(p.waits.more/2, time.Millisecond), p.waits.flush / 2}
}

// flushed notes how long a process took to end once its input was closed. One that
// was only buffering had little left to do, and the next is not waited for as long.
func (p *prefetch) flushed(took time.Duration) {
	if !p.prompt {
		p.waits = waits{min(p.waits.more, time.Millisecond+took), time.Millisecond + 4*took}
	}
}
