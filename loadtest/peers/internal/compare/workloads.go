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

// Timely is the name of Timely Dataflow as a peer.
const Timely = "timely"

// Peers are the names of all that shuffled is compared with, in the order shown.
var Peers = []string{
	scenario.TCP, scenario.Bufio, stacks.GRPC, stacks.GRPCPairs, stacks.GRPCNodes, stacks.Yamux, stacks.Smux, stacks.NATS,
	Flink, FlinkAdaptive, FlinkStock, Timely,
}

// The families of workloads that are plotted side by side.
const (
	Throughput = "throughput"
	Keyed      = "keyed"
)

// A Workload is one run of a built-in scenario, to be made on every stack.
type Workload struct {
	Name, About string
	// Family is Throughput, Keyed or empty, and Label sets the workload apart in it.
	Family, Label string

	scenario, run    string
	bufioRun         string // has the buffer size at which bufio is fastest
	width            int    // if not zero, the producers and the consumers of a keyed exchange
	warmup, duration time.Duration
	repeats          int
	peers            []string
	show             []string
	targets          []target
}

// A target bounds the ratio of one of shuffled's metrics to each of some peers'.
// A rate has a floor, and a latency a ceiling.
type target struct {
	metric string
	ratio  float64
	peers  []string
}

func over(metric string, ratio float64, peers ...string) target { return target{metric, ratio, peers} }

// oneChannel are the peers that carry records one by one on a single channel.
var oneChannel = []string{scenario.Bufio, stacks.GRPC, stacks.Yamux, stacks.Smux, stacks.NATS, Flink, FlinkStock}

// Workloads returns every workload.
func Workloads() []Workload {
	balancing := []string{stacks.GRPC, stacks.Yamux, stacks.Smux, stacks.NATS, Flink, FlinkAdaptive, FlinkStock}
	wide := func(overFlink float64) []target {
		return []target{over("rate", overFlink, Flink), over("rate", 1.5, stacks.GRPCPairs), over("rate", 1, stacks.GRPCNodes)}
	}
	return []Workload{
		throughput("16B", "16 B", 0.9, 3), throughput("100B", "100 B", 1.2, 2), throughput("1KiB", "1 KiB", 1.8, 1.8),
		{
			Name: "buffers", About: "Whole buffers of 32 KiB, on one channel",
			scenario: "throughput", run: "buffers", warmup: 250 * time.Millisecond, duration: 750 * time.Millisecond, repeats: 3,
			peers: []string{scenario.TCP}, show: []string{"bytes"}, targets: []target{over("bytes", 0.8, scenario.TCP)},
		},
		{
			Name: "latency", About: "1,000 records of 100 B a second, on one channel",
			scenario: "latency", run: "shuffled", bufioRun: "bufio", warmup: 250 * time.Millisecond, duration: 1250 * time.Millisecond, repeats: 3,
			peers: oneChannel, show: []string{"p50", "p99", "p99.9", "rate"},
		},
		{
			Name: "straggler", About: "Two producers saturate four consumers, of which one is ten times slower",
			// The warm-up lets the deepest queues fill. Rates are set by the consumers, so one run will do.
			scenario: "straggler", run: "load", warmup: 2500 * time.Millisecond, duration: 3 * time.Second, repeats: 1,
			peers: balancing, show: []string{"rate", "p50", "p99", "p99.9"},
			targets: []target{over("rate", 0.99, FlinkAdaptive, FlinkStock), over("p99", 1, balancing...)},
		},
		slowdown("1ms", "1 ms"), slowdown("10ms", "10 ms"),
		keyed(2, 500*time.Millisecond, []target{over("rate", 0.8, Timely)}, Timely),
		keyed(64, time.Second, wide(3)),
		keyed(256, 2*time.Second, wide(4.5)),
		{
			Name: "batch", About: "4 GiB in records of 100 B, written to disk by key and then read by 256 consumers",
			scenario: "spill", run: "keep-4GiB", duration: 2 * time.Minute, repeats: 1,
			peers: []string{Flink}, show: []string{"rate", "elapsed"}, targets: []target{over("rate", 1, Flink)},
		},
	}
}

