package credit

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
)

// An Account is the credit of the channels from one node to one input.
type Account struct {
	Owner  any // is the caller's
	Ledger Ledger
	Window Amount // the credit that it has when nothing is queued
	RTT    time.Duration
	// HeadStart is how many of its first records need no grant.
	HeadStart uint64
	// Recalling is set from when unused credit is asked back until the epoch ends.
	Recalling bool

	released   Amount
	reviewed   Amount
	need, want uint64 // positions that the producers have asked for
	frame      uint64 // the size of the last frame that had to wait
	stopped    bool
	hungry     bool // shares in the floating credit
	timed      bool // its records run out before its bytes do
	asked      bool // since the last review
	waiting    bool // is in Lender.waiting
	moved      bool // is in Lender.moved
}

// Released returns how much has come out of the account's queue.
func (a *Account) Released() Amount { return a.released }

// Awaited reports whether producers that were told of the given limit wait for more, and
// would find the consumer short of work.
func (a *Account) Awaited(told uint64) bool {
	return a.need > told && a.Ledger.Spent().Bytes-a.released.Bytes <= a.Window.Bytes/2
}

func (a *Account) idle() bool    { return a.stopped || a.Recalling }
func (a *Account) demands() bool { return !a.idle() && a.Awaited(a.Ledger.Limit().Bytes) }

// A Lender turns one input's memory and speed into credit for its accounts. It is told the time
// and what has happened, and lists the accounts whose producers are to be told something.
type Lender struct {
	sizer

	accounts []*Account
	hungry   int
	// Bytes that are granted or queued, against the most that memory can hold. Without
	// Overdraw it is a hard limit.
	outstanding, capacity uint64
	overdraw, starving    bool
	stalled               bool

	waiting fifo.Queue[*Account] // have asked for more than there is memory for
	rescued *Account             // has credit beyond the capacity, and has not used it
	moved   fifo.Queue[*Account]
}

// Moved returns the next account that has changed since it was last returned, or nil.
func (l *Lender) Moved() *Account {
	if l.moved.Len() == 0 {
		return nil
	}
	a := l.moved.Pop()
	a.moved = false
	return a
}

func (l *Lender) move(a *Account) {
	if !a.moved {
		a.moved = true
		l.moved.Push(a)
	}
}

// Add opens an account. It is stopped until Stop says otherwise.
func (l *Lender) Add(a *Account) {
	a.stopped = true
	l.accounts = append(l.accounts, a)
}

// Remove closes an account. What it has queued is still to be released.
func (l *Lender) Remove(a *Account) {
	l.accounts = slices.DeleteFunc(l.accounts, func(b *Account) bool { return a == b })
	l.setHungry(a, false)
	a.stopped = true
	l.EndEpoch(a)
}

// Stop stops or starts an account's grants, as its channels are held or not.
func (l *Lender) Stop(a *Account, stopped bool) {
	if a.stopped != stopped {
		a.stopped = stopped
		l.refill(a)
	}
}

// Spend enters what has arrived, or returns an error if that was not granted.
func (l *Lender) Spend(a *Account, amount Amount) error {
	if l.rescued == a {
		l.rescued = nil
	}
	if upTo := a.Ledger.Spent().Records + amount.Records; upTo <= a.HeadStart {
		a.Ledger.Grant(a.Ledger.Epoch(), Amount{Records: upTo})
	}
	return a.Ledger.Spend(amount)
}

// Release enters what has left an account's queue, and grants as much anew.
func (l *Lender) Release(a *Account, amount Amount) {
	a.released = a.released.Plus(amount)
	l.outstanding -= amount.Bytes
	l.refill(a)
}

// Ask enters a backlog: the bytes of the next frame, and of all that waits.
func (l *Lender) Ask(a *Account, need, want uint64, now time.Duration) {
	spent := a.Ledger.Spent().Bytes
	a.need, a.want, a.frame, a.asked = spent+need, spent+want, need, true
	if a.timed && !a.stopped {
		l.waitedAt = now
	}
	l.setHungry(a, true)
	l.refill(a)
}

// EndEpoch takes back the credit that the producers have given up.
func (l *Lender) EndEpoch(a *Account) {
	l.outstanding -= a.Ledger.Available().Bytes
	a.Ledger.EndEpoch()
	a.need, a.Recalling = 0, false
	if l.rescued == a {
		l.rescued = nil
	}
	l.refill(a)
}

