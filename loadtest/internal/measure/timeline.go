package measure

import (
	"sync/atomic"
	"time"
)

// Bin is the resolution of a Timeline.
const Bin = 10 * time.Millisecond

// A Counter counts records by when they passed. It is safe for concurrent use.
type Counter struct{ bins []atomic.Int64 }

// NewCounter returns a counter for the times from zero to end.
func NewCounter(end time.Duration) *Counter {
	return &Counter{make([]atomic.Int64, (end+Bin-1)/Bin)}
}

// Add counts n records at the given time, unless that is out of range.
func (c *Counter) Add(at time.Duration, n int) {
	if i := int(at / Bin); at >= 0 && i < len(c.bins) {
		c.bins[i].Add(int64(n))
	}
}

// Timeline returns the counts so far.
func (c *Counter) Timeline() Timeline {
	t := make(Timeline, len(c.bins))
	for i := range t {
		t[i] = c.bins[i].Load()
	}
	return t
}

// A Timeline has the number of records in each Bin since a run's start.
type Timeline []int64

// Plus returns the sum of two timelines, and may reuse t for it.
func (t Timeline) Plus(other Timeline) Timeline {
	for i, n := range other {
		if i == len(t) {
			t = append(t, 0)
		}
		t[i] += n
	}
	return t
}

// Count returns the records between two times, each rounded down to a Bin.
func (t Timeline) Count(from, to time.Duration) (n int64) {
	for i := max(int(from/Bin), 0); i < min(int(to/Bin), len(t)); i++ {
		n += t[i]
	}
	return n
}

// Rate returns Count as records a second. It is NaN if no Bin lies between.
func (t Timeline) Rate(from, to time.Duration) float64 {
	return float64(t.Count(from, to)) / max(to.Truncate(Bin)-from.Truncate(Bin), 0).Seconds()
}
