package compare

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shuffled/shuffled/loadtest/internal/result"
)

func straggler() Workload {
	all := Workloads()
	return all[slices.IndexFunc(all, func(w Workload) bool { return w.Name == "straggler" })]
}

func TestWorkloadsMatchTheBuiltInScenarios(t *testing.T) {
	for _, w := range Workloads() {
		stacks := w.Stacks(Peers)
		for _, stack := range stacks {
			if _, err := w.on(stack, 1); err != nil {
				t.Errorf("%s on %s: %v", w.Name, stack, err)
			}
		}
		for _, target := range w.targets {
			for _, peer := range target.peers {
				if !slices.Contains(stacks, peer) {
					t.Errorf("%s has a target for %s, which never runs it", w.Name, peer)
				}
			}
		}
	}
}

func TestFlinkGetsTheSameStraggler(t *testing.T) {
	for peer, adaptive := range map[string]string{Flink: "false", FlinkAdaptive: "true", FlinkStock: "true"} {
		s, err := straggler().on(peer, 1)
		if err != nil {
			t.Fatal(err)
		}
		job := flinkJob(&s.Runs[0].Workload)
		const fast, slow = 20 * time.Microsecond, 200 * time.Microsecond
		if job.Producers != 2 || job.Size != 100 || job.Rate != 0 || !slices.Equal(job.Costs, []time.Duration{fast, fast, fast, slow}) {
			t.Errorf("%s: %+v", peer, job)
		}
		if got := job.Settings["taskmanager.network.adaptive-partitioner.enabled"]; got != adaptive {
			t.Errorf("%s: the adaptive partitioner is %q", peer, got)
		}
	}
}

func TestChecks(t *testing.T) {
	got := map[string]bool{}
	for _, c := range straggler().checks([]result.Run{
		{Name: "shuffled", Metrics: map[string]float64{"rate": 100, "p99": 0.05}},
		{Name: FlinkAdaptive, Metrics: map[string]float64{"rate": 102, "jit": 0.5}},
		{Name: FlinkStock, Metrics: map[string]float64{"rate": 99, "p99": 1, "jit": 0}},
	}) {
		got[c.Name] = c.OK()
	}
	if diff := cmp.Diff(map[string]bool{
		"rate over flink-adaptive": false, "p99 over flink-adaptive": false, "flink-adaptive was warm: time spent compiling": false,
		"rate over flink-stock": true, "p99 over flink-stock": true, "flink-stock was warm: time spent compiling": true,
	}, got); diff != "" {
		t.Error(diff)
	}
}