func throughput(run, size string, overGRPC, overFlink float64) Workload {
	return Workload{
		Name: Throughput + "-" + run, About: "Records of " + size + ", written one by one on one channel", Family: Throughput, Label: size,
		scenario: "throughput", run: run, bufioRun: run + "-bufio", warmup: 250 * time.Millisecond, duration: 750 * time.Millisecond, repeats: 3,
		peers: oneChannel, show: []string{"rate", "bytes"},
		targets: []target{
			over("rate", 0.8, scenario.Bufio), over("rate", overGRPC, stacks.GRPC),
			over("rate", 1, stacks.Yamux, stacks.Smux, stacks.NATS), over("rate", overFlink, Flink, FlinkStock),
		},
	}
}

func slowdown(run, cost string) Workload {
	return Workload{
		Name: "slowdown-" + run, About: "Checkpoints that overtake, through four exchanges whose sink drops to " + cost + " a record",
		scenario: "slowdown", run: run, warmup: 2 * time.Second, duration: 5 * time.Second, repeats: 1,
		peers: []string{FlinkAdaptive}, show: []string{"checkpoints", "checkpoint-p50", "checkpoint-p99", "checkpoint-max"},
		targets: []target{over("checkpoint-p50", 1, FlinkAdaptive), over("checkpoint-p99", 1, FlinkAdaptive)},
	}
}

// keyed's warm-up must outlast the filling of a batch for each pair.
func keyed(width int, warmup time.Duration, targets []target, more ...string) Workload {
	label := fmt.Sprint(width, " x ", width)
	return Workload{
		Name: fmt.Sprint(Keyed, "-", width, "x", width), About: "Records of 100 B by key, " + label + " over two nodes", Family: Keyed, Label: label,
		scenario: "wide", run: "2x4", width: width, warmup: warmup, duration: 1500 * time.Millisecond, repeats: 3,
		peers: append([]string{stacks.GRPCPairs, stacks.GRPCNodes, Flink}, more...), show: []string{"rate", "p50", "p99", "rss"}, targets: targets,
	}
}

// onTwoNodes places subtasks as Flink and Timely do: each node has half of the
// producers and half of the consumers.
func onTwoNodes(subtasks int) scenario.Placement {
	return scenario.Placement{"a": subtasks / 2, "b": subtasks / 2}
}

// Stacks returns shuffled, and then those of the given peers that run w.
func (w Workload) Stacks(peers []string) []string {
	return append([]string{scenario.Shuffled}, slices.DeleteFunc(slices.Clone(w.peers), func(p string) bool { return !slices.Contains(peers, p) })...)
}

// on returns a scenario that runs w once, on one stack.
func (w Workload) on(stack string, scale float64) (*scenario.Scenario, error) {
	s, err := scenario.Open(w.scenario)
	if err != nil {
		return nil, err
	}
	name := w.run
	if stack == scenario.Bufio {
		name = w.bufioRun
	}
	if err := s.Only([]string{name}); err != nil {
		return nil, err
	}
	s.Name, s.Checks = w.Name, nil
	s.Repeat(1)
	run := &s.Runs[0]
	run.Name, run.Baseline, run.Stack, run.Warmup, run.Duration = stack, false, stack, w.warmup, w.duration
	if w.width > 0 {
		run.Producers, run.Consumers, run.Active = onTwoNodes(w.width), onTwoNodes(w.width), w.width
		if IsFlink(stack) {
			run.Warmup *= 2 // it has the most buffers to fill
		}
	}
	s.Scale(scale)
	return s, run.Check()
}

// checks leaves out those against a peer that was not run.
func (w Workload) checks(runs []result.Run) []result.Check {
	checks, ours := []result.Check{}, runs[0]
	for _, peer := range runs[1:] {
		for _, t := range w.targets {
			if !slices.Contains(t.peers, peer.Name) {
				continue
			}
			checks = append(checks, result.Check{
				Name: fmt.Sprintf("%s over %s", t.metric, peer.Name), Value: metric(ours, t.metric) / metric(peer, t.metric),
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
