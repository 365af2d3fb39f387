package work

import "time"

// A Pace allows one thing in each paceInterval, and bursts of PaceBurst. That is about how often
// a system call can be spent on a lone record.
const (
	paceInterval = 250 * time.Microsecond
	PaceBurst    = 4
)

// A Pace tells lone records, which go at once, from a stream of them, which is batched.
type Pace struct{ next time.Duration }

// Allow reports whether another may go now, and if so counts it.
func (p *Pace) Allow(now time.Duration) bool {
	next := max(p.next, now) + paceInterval
	if next > now+PaceBurst*paceInterval {
		return false
	}
	p.next = next
	return true
}