// SetMemory says how many bytes of credit the input's memory can hold, and whether one
// frame may go beyond that.
func (l *Lender) SetMemory(capacity uint64, overdraw bool) {
	l.capacity, l.overdraw = capacity, overdraw
	l.serve()
}

// Outstanding returns the bytes that are granted or queued.
func (l *Lender) Outstanding() uint64 { return l.outstanding }

// Waiting reports whether an account has asked for more than there is memory for.
func (l *Lender) Waiting() bool { return l.waiting.Len() > 0 }

// Starve says that the consumer has found nothing to read.
func (l *Lender) Starve() {
	l.starving = true
	l.serve()
}

// Fed says that a consumer which had nothing to read from the given time has something now.
func (l *Lender) Fed(since, now time.Duration) {
	if l.starving {
		l.starving = false
		l.ranDry(since, now)
	}
}

func (l *Lender) setHungry(a *Account, hungry bool) {
	if hungry && !a.hungry {
		l.hungry++
	} else if !hungry && a.hungry {
		l.hungry--
	}
	a.hungry = hungry
}

// refill brings an account's credit up to its window.
func (l *Lender) refill(a *Account) {
	if !a.idle() {
		l.resize(a)
		a.Ledger.Grant(a.Ledger.Epoch(), Amount{Records: a.released.Records + a.Window.Records})
		if !a.demands() {
			if l.waiting.Len() == 0 {
				l.raise(a, min(a.released.Bytes+a.Window.Bytes, l.reach(a)))
			}
		} else if !a.waiting {
			a.waiting = true
			l.waiting.Push(a)
		}
	}
	a.Recalling = a.Recalling || l.stale(a)
	l.move(a)
	l.serve()
}

// serve meets the waiting accounts' demands in turn, as far as memory goes.
func (l *Lender) serve() {
	for l.waiting.Len() > 0 {
		a := *l.waiting.Front()
		switch reach := l.reach(a); {
		case !a.demands():
		case reach >= a.need:
			extra := min(a.want, a.Ledger.Spent().Bytes+min(l.capacity/16, uint64(l.BufferSize)))
			l.raise(a, min(max(a.released.Bytes+a.Window.Bytes, a.need, extra), reach))
		case l.starving && l.overdraw && (l.rescued == nil || l.rescued.stopped):
			// The memory is tied up in credit that others are not using, or in records
			// that may not be read yet. One frame at a time gets in all the same.
			l.raise(a, a.need)
			l.rescued = a
		default:
			return
		}
		a.waiting = false
		l.waiting.Pop()
	}
}

// reach returns the highest limit that memory allows the account.
func (l *Lender) reach(a *Account) uint64 {
	return a.Ledger.Limit().Bytes + l.capacity - min(l.capacity, l.outstanding)
}

func (l *Lender) raise(a *Account, to uint64) {
	if limit := a.Ledger.Limit().Bytes; to > limit {
		l.outstanding += to - limit
		a.Ledger.Grant(a.Ledger.Epoch(), Amount{Bytes: to})
		l.move(a)
	}
}

// Review takes floating credit away from accounts that no longer use it, and recalls
// what idle ones hold beyond their due. It is called about every tenth of a second.
func (l *Lender) Review(now time.Duration) {
	var rtt time.Duration
	for _, a := range l.accounts {
		rtt = max(rtt, a.RTT)
	}
	if !l.reviewDue(now, rtt) {
		return
	}
	l.rescued = nil // its link may be down
	for _, a := range l.accounts {
		used := a.released.Minus(a.reviewed)
		busy := a.asked || a.Ledger.Spent() != a.released
		a.reviewed, a.asked = a.released, false
		exclusive, _ := l.windows(a.RTT)
		l.setHungry(a, a.hungry && (busy || used.Bytes > exclusive.Bytes/2 || used.Records > exclusive.Records/2))
		if !busy && used.Bytes == 0 && !a.Recalling {
			a.frame = 0
			l.resize(a)
			have := a.Ledger.Available()
			a.Recalling = have.Bytes > a.Window.Bytes || have.Records > 2*a.Window.Records ||
				have.Bytes > 0 && l.Waiting() && (a.stopped || !a.waiting)
		}
		l.refill(a)
	}
}
