package measure

import "time"

const (
	// shortestSleep is the least that the Go runtime sleeps when it is idle.
	shortestSleep = time.Millisecond
	// longestLag bounds what a pacer makes up for after oversleeping, so that a
	// process that was stopped does not come back with a burst.
	longestLag = 20 * time.Millisecond
)

// A Pacer makes a consumer take a set time over each record, by sleeping.
//
// It keeps a deadline, so short costs add up to one sleep and oversleeping is
// made up for. Time spent outside its sleeps is never made up for: a consumer
// that was starved has lost that capacity, as a real one would have.
//
// It is handed the time and sleeps nowhere itself. The zero value is ready.
type Pacer struct {
	deadline time.Duration // when the work taken on so far is done
	lag      time.Duration // oversleep that is still to be made up for
}

// Spend takes on a record's cost, and returns how long to sleep now. If that is
// not zero, the caller sleeps and then calls Woke.
func (p *Pacer) Spend(now, cost time.Duration) time.Duration {
	p.deadline = max(p.deadline, now-p.lag) + cost
	p.lag = max(now-p.deadline, 0)
	if ahead := p.deadline - now; ahead >= shortestSleep {
		return ahead
	}
	return 0
}

// Woke notes when a sleep ended.
func (p *Pacer) Woke(now time.Duration) { p.lag = min(max(now-p.deadline, 0), longestLag) }
