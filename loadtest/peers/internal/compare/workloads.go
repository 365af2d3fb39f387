package compare

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/peers/internal/stacks"
)

// Peers are the names of all that shuffled is compared with, in the order shown.
var Peers = []string{
	scenario.TCP, scenario.Bufio, stacks.GRPC, stacks.Yamux, stacks.Smux, stacks.NATS, Flink, FlinkAdaptive, FlinkStock,
}

// A Workload is one run of a built-in scenario, to be made on every stack.
type Workload struct {
	Name, About string
	// Size is the record size as text, if the workload is one of throughput.
	Size string

	scenario, run    string
	warmup, duration time.Duration
	repeats          int
	without          []string // peers that cannot run it, or would add nothing
	show             []string
	targets          []target
}

// A target bounds the ratio of one of shuffled's metrics to a peer's. A rate has
// a floor, and a latency a ceiling.
type target struct {
	metric, peer string
	ratio        float64
}

// Workloads returns every workload.
func Workloads() []Workload {
	return []Workload{
		throughput("16B", "16 B", 6), throughput("100B", "100 B", 3), throughput("1KiB", "1 KiB", 2),
		{
			Name: "buffers", About: "Whole buffers of 32 KiB, on one channel",
			scenario: "throughput", run: "buffers", warmup: 250 * time.Millisecond, duration: 750 * time.Millisecond, repeats: 3,
			without: Peers[1:], show: []string{"bytes"}, targets: []target{{"bytes", scenario.TCP, 0.9}},
		},
		{
			Name: "latency", About: "1,000 records of 100 B a second, on one channel",
			scenario: "latency", run: "shuffled", warmup: 250 * time.Millisecond, duration: 1250 * time.Millisecond, repeats: 3,
			without: []string{scenario.TCP, FlinkAdaptive}, show: []string{"p50", "p99", "p99.9", "rate"},
		},
		{
			Name: "straggler", About: "Two producers saturate four consumers, of which one is ten times slower",
			// The warm-up lets the deepest queues fill. Rates are set by the consumers, so one run will do.
			scenario: "straggler", run: "load", warmup: 2500 * time.Millisecond, duration: 3 * time.Second, repeats: 1,
			without: []string{scenario.TCP, scenario.Bufio}, show: []string{"rate", "p50", "p99", "p99.9"},
			targets: []target{
				{"rate", FlinkStock, 1}, {"p99", FlinkStock, 0.1}, {"rate", FlinkAdaptive, 1}, {"p99", FlinkAdaptive, 0.1},
			},
		},
	}
}

func throughput(run, size string, overFlink float64) Workload {
	return Workload{
		Name: "throughput-" + run, About: "Records of " + size + ", written one by one on one channel", Size: size,
		scenario: "throughput", run: run, warmup: 250 * time.Millisecond, duration: 750 * time.Millisecond, repeats: 3,
		without: []string{scenario.TCP, FlinkAdaptive}, show: []string{"rate", "bytes"},
		targets: []target{
			{"rate", scenario.Bufio, 1}, {"rate", stacks.GRPC, 1.5},
			{"rate", stacks.Yamux, 1}, {"rate", stacks.Smux, 1}, {"rate", stacks.NATS, 1},
			{"rate", Flink, overFlink}, {"rate", FlinkStock, overFlink},
		},
	}
}

// Stacks returns shuffled, and then those of the given peers that run w.
func (w Workload) Stacks(peers []string) []string {
	return append([]string{scenario.Shuffled}, slices.DeleteFunc(slices.Clone(Peers), func(p string) bool {
		return !slices.Contains(peers, p) || slices.Contains(w.without, p)
	})...)
}

// on returns a scenario that runs w once, on one stack.
func (w Workload) on(stack string, scale float64) (*scenario.Scenario, error) {
	s, err := scenario.Open(w.scenario)
	if err != nil {
		return nil, err
	}
	if err := s.Only([]string{w.run}); err != nil {
		return nil, err
	}
	s.Name, s.Checks = w.Name, nil
	s.Repeat(1)
	run := &s.Runs[0]
	run.Name, run.Stack, run.Warmup, run.Duration = stack, stack, w.warmup, w.duration
	s.Scale(scale)
	return s, run.Check()
}

// checks leaves out those against a peer that was not run.
func (w Workload) checks(runs []result.Run) []result.Check {
	checks, ours := []result.Check{}, runs[0]
	for _, peer := range runs[1:] {
		for _, t := range w.targets {
			if t.peer != peer.Name {
				continue
			}
			checks = append(checks, result.Check{
				Name: fmt.Sprintf("%s over %s", t.metric, t.peer), Value: metric(ours, t.metric) / metric(peer, t.metric),
				Target: t.ratio, AtMost: scenario.Metrics[t.metric] == result.Seconds,
			})
		}
		if IsFlink(peer.Name) {
			checks = append(checks, result.AtMost(peer.Name+" was warm: time spent compiling", metric(peer, "jit"), warmJIT, result.Fraction))
		}
	}
	return checks
}

func metric(r result.Run, name string) float64 {
	if v, ok := r.Metrics[name]; ok {
		return v
	}
	return math.NaN()
}
