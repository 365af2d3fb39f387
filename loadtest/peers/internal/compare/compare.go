// Package compare runs the same workloads on shuffled and on its peers, in
// turn, and checks the ratios between them.
//
// It owns the workloads, their targets and Flink's settings. It leaves running
// a Go stack to package driver, and printing to its caller.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shuffled/shuffled/loadtest/internal/driver"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/peers/internal/flink"
	"github.com/shuffled/shuffled/loadtest/peers/internal/timely"
)

// A Bench runs workloads one at a time. It must be closed.
type Bench struct {
	Peers    []string
	Scale    float64 // multiplies the length of each run
	Repeats  int     // zero leaves it to the workload
	Progress func(run string)

	// These are started and built when first needed.
	jvm    *flink.JVM
	keyed  bool // the JVM is warm for keyed jobs
	timely timely.Program
}

// Close ends the JVM, if there is one.
func (b *Bench) Close() {
	if b.jvm != nil {
		b.jvm.Close()
		b.jvm = nil
	}
}

// Run makes w on each stack in turn, and repeats that, so that a change in the
// machine's speed meets all alike. A record gone astray is an error.
func (b *Bench) Run(ctx context.Context, w Workload) (*result.Result, error) {
	stacks, repeats := w.Stacks(b.Peers), cmp.Or(b.Repeats, w.repeats)
	if slices.ContainsFunc(stacks, IsFlink) {
		if err := b.startFlink(ctx, w.width > 0); err != nil {
			return nil, err
		}
	}
	if slices.Contains(stacks, Timely) && b.timely == "" {
		b.Progress("fetching and building Timely")
		var err error
		if b.timely, err = timely.Build(ctx); err != nil {
			return nil, err
		}
	}
	samples := make([][]result.Run, len(stacks))
	for repeat := range repeats {
		for i, stack := range stacks {
			b.Progress(fmt.Sprintf("%s %d/%d: %s", w.Name, repeat+1, repeats, stack))
			run, err := b.once(ctx, w, stack)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], run)
		}
	}

	r := &result.Result{Scenario: w.Name, About: w.About}
	for i, stack := range stacks {
		run := result.Summarise(samples[i])
		run.Name = stack
		r.Runs = append(r.Runs, run)
	}
	for _, name := range w.show {
		r.Columns = append(r.Columns, result.Column{Metric: name, Unit: scenario.Metrics[name]})
	}
	r.Checks = w.checks(r.Runs)
	return r, nil
}

func (b *Bench) once(ctx context.Context, w Workload, stack string) (result.Run, error) {
	s, err := w.on(stack, b.Scale)
	if err != nil {
		return result.Run{}, err
	}
	switch run := &s.Runs[0].Workload; {
	case IsFlink(stack):
		return b.runFlink(run)
	case stack == Timely:
		d, err := b.timely.Run(ctx, run)
		if err != nil {
			return result.Run{}, fmt.Errorf("%s: %w", stack, err)
		}
		return d.Measure(run), nil
	}
	r, astray, err := driver.Run(ctx, s, driver.Options{})
	if err != nil {
		return result.Run{}, err
	}
	if astray {
		c := r.Checks[slices.IndexFunc(r.Checks, func(c result.Check) bool { return !c.OK() })]
		return result.Run{}, fmt.Errorf("%s: %s: %s", stack, c.Name, c.Unit.Format(c.Value))
	}
	return r.Runs[0], nil
}
