package driver

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

const (
	// A rate has adapted once it is within tolerance of the capacity for a window.
	window    = 200 * time.Millisecond
	tolerance = 0.1
	// formerly is the time before a freeze or a kill over which a consumer's rate is taken.
	formerly = time.Second
)

// measureChanges finds how the rates answered changes among the consumers.
func (f *findings) measureChanges(m metrics, t *totals) {
	var changes []time.Duration
	for _, fault := range f.Schedule(scenario.DoKill) {
		changes = append(changes, fault.At)
	}
	for c := range f.consumers {
		steps := f.Steps(c)
		for _, s := range steps[1 : len(steps)-1] {
			changes = append(changes, s.At)
		}
	}
	slices.Sort(changes)
	changes = append(slices.Compact(changes), t.to)
	if f.alwaysPaced() {
		for i, at := range changes[:len(changes)-1] {
			m["settle"] = max(m["settle"], adapts(t.read, t.capacity, at, changes[i+1], math.Inf(1)))
			m["follow"] = max(m["follow"], adapts(t.written, t.capacity, at, changes[i+1], 1+tolerance))
		}
	}

	freezes := f.Schedule(scenario.DoFreeze)
	if len(freezes) == 0 {
		return
	}
	for i := 0; f.Reroute && i < len(f.consumers); i++ {
		m["stranded"] = max(m["stranded"], f.consumers[i].Stranded.Seconds())
	}
	first := freezes[0]
	var others measure.Timeline
	for i, c := range f.consumers {
		if !slices.ContainsFunc(freezes, func(f scenario.Fault) bool { return *f.Consumer == i }) {
			others = others.Plus(c.Timeline)
		}
	}
	before := max(first.At-formerly, 0)
	m["kept"] = others.Rate(first.At, t.to) / others.Rate(min(t.from, before), first.At)
	if c := f.consumers[*first.Consumer]; first.For == 0 && c.Tally.Count > 0 {
		m["held"] = float64(int64(c.Tally.Count)-c.Timeline.Count(0, first.At)) / c.Timeline.Rate(before, first.At)
	}
}

// adapts returns the seconds from a change to the end of the first window in
// which a rate matches the capacity, and after which it does so on average. It
// is infinite if there is none before the next change.
func adapts(rate, capacity measure.Timeline, change, next time.Duration, atMost float64) float64 {
	matches := func(from, to time.Duration) bool {
		got, could := float64(rate.Count(from, to)), float64(capacity.Count(from, to))
		return got >= (1-tolerance)*could && (got <= atMost*could || math.IsInf(atMost, 1))
	}
	for from := change; from+window <= next; from += measure.Bin {
		if matches(from, from+window) && matches(from, next) {
			return (from + window - change).Seconds()
		}
	}
	return math.Inf(1)
}

// measureBreaks times each cut until a record that was written after it has
// arrived. Records that were already across do not count as flowing again.
func (f *findings) measureBreaks(m metrics) {
	if !f.Has(scenario.LinkFaults...) {
		return
	}
	m["cuts"], m["stalls"], m["flips"] = float64(len(f.links.cuts)), float64(f.links.stalls), float64(f.links.flips)
	nodes := f.Consumers.Nodes()
	var times []float64
	for _, cut := range f.links.cuts {
		soonest := math.Inf(1)
		for i, c := range f.consumers {
			if len(f.Stages) == 0 && f.Producers[nodes[i]] > 0 {
				continue // its records need not have crossed a link
			}
			at, _ := slices.BinarySearchFunc(c.Arrivals, cut, func(a worker.Arrival, t time.Duration) int { return cmp.Compare(a.Stamp, t) })
			if at < len(c.Arrivals) {
				soonest = min(soonest, (c.Arrivals[at].At - cut).Seconds())
			}
		}
		times = append(times, soonest)
	}
	m["recovery"] = result.Median(times)
}
