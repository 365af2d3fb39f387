package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/driver"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/peers/internal/clone"
)

// packages are what the programs need beside the clone's own client.
var packages = []string{"grpcio==1.86.1", "protobuf==7.37.1", "nats-py==2.17.0"}

// A Bench runs workloads one at a time.
type Bench struct {
	Peers    []string // names other than JetStream are ignored
	Scale    float64  // multiplies the length of each run
	Repeats  int      // zero is the default
	Progress func(run string)

	root, cache string // set by prepare
}

// prepare builds the command, and makes a Python environment in the user's cache folder.
func (b *Bench) prepare(ctx context.Context) error {
	b.Progress("building shuffled and installing the Python clients")
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	b.cache = filepath.Join(cache, "shuffled-peers", "python")
	for _, args := range [][]string{{Tool, "-m", "venv", b.cache}, slices.Concat([]string{b.program("pip"), "install", "-q"}, packages)} {
		if out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w: %s", args, err, out)
		}
	}
	b.root, err = clone.Build(ctx, b.program("shuffled"))
	return err
}

func (b *Bench) program(name string) string { return filepath.Join(b.cache, "bin", name) }

// Run makes w on each stack in turn, and repeats that. A record gone astray is an error.
func (b *Bench) Run(ctx context.Context, w Workload) (*result.Result, error) {
	if b.root == "" {
		if err := b.prepare(ctx); err != nil {
			return nil, err
		}
	}
	stacks, repeats := []tuning{{name: ours, batch: w.batch}}, cmp.Or(b.Repeats, Repeats)
	if slices.Contains(b.Peers, JetStream) {
		stacks = append(stacks, w.peers...)
	}
	samples := map[string][]result.Run{}
	for repeat := range repeats {
		for _, stack := range stacks {
			b.Progress(fmt.Sprintf("%s %d/%d: %s", w.Name, repeat+1, repeats, stack.name))
			run, err := b.once(ctx, w, stack)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", stack.name, err)
			}
			samples[stack.name] = append(samples[stack.name], run)
		}
	}
	r := &result.Result{Scenario: w.Name, About: w.about, Columns: w.columns}
	metrics := map[string]map[string]float64{}
	for _, stack := range stacks {
		run := result.Summarise(samples[stack.name])
		run.Name, run.Baseline = stack.name, stack.name != ours
		r.Runs, metrics[stack.name] = append(r.Runs, run), run.Metrics
	}
	r.Checks = w.checks(metrics[ours], metrics[JetStream])
	return r, nil
}

func (b *Bench) once(ctx context.Context, w Workload, stack tuning) (result.Run, error) {
	j := job{
		Size: w.size, Warmup: warmup.Seconds() * b.Scale, Seconds: length.Seconds() * b.Scale,
		Interval: w.interval.Seconds(), Batch: stack.batch, Backlog: stack.backlog, Ahead: stack.ahead,
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute+seconds(j.Warmup+j.Seconds))
	defer cancel()
	start, script := b.startNodes, "on_shuffled.py"
	if stack.name != ours {
		start, script = startJetStream, "on_jetstream.py"
	}
	s, err := start(ctx, len(w.work))
	if err != nil {
		return result.Run{}, err
	}
	defer s.stop()

	// The producer comes last, once JetStream has a consumer to keep its records for.
	var programs []*program
	for i, work := range append(slices.Clone(w.work), w.work[0]) {
		j.Produce, j.Address, j.Work = i == len(w.work), s.consumers, work.Seconds()
		if j.Produce {
			j.Address = s.producers
		}
		p, err := b.startProgram(ctx, script, j)
		if err != nil {
			return result.Run{}, err
		}
		defer p.kill()
		programs = append(programs, p)
	}
	for _, p := range programs {
		p.begin()
	}
	reports := make([]report, len(programs))
	for i, p := range slices.Backward(programs) {
		if reports[i], err = p.end(); err != nil {
			return result.Run{}, err
		}
	}
	return summarise(reports[len(w.work)].Count, reports[:len(w.work)], j.Seconds)
}

func summarise(sent int64, consumers []report, measured float64) (result.Run, error) {
	var all report
	latencies := measure.NewLatencies()
	for _, c := range consumers {
		all.Count, all.Sum, all.Measured = all.Count+c.Count, all.Sum+c.Sum, all.Measured+c.Measured
		for _, l := range c.Latencies {
			latencies.Add(seconds(l))
		}
	}
	if all.Count != sent || all.Sum != sent*(sent+1)/2 {
		return result.Run{}, fmt.Errorf("%d records were sent, and %d arrived or they were not the same", sent, all.Count)
	}
	if all.Measured == 0 {
		return result.Run{}, errors.New("no record arrived in the measured time")
	}
	run := result.Run{Metrics: map[string]float64{"rate": all.Measured / measured}}
	for _, c := range consumers {
		run.Shares = append(run.Shares, c.Measured/all.Measured)
	}
	// A consumer's capacity is by the time that its records really took, since sleeps overrun.
	capacity := 0.0
	for _, c := range consumers {
		capacity += c.Measured / c.Worked
	}
	if len(consumers) > 1 {
		run.Metrics["capacity"] = run.Metrics["rate"] / capacity
	}
	driver.AddLatencies(&run, latencies)
	return run, nil
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
