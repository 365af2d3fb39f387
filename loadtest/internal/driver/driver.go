// Package driver runs scenarios. It starts a process for each node, plays the
// faults of the links between them, verifies the records that they report, and
// works out the metrics and checks. What a node does is left to package worker.
package driver

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

// Options are the settings that are no part of a scenario. All are optional.
type Options struct {
	// Agent is the address of an agent on another host, and Remote the nodes to
	// run there. By default those are the nodes without producers or, if there
	// are none, the later half.
	Agent  string
	Remote []string
	// CPUProfiles and MemProfiles are folders for a profile of each node of each
	// run, from the first repeat.
	CPUProfiles, MemProfiles string
	// Starting is told of each run as it starts, and of its planned length.
	Starting func(run string, length time.Duration)
}

// A sample is what one repeat of one run measured.
type sample struct {
	result.Run
	verdict measure.Verdict
}

// Run makes each of a scenario's runs in turn, as often as it asks, so that a
// change in the machine's speed meets a run and its baseline alike.
//
// A missed target is no error. Neither are records gone astray: they fail the
// first checks, and intact is false.
func Run(ctx context.Context, s *scenario.Scenario, o Options) (r *result.Result, intact bool, err error) {
	samples := make([][]sample, len(s.Runs))
	for repeat := range s.Repeats {
		for i, run := range s.Runs {
			if o.Starting != nil {
				o.Starting(run.Name, run.End())
			}
			smp, err := once(ctx, s.Name+"."+run.Name, &run.Workload, o)
			if err != nil {
				return nil, false, fmt.Errorf("%s, run %s: %w", s.Name, run.Name, err)
			}
			samples[i] = append(samples[i], smp)
		}
		if repeat == 0 {
			o.CPUProfiles, o.MemProfiles = "", ""
		}
	}

	r = &result.Result{Scenario: s.Name, About: s.About, Checks: integrity(slices.Concat(samples...))}
	intact = r.Missed() == 0
	for i, run := range s.Runs {
		r.Runs = append(r.Runs, summarise(run, samples[i]))
	}
	for _, metric := range s.Show {
		r.Columns = append(r.Columns, result.Column{Metric: metric, Unit: scenario.Metrics[metric]})
	}
	for _, c := range s.Checks {
		r.Checks = append(r.Checks, judge(c, r.Runs))
	}
	return r, intact, nil
}

// Failed returns the result of a scenario that did not finish. It has all the
// scenario's checks, and none is met.
func Failed(s *scenario.Scenario, err error) *result.Result {
	r := &result.Result{Scenario: s.Name, About: s.About, Error: err.Error(), Checks: integrity(nil), Runs: []result.Run{}}
	for i := range r.Checks {
		r.Checks[i].Value = math.NaN()
	}
	for _, c := range s.Checks {
		r.Checks = append(r.Checks, judge(c, nil))
	}
	return r
}

func once(ctx context.Context, name string, w *scenario.Workload, o Options) (sample, error) {
	found, err := conduct(ctx, w, o)
	if err != nil {
		return sample{}, err
	}
	if err := found.saveProfiles(name, o); err != nil {
		return sample{}, err
	}
	verdict, err := found.verify()
	if err != nil {
		return sample{}, err
	}
	run, err := found.measure()
	if w.Reroute {
		// Rerouting promises each record at least once.
		run.Metrics["repeated"] = float64(verdict.Repeated)
		if w.Has(scenario.DoKill) {
			verdict.Repeated = 0
		}
	}
	return sample{run, verdict}, err
}

// integrity returns the checks that every scenario has, over all of its runs.
func integrity(samples []sample) []result.Check {
	var lost, repeated, reordered, damaged float64
	for _, s := range samples {
		lost += float64(s.verdict.Lost)
		repeated += float64(s.verdict.Repeated)
		reordered += float64(s.verdict.Reordered)
		damaged += float64(s.verdict.Damaged)
	}
	return []result.Check{
		result.AtMost("records lost", lost, 0, result.Number),
		result.AtMost("records repeated beyond the route's promise", repeated, 0, result.Number),
		result.AtMost("records reordered", reordered, 0, result.Number),
		result.AtMost("records damaged or misrouted", damaged, 0, result.Number),
	}
}

// summarise takes each metric's median. A metric that any repeat lacks is left
// out: a run that once failed to settle has no settling time.
func summarise(run scenario.Run, samples []sample) result.Run {
	var rates []float64
	for _, s := range samples {
		rates = append(rates, s.Metrics["rate"])
	}
	sum := samples[slices.Index(rates, slices.Sorted(slices.Values(rates))[len(rates)/2])].Run
	sum.Name, sum.Baseline, sum.Rates, sum.Metrics = run.Name, run.Baseline, rates, map[string]float64{}
	for metric := range scenario.Metrics {
		var values []float64
		for _, s := range samples {
			if v, ok := s.Metrics[metric]; ok {
				values = append(values, v)
			}
		}
		if len(values) == len(samples) {
			sum.Metrics[metric] = result.Median(values)
		}
	}
	return sum
}

func judge(c scenario.Check, runs []result.Run) result.Check {
	lookUp := func(name string) float64 {
		run, metric := scenario.SplitMetric(name)
		for _, r := range runs {
			if v, ok := r.Metrics[metric]; ok && r.Name == run {
				return v
			}
		}
		return math.NaN()
	}
	value := lookUp(c.Value)
	if c.Over != "" {
		value /= lookUp(c.Over)
	}
	if c.Min != nil {
		return result.AtLeast(c.Name, value, c.Min.Value, c.Unit())
	}
	return result.AtMost(c.Name, value, c.Max.Value, c.Unit())
}
