package scenario

import (
	"slices"
	"time"
)

// AddRawTCP adds a baseline that shows what the link between two nodes can carry,
// unless there is a run on raw TCP already.
func (s *Scenario) AddRawTCP() {
	if slices.ContainsFunc(s.Runs, func(r Run) bool { return r.Stack == TCP }) {
		return
	}
	w := defaults()
	w.Stack, w.Route, w.Active, w.Size, w.WholeBuffers = TCP, Forward, 1, 32<<10, true
	w.Warmup, w.Duration = 500*time.Millisecond, 1500*time.Millisecond
	s.Runs = append(s.Runs, Run{Name: s.freeName("raw-tcp"), Baseline: true, Repeats: 1, Workload: w})
	if !slices.Contains(s.Show, "bytes") {
		s.Show = append(s.Show, "bytes")
	}
}

// AddBuild follows each run on shuffled with the same on the nodes of another
// build of loadtest, and checks that the run is no slower than that.
func (s *Scenario) AddBuild(program string) {
	var runs []Run
	for _, r := range s.Runs {
		if runs = append(runs, r); r.Stack != Shuffled {
			continue
		}
		other := r
		other.Name, other.Baseline, other.Program = s.freeName(r.Name+"-other"), true, program
		runs = append(runs, other)
		if !r.Paced() && r.Throttle == nil {
			s.Checks = append(s.Checks, Check{
				Name: r.Name + " over the other build", Value: r.Name + ".rate", Over: other.Name + ".rate", Min: &Measure{Value: 1},
			})
		}
	}
	s.Runs = runs
}

func (s *Scenario) freeName(name string) string {
	for slices.Contains(s.runNames(), name) {
		name += "_"
	}
	return name
}
