package driver

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// plotPoints is about how many points a timeline's plot has.
const plotPoints = 100

// metrics are a run's figures by name. One that cannot be measured may be set
// to NaN or infinity, and is dropped at the end.
type metrics map[string]float64

// totals are the sums over all nodes.
type totals struct {
	read, written, capacity measure.Timeline
	latencies               *measure.Latencies
	// from and to bound the measured time.
	from, to time.Duration
}

func (t *totals) rate(of measure.Timeline) float64 { return of.Rate(t.from, t.to) }

func (f *findings) measure() (result.Run, error) {
	m := metrics{}
	t := &totals{latencies: measure.NewLatencies(), from: f.Warmup, to: f.End()}
	var sent uint64
	var done time.Duration
	for _, r := range f.reports {
		t.written, t.capacity = t.written.Plus(r.Written), t.capacity.Plus(r.Capacity)
		t.latencies.Merge(r.Latencies)
	}
	for _, p := range f.producers {
		sent += p.Records
	}
	for _, c := range f.consumers {
		t.read, done = t.read.Plus(c.Timeline), max(done, c.Done)
		m["pause"] = max(m["pause"], c.Pause.Seconds())
		if f.Has(scenario.DoPause) {
			m["pauses"] += float64(c.Pauses)
		}
	}
	if f.Records > 0 && sent >= uint64(f.Records) && done < f.End() {
		m["elapsed"], t.to = done.Seconds(), done+measure.Bin
	}

	run := result.Run{Metrics: m}
	m["records"], m["rate"] = float64(t.read.Count(t.from, t.to)), t.rate(t.read)
	m["bytes"] = m["rate"] * f.MeanSize()
	m["delivered"] = m["rate"] / f.Offered()
	m["link-use"] = m["bytes"] / float64(f.Bandwidth)
	if f.alwaysPaced() {
		m["capacity"] = t.rate(t.capacity)
		m["utilisation"] = m["rate"] / m["capacity"]
	}
	if m["records"] > 0 {
		for _, c := range f.consumers {
			run.Shares = append(run.Shares, float64(c.Timeline.Count(t.from, t.to))/m["records"])
		}
		m["fairness"] = slices.Min(run.Shares) / slices.Max(run.Shares)
	}
	AddLatencies(&run, t.latencies)
	run.Timeline = Timeline(t.read, t.to, f.End())

	f.measureNodes(m)
	f.measureChanges(m, t)
	f.measureBreaks(m)
	f.measureBarriers(m)
	f.measureOpening(m)
	f.measureRepeats(m)
	f.measureStorage(m)
	f.measureQueries(m)
	err := f.measureKeys(m)
	maps.DeleteFunc(m, func(_ string, v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
	return run, err
}

// AddLatencies gives a run the metrics and the curve of its latencies, if it has any.
func AddLatencies(run *result.Run, l *measure.Latencies) {
	if l.Count() == 0 {
		return
	}
	for name, p := range map[string]float64{"p50": 50, "p98": 98, "p99": 99, "p99.9": 99.9, "max": 100} {
		run.Metrics[name] = l.Percentile(p).Seconds()
	}
	for _, p := range []float64{50, 75, 90, 98, 99, 99.9, 100} {
		run.Percentiles = append(run.Percentiles, result.Point{X: p, Y: l.Percentile(p).Seconds()})
	}
}

// Timeline returns the curve of a rate up to end, in steps that suit a run's planned length.
func Timeline(read measure.Timeline, end, planned time.Duration) (curve []result.Point) {
	step := max((planned / plotPoints).Round(50*time.Millisecond), 50*time.Millisecond)
	for at := time.Duration(0); at+step <= end; at += step {
		curve = append(curve, result.Point{X: at.Seconds(), Y: read.Rate(at, at+step)})
	}
	return curve
}

// alwaysPaced reports whether the consumers' capacity is finite throughout.
func (f *findings) alwaysPaced() bool {
	for c := range f.consumers {
		if slices.ContainsFunc(f.Steps(c), func(s scenario.Step) bool { return s.Rate == 0 && !s.Frozen && !s.Absent }) {
			return false
		}
	}
	return true
}

func (f *findings) measureNodes(m metrics) {
	var sum worker.Traffic
	var allocs uint64
	var cpu time.Duration
	for _, r := range f.reports {
		if r.Usage.CPU > 0 {
			m["cpu"] = max(m["cpu"], r.Usage.CPU.Seconds()/r.Over.Seconds())
		}
		if r.PeakRSS > 0 {
			m["rss"] = max(m["rss"], float64(r.PeakRSS))
			m["over-pool"] = m["rss"] - float64(f.Memory)
			m["rss-growth"] = max(m["rss-growth"], float64(r.RSSGrowth))
		}
		allocs, cpu = allocs+r.Usage.Allocs, cpu+r.Usage.CPU
		t := r.Traffic
		sum.Local, sum.Remote, sum.Frames = sum.Local+t.Local, sum.Remote+t.Remote, sum.Frames+t.Frames
		sum.Unsent, sum.UnsentLimit = max(sum.Unsent, t.Unsent), max(sum.UnsentLimit, t.UnsentLimit)
		sum.Rerouted += t.Rerouted
	}
	m["allocs"] = float64(allocs) / m["records"]
	if cpu > 0 && f.other == nil {
		m["cost"] = cpu.Seconds() / m["records"]
	}
	m["remote"] = float64(sum.Remote) / float64(sum.Local+sum.Remote)
	m["frame"] = float64(sum.Remote) / float64(sum.Frames)
	if sum.UnsentLimit > 0 {
		m["unsent"], m["unsent-limit"] = float64(sum.Unsent), float64(sum.UnsentLimit)
	}
	if f.Reroute {
		m["unconfirmed"] = float64(sum.Rerouted)
	}
}

// measureOpening times an exchange from its first open until every consumer has
// heard from every producer.
func (f *findings) measureOpening(m metrics) {
	var from, to time.Duration
	for _, r := range f.reports {
		from = min(from, r.Opening)
	}
	for _, c := range f.consumers {
		if c.Open == 0 {
			return
		}
		to = max(to, c.Open)
	}
	m["open"] = (to - from).Seconds()
}

// measureBarriers times each checkpoint from when it was due until its last
// consumer had aligned it.
func (f *findings) measureBarriers(m metrics) {
	var times []time.Duration
	for i, at := range f.Checkpoints() {
		var done time.Duration
		for _, c := range f.consumers {
			if i >= len(c.Barriers) {
				return // a barrier that never came has no time, and fails any check
			}
			done = max(done, c.Barriers[i].At)
		}
		times = append(times, done-at)
		if f.Overtake {
			m["overtaken"] = max(m["overtaken"], float64(f.overtaken(i)))
		}
	}
	AddCheckpoints(m, times)
}

// AddCheckpoints adds the metrics of a run's checkpoints, given the time that each took.
func AddCheckpoints(m map[string]float64, times []time.Duration) {
	if len(times) == 0 {
		return
	}
	l := measure.NewLatencies()
	l.Add(times...)
	m["checkpoints"], m["checkpoint-max"] = float64(len(times)), slices.Max(times).Seconds()
	m["checkpoint-p50"], m["checkpoint-p99"] = l.Percentile(50).Seconds(), l.Percentile(99).Seconds()
}

// overtaken returns the records that one checkpoint's barriers have listed.
func (f *findings) overtaken(checkpoint int) (records uint64) {
	for _, r := range f.reports {
		if checkpoint < len(r.Overtaken) {
			records += r.Overtaken[checkpoint]
		}
	}
	return records
}

// measureSpread counts the consumers that did not get exactly the records of their own keys.
func (f *findings) measureSpread(m metrics) error {
	want, err := f.ownTallies()
	m["off-owner"] = 0
	for i := range want {
		if f.consumers[i].Tally != want[i] {
			m["off-owner"]++
		}
	}
	return err
}

func (f *findings) measureKeys(m metrics) error {
	if f.Spread {
		if err := f.measureSpread(m); err != nil {
			return err
		}
	}
	var committed, batches float64
	for _, c := range f.consumers {
		committed, batches = committed+float64(c.Committed), batches+float64(c.Batches)
	}
	m["batch"] = committed / batches
	for _, r := range f.reports {
		if k := r.Keys; k != nil {
			m["keys-moved"], m["groups-moved"] = float64(k.Moved)/float64(k.Seen), float64(k.Groups)
		}
	}
	if len(f.Schedule(scenario.DoRescale)) != 1 {
		return nil
	}
	tables, err := f.Tables()
	if err == nil {
		m["groups-needed"] = float64(fewestMoves(tables[0].Owners(), tables[1].Subtasks()))
	}
	return err
}

// fewestMoves returns how many groups must move to balance the given number of
// subtasks. It is worked out here so that the router does not mark its own work.
func fewestMoves(owners []int, subtasks int) int {
	has := make([]int, subtasks)
	for _, owner := range owners {
		if owner < subtasks {
			has[owner]++
		}
	}
	quota, spare, moves := len(owners)/subtasks, len(owners)%subtasks, len(owners)
	for _, n := range has {
		moves -= min(n, quota)
		if n > quota && spare > 0 {
			moves, spare = moves-1, spare-1
		}
	}
	return moves
}
