// Package shell times `shuffled run` beside the command-line tools that do the
// same job, GNU parallel and split. It owns their input, their command lines
// and the targets, and leaves printing to its caller.
package shell

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/peers/internal/clone"
)

const (
	// Name is the name of the workload.
	Name = "shell"
	// Repeats is how often each command is run by default.
	Repeats = 3
	// Rows is the size of the input for which the targets are set.
	Rows = 2_000_000

	workers = 4
)

// The peers, each named after its program.
const (
	Parallel = "parallel"
	Split    = "split"
)

// Options says what to compare.
type Options struct {
	Rows, Repeats int
	Peers         []string // names other than Parallel and Split are ignored
	Progress      func(run string)
}

// Run builds the shuffled command from this clone, and runs the commands in
// turn, Repeats times over. It needs temporary space for eleven times the input.
func Run(ctx context.Context, o Options) (*result.Result, error) {
	dir, err := os.MkdirTemp("", "shuffled-peers-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	shuffled := filepath.Join(dir, "shuffled")
	small, large := input{filepath.Join(dir, "small.csv"), o.Rows}, input{filepath.Join(dir, "large.csv"), 10 * o.Rows}

	o.Progress("building shuffled and writing its input")
	if _, err := clone.Build(ctx, shuffled); err != nil {
		return nil, err
	}
	for _, in := range []input{small, large} {
		if err := in.create(ctx); err != nil {
			return nil, err
		}
	}

	all := slices.DeleteFunc(commands(shuffled, small, large), func(c command) bool {
		return c.baseline && !slices.Contains(o.Peers, c.name)
	})
	samples := make([][]sample, len(all))
	for repeat := range o.Repeats {
		for i, c := range all {
			o.Progress(fmt.Sprintf("%s %d/%d: %s", Name, repeat+1, o.Repeats, c.name))
			s, err := c.run(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			samples[i] = append(samples[i], s)
		}
	}

	r := &result.Result{
		Scenario: Name,
		About:    humanize.Comma(int64(o.Rows)) + " CSV rows of about 95 B, and ten times as many, spread over four wc -l",
		Columns: []result.Column{
			{Metric: "rate", Unit: result.PerSecond}, {Metric: "elapsed", Unit: result.Seconds}, {Metric: "rss", Unit: result.Bytes},
		},
	}
	for i, c := range all {
		r.Runs = append(r.Runs, summarise(c, samples[i]))
	}
	r.Checks = checks(r.Runs)
	return r, nil
}

func commands(shuffled string, small, large input) []command {
	n := strconv.Itoa(workers)
	ours := func(name string, in input, headers int, flags ...string) command {
		args := slices.Concat([]string{shuffled, "run", "-j", n}, flags, []string{in.path, "--", "wc", "-l"})
		return command{name: name, args: args, input: in, headers: headers}
	}
	return []command{
		ours("by-key", small, workers, "--key", keyColumn),
		{
			name: Parallel, baseline: true, input: small, headers: 1, piped: true,
			args: []string{Parallel, "--pipe", "--colsep", ",", "--shard", keyColumn, "-j", n, "wc", "-l"},
		},
		ours("by-load", small, 1, "--format", "lines"),
		{
			name: Split, baseline: true, input: small, headers: 1,
			args: []string{Split, "-n", "r/" + n, "--filter", "wc -l", small.path},
		},
		ours("by-key-10x", large, workers, "--key", keyColumn),
		ours("by-load-10x", large, 1, "--format", "lines"),
	}
}

func summarise(c command, samples []sample) result.Run {
	run := result.Run{Name: c.name, Baseline: c.baseline}
	var seconds, rss []float64
	for _, s := range samples {
		seconds, rss = append(seconds, s.elapsed.Seconds()), append(rss, float64(s.rss))
		run.Rates = append(run.Rates, float64(c.input.rows)/s.elapsed.Seconds())
	}
	run.Metrics = map[string]float64{"rate": result.Median(run.Rates), "elapsed": result.Median(seconds)}
	// The peers spread their work over further processes, which are not watched.
	if peak := result.Median(rss); peak > 0 && !c.baseline {
		run.Metrics["rss"] = peak
	}
	for _, n := range samples[0].counts {
		run.Shares = append(run.Shares, float64(n)/float64(c.input.rows+c.headers))
	}
	return run
}

// checks leaves out those against a peer that was not run.
func checks(runs []result.Run) (all []result.Check) {
	metrics := map[string]map[string]float64{}
	for _, r := range runs {
		metrics[r.Name] = r.Metrics
	}
	ratio := func(metric, of, over string) float64 {
		if metrics[of][metric] == 0 {
			return math.NaN()
		}
		return metrics[of][metric] / metrics[over][metric]
	}
	if metrics[Parallel] != nil {
		all = append(all, result.AtLeast("by key, rate over parallel --shard", ratio("rate", "by-key", Parallel), 20, result.Number))
	}
	if metrics[Split] != nil {
		all = append(all, result.AtLeast("by load, rate over split -n r/4", ratio("rate", "by-load", Split), 2, result.Number))
	}
	for _, route := range []string{"key", "load"} {
		once, tenfold := "by-"+route, "by-"+route+"-10x"
		all = append(all,
			result.AtMost("by "+route+", growth of time at ten times the input", ratio("elapsed", tenfold, once), 11, result.Number),
			result.AtMost("by "+route+", growth of memory at ten times the input", ratio("rss", tenfold, once), 1.25, result.Number))
	}
	return all
}
