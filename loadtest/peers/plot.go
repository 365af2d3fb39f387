package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shuffled/shuffled/loadtest/internal/cli"
	"github.com/shuffled/shuffled/loadtest/internal/report"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/peers/internal/compare"
)

// figures has the runs of each workload, by its name.
type figures map[string][]result.Run

// plots returns one for each family of which a workload was run.
func (f figures) plots() (plots []report.Plot) {
	for _, family := range []struct {
		name string
		report.Bars
	}{
		{compare.Keyed, report.Bars{Title: "100 B by key, producers x consumers over two nodes", Unit: "million records/s"}},
		{compare.Throughput, report.Bars{Title: "One channel over loopback TCP", Unit: "million records/s, each size on its own scale", Relative: true}},
	} {
		var groups [][]result.Run
		for _, w := range compare.Workloads() {
			if w.Family == family.name && len(f[w.Name]) > 0 {
				family.Groups, groups = append(family.Groups, w.Label), append(groups, f[w.Name])
			}
		}
		for _, stack := range append([]string{scenario.Shuffled}, compare.Peers...) {
			if rates := ratesOf(stack, groups); slices.ContainsFunc(rates, func(v float64) bool { return !math.IsNaN(v) }) {
				family.Series = append(family.Series, report.Series{Name: stack, Values: rates})
			}
		}
		if len(groups) > 0 {
			plots = append(plots, family.Bars)
		}
	}
	return plots
}

// ratesOf returns a stack's millions of records a second, or NaN where it did not run.
func ratesOf(stack string, groups [][]result.Run) (rates []float64) {
	for _, runs := range groups {
		rate := math.NaN()
		if i := slices.IndexFunc(runs, func(r result.Run) bool { return r.Name == stack }); i >= 0 {
			rate = runs[i].Metrics["rate"] / 1e6
		}
		rates = append(rates, rate)
	}
	return rates
}

// read adds what --json printed. A later result of a workload replaces an earlier one.
func (f figures) read(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); ; {
		var r struct {
			Scenario string
			Runs     []result.Run
		}
		if err := lines.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is not what --json prints: %w", path, err)
		}
		if len(r.Runs) > 0 {
			f[r.Scenario] = r.Runs
		}
	}
}

func newPlotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "plot FILE...",
		Short: "Print the image of --svg, from what --json printed in earlier runs",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			f := figures{}
			for _, path := range paths {
				if err := f.read(path); err != nil {
					return err
				}
			}
			plots := f.plots()
			if len(plots) == 0 {
				return errors.New("the files have no throughput or keyed workload")
			}
			if err := report.WriteSVG(cmd.OutOrStdout(), plots...); err != nil {
				return cli.Failure(err)
			}
			return nil
		},
	}
}
