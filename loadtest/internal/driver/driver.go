// Package driver runs scenarios. It starts a process for each node, plays the
// faults of the links between them, verifies the records that they report, and
// works out the metrics and checks. What a node does is left to package worker.
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/veth"
)

// Options are the settings that are no part of a scenario. All are optional.
type Options struct {
	// Agent is the address of an agent on another host, and Remote the nodes to
	// run there. By default those are the nodes without producers or, if there
	// are none, the later half.
	Agent  string
	Remote []string
	// Link, in place of Agent, runs the remote nodes at its second end and the
	// others at its first.
	Link *veth.Pair
	// CPUProfiles and MemProfiles are folders for a profile of each node of each
	// run, from the first repeat.
	CPUProfiles, MemProfiles string
	// Starting is told of each run as it starts, and of its planned length.
	Starting func(run string, length time.Duration)

	program string // the present run's
	folder  string // and where its nodes may write, if they need to
}

// A sample is what one repeat of one run measured.
type sample struct {
	result.Run
	verdict measure.Verdict
}

// Run makes each of a scenario's runs in turn, as often as it asks, so that a
// change in the machine's speed meets a run and its baseline alike.
//
// There is always a result. A run that fails is an error, and has no figures; nor
// have those that need it, but the others go on. A missed target is no error.
// Neither are records gone astray: they fail the first checks, and astray is true.
func Run(ctx context.Context, s *scenario.Scenario, o Options) (r *result.Result, astray bool, err error) {
	samples, failed := map[string][]sample{}, map[string]bool{}
	rateOf := func(run string) float64 { return result.Median(rates(samples[run])) }
	var all []sample
	for _, run := range s.Turns() {
		if failed[run.Name] || ctx.Err() != nil || slices.ContainsFunc(run.Needs(), func(name string) bool { return failed[name] }) {
			failed[run.Name] = true
			continue
		}
		if o.Starting != nil {
			o.Starting(run.Name, run.End())
		}
		o := o
		o.program = run.Program
		if len(samples[run.Name]) > 0 {
			o.CPUProfiles, o.MemProfiles = "", ""
		}
		smp, failure := once(ctx, s.Name+"."+run.Name, s.Resolve(run, rateOf), o)
		if failure != nil {
			failed[run.Name], err = true, errors.Join(err, fmt.Errorf("%s, run %s: %w", s.Name, run.Name, failure))
			continue
		}
		samples[run.Name], all = append(samples[run.Name], smp), append(all, smp)
	}

	r = &result.Result{Scenario: s.Name, About: s.About, Checks: integrity(all), Runs: []result.Run{}}
	astray = r.Missed() > 0
	if len(failed) > 0 {
		err = cmp.Or(err, ctx.Err())
		r.Error = err.Error()
		for i, c := range r.Checks {
			if c.OK() {
				r.Checks[i].Value = math.NaN() // nobody knows what became of a failed run's records
			}
		}
	}
	for _, run := range s.Runs {
		if !failed[run.Name] {
			r.Runs = append(r.Runs, summarise(run, samples[run.Name]))
		}
	}
	for _, metric := range s.Show {
		r.Columns = append(r.Columns, result.Column{Metric: metric, Unit: scenario.Metrics[metric]})
	}
	for _, c := range s.Checks {
		r.Checks = append(r.Checks, judge(c, r.Runs))
	}
	return r, astray, err
}

// Failed returns the result of something that could not be run. It has the checks
// that every scenario has, and none is met.
func Failed(name string, err error) *result.Result {
	r := &result.Result{Scenario: name, Error: err.Error(), Checks: integrity(nil), Runs: []result.Run{}}
	for i := range r.Checks {
		r.Checks[i].Value = math.NaN()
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
	var s sample
	if err := found.verify(&s.verdict); err != nil {
		return sample{}, err
	}
	if s.Run, err = found.measure(); err != nil || found.other == nil {
		return s, err
	}
	other, err := found.other.measure()
	for _, metric := range []string{"rate", "delivered", "p99"} {
		if v, ok := other.Metrics[metric]; ok {
			s.Metrics["beside-"+metric] = v
		}
	}
	return s, errors.Join(err, found.other.verify(&s.verdict))
}

func rates(samples []sample) (all []float64) {
	for _, s := range samples {
		all = append(all, s.Metrics["rate"])
	}
	return all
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

func summarise(run scenario.Run, samples []sample) result.Run {
	var repeats []result.Run
	for _, s := range samples {
		repeats = append(repeats, s.Run)
	}
	sum := result.Summarise(repeats)
	sum.Name, sum.Baseline, sum.Settings = run.Name, run.Baseline, run.Settings()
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
	if c.Against != nil {
		value /= lookUp(c.Against.Value) / lookUp(c.Against.Over)
	}
	if c.Min != nil {
		return result.AtLeast(c.Name, value, c.Min.Value, c.Unit())
	}
	return result.AtMost(c.Name, value, c.Max.Value, c.Unit())
}
