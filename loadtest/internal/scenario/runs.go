package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/shuffled/shuffled/internal/yamlfile"
)

// A Run is one variant. Once loaded, its Workload has the scenario's settings
// but for those that it gives itself.
type Run struct {
	Name     string `yaml:"name"`
	Baseline bool   `yaml:"baseline"`
	Repeats  int    `yaml:"repeats"`
	// Throttle sets the rate from what an earlier run achieved.
	Throttle *Throttle `yaml:"throttle"`
	// Beside names an earlier run whose exchange shares this one's nodes and time.
	Beside   string `yaml:"beside"`
	Workload `yaml:",inline"`

	// Program, if set, is another build of loadtest that runs the nodes. No file can set it.
	Program string `yaml:"-"`
}

// A Throttle is a fraction of another run's rate.
type Throttle struct {
	To Measure `yaml:"to"`
	Of string  `yaml:"of"`
}

func (s *Scenario) runNames() (names []string) {
	for _, r := range s.Runs {
		names = append(names, r.Name)
	}
	return names
}

func (s *Scenario) run(name string) *Run { return &s.Runs[slices.Index(s.runNames(), name)] }

// checkRun checks what a run takes from the earlier ones.
func (s *Scenario) checkRun(i int) *flaw {
	r, earlier := &s.Runs[i], s.runNames()[:i]
	refers := func(setting, name string) *flaw {
		return must(slices.Contains(earlier, name), setting, "must name an earlier run; %s", yamlfile.Suggest(name, earlier))
	}
	if t := r.Throttle; t != nil {
		if f := cmp.Or(
			must(i > 0, "throttle", "needs an earlier run to take its rate from"),
			refers("throttle.of", t.Of),
			must(t.To.suits(Metrics["delivered"]) == nil && t.To.Value > 0 && t.To.Value <= 10, "throttle.to", "must be a percentage up to 1000%%, such as 10%%"),
			must(r.Rate == 0 && r.Load == 0, "throttle", "give one of rate, load and throttle"),
		); f != nil {
			return f
		}
	}
	if r.Beside != "" {
		if f := cmp.Or(must(i > 0, "beside", "needs an earlier run to share the nodes with"), refers("beside", r.Beside)); f != nil {
			return f
		}
	}
	return cmp.Or(within("repeats", r.Repeats, 1, MaxRepeats), s.Resolve(r, func(string) float64 { return 1 }).check())
}

// Resolve returns the workload of one of the scenario's runs, given the records a
// second that the earlier ones achieved.
func (s *Scenario) Resolve(r *Run, rateOf func(run string) float64) *Workload {
	w := r.Workload
	if t := r.Throttle; t != nil {
		w.Rate = min(max(t.To.Value*rateOf(t.Of), minRate), maxRate)
	}
	if r.Beside != "" {
		w.Other = s.Resolve(s.run(r.Beside), rateOf)
		w.Other.Warmup, w.Other.Duration = w.Warmup, w.Duration
	}
	return &w
}

// Needs returns the runs that must come before this one.
func (r *Run) Needs() (names []string) {
	if r.Throttle != nil {
		names = append(names, r.Throttle.Of)
	}
	if r.Beside != "" {
		names = append(names, r.Beside)
	}
	return names
}

// Only drops all runs but those named and those that they need, and the checks
// that need the others.
func (s *Scenario) Only(names []string) error {
	for _, name := range names {
		if !slices.Contains(s.runNames(), name) {
			return fmt.Errorf("%s has no run %q; %s", s.Name, name, yamlfile.Suggest(name, s.runNames()))
		}
	}
	for _, r := range slices.Backward(s.Runs) {
		if slices.Contains(names, r.Name) {
			names = slices.Concat(names, r.Needs())
		}
	}
	dropped := func(metric string) bool {
		run, _ := SplitMetric(metric)
		return run != "" && !slices.Contains(names, run)
	}
	s.Runs = slices.DeleteFunc(s.Runs, func(r Run) bool { return dropped(r.Name) })
	s.Checks = slices.DeleteFunc(s.Checks, func(c Check) bool {
		return dropped(c.Value) || dropped(c.Over) || c.Against != nil && (dropped(c.Against.Value) || dropped(c.Against.Over))
	})
	return nil
}

// Repeat has every run made n times.
func (s *Scenario) Repeat(n int) {
	for i := range s.Runs {
		s.Runs[i].Repeats = n
	}
}

// Turns returns the runs in the order in which they are made: each once, and then
// again those that have repeats left.
func (s *Scenario) Turns() (turns []*Run) {
	for repeat := range MaxRepeats {
		for i := range s.Runs {
			if repeat < s.Runs[i].Repeats {
				turns = append(turns, &s.Runs[i])
			}
		}
	}
	return turns
}

// Length returns how long the scenario's runs take at most, but for starting
// and draining them.
func (s *Scenario) Length() (d time.Duration) {
	for _, r := range s.Turns() {
		d += r.End()
	}
	return d
}
