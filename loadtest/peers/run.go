package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/shuffled/shuffled/loadtest/internal/driver"
	"github.com/shuffled/shuffled/loadtest/internal/report"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/peers/internal/compare"
	"github.com/shuffled/shuffled/loadtest/peers/internal/python"
	"github.com/shuffled/shuffled/loadtest/peers/internal/shell"
)

// run goes on after a workload fails, so that one failure costs no other figures.
func (p *plan) run(ctx context.Context, stdout, stderr io.Writer) error {
	progress := func(run string) {
		if !p.quiet {
			fmt.Fprintln(stderr, run)
		}
	}
	page, found := report.NewPage("shuffled beside its peers", "peers"), figures{}
	var failures []error
	missed := 0
	finish := func(name string, r *result.Result, err error) {
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
			r = driver.Failed(name, err)
		}
		write := r.WriteTable
		if p.json {
			write = r.WriteJSON
		}
		failures = append(failures, write(stdout))
		missed += r.Missed()
		found[name] = r.Runs
		page.Sections = append(page.Sections, driver.Section(r))
	}

	bench := compare.Bench{Peers: p.peers, Scale: p.scale, Repeats: p.repeats, Progress: progress}
	defer bench.Close()
	for _, w := range p.workloads {
		r, err := bench.Run(ctx, w)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		finish(w.Name, r, err)
	}
	bench.Close()
	clients := python.Bench{Peers: p.peers, Scale: p.scale, Repeats: p.repeats, Progress: progress}
	for _, w := range p.python {
		r, err := clients.Run(ctx, w)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		finish(w.Name, r, err)
	}
	if p.shell {
		r, err := shell.Run(ctx, shell.Options{
			Rows: int(shell.Rows * p.scale), Repeats: cmp.Or(p.repeats, shell.Repeats), Peers: p.peers, Progress: progress,
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		finish(shell.Name, r, err)
	}

	plots := found.plots()
	if len(plots) > 0 && len(page.Sections) > 1 {
		page.Sections = slices.Insert(page.Sections, 0, report.Section{Title: "rates", Plots: plots})
	}
	failures = append(failures,
		report.Save(p.report, func(w io.Writer) error { return report.Write(w, page) }),
		report.Save(p.svg, func(w io.Writer) error { return report.WriteSVG(w, plots...) }))
	if p.check && missed > 0 {
		failures = append(failures, fmt.Errorf("targets missed: %d", missed))
	}
	return errors.Join(failures...)
}
