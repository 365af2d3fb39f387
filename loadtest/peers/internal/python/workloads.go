// Package python measures standing exchanges beside NATS JetStream, with Python at both ends.
// It owns the workloads, their targets, the servers and the Python programs, and leaves
// printing to its caller.
package python

import (
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/result"
)

const (
	// Family names all of the workloads at once.
	Family = "python"
	// JetStream is the name of the peer.
	JetStream = "jetstream"
	// Tool is the program that the workloads need.
	Tool = "python3"
	// Repeats is how often each run is made by default.
	Repeats = 3

	ours   = "shuffled"
	warmup = 1500 * time.Millisecond
	length = 3 * time.Second
)

// A Workload has one producer, and a consumer for each entry of work.
type Workload struct {
	Name, about string
	size        int
	interval    time.Duration   // between records; zero saturates
	work        []time.Duration // that each consumer takes for a record
	batch       int             // that our consumers ask for
	peers       []tuning        // of JetStream; the checks go by the first
	columns     []result.Column
	// checks has an empty peer if that was not run.
	checks func(ours, peer map[string]float64) []result.Check
}

// A tuning is one way of running a workload. README.md says how JetStream's were chosen.
type tuning struct {
	name    string
	batch   int
	backlog int  // the most records in the stream; -1 is any number
	ahead   bool // consumers fetch while they work
}

// Workloads returns them all.
func Workloads() []Workload {
	rate := result.Column{Metric: "rate", Unit: result.PerSecond}
	p50, p99 := result.Column{Metric: "p50", Unit: result.Seconds}, result.Column{Metric: "p99", Unit: result.Seconds}
	const fast = 2 * time.Millisecond
	return []Workload{{
		Name: "python-100B", about: "records of 100 B from one Python program to another, acknowledged",
		size: 100, work: []time.Duration{0}, batch: 1000,
		peers: []tuning{{JetStream, 1000, -1, false}}, columns: []result.Column{rate}, checks: rateOver(3),
	}, {
		Name: "python-50KiB", about: "records of 50 KiB from one Python program to another, acknowledged",
		size: 50 << 10, work: []time.Duration{0}, batch: 32,
		peers: []tuning{{JetStream, 8, -1, false}}, columns: []result.Column{rate}, checks: rateOver(1.5),
	}, {
		Name: "python-straggler", about: "one producer saturates Python consumers that take 2, 2, 2 and 20 ms for a record",
		size: 100, work: []time.Duration{fast, fast, fast, 10 * fast}, batch: 1,
		peers:   []tuning{{JetStream, 1, 16, true}, {JetStream + "-short", 1, 8, false}},
		columns: []result.Column{rate, {Metric: "capacity", Unit: result.Fraction}, p50, p99},
		checks: func(ours, peer map[string]float64) []result.Check {
			checks := []result.Check{result.AtLeast("share of the consumers' capacity", ours["capacity"], 0.95, result.Fraction)}
			if len(peer) > 0 {
				checks = append(checks, result.AtMost("p99 over "+JetStream, ours["p99"]/peer["p99"], 1, result.Number))
			}
			return checks
		},
	}, {
		Name: "python-latency", about: "a lone record every 10 ms from one Python program to another",
		size: 100, interval: 10 * time.Millisecond, work: []time.Duration{0}, batch: 1,
		peers: []tuning{{JetStream, 1, -1, false}}, columns: []result.Column{p50, p99},
		checks: func(ours, _ map[string]float64) []result.Check {
			return []result.Check{result.AtMost("median latency", ours["p50"], 0.002, result.Seconds)}
		},
	}}
}

func rateOver(target float64) func(ours, peer map[string]float64) []result.Check {
	return func(ours, peer map[string]float64) []result.Check {
		if len(peer) == 0 {
			return nil
		}
		return []result.Check{result.AtLeast("rate over "+JetStream, ours["rate"]/peer["rate"], target, result.Number)}
	}
}
