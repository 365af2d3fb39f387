package foreign

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

func TestAPeerIsMeasuredAfterItsWarmup(t *testing.T) {
	run := Delivery{Received: []Received{
		{Timeline: measure.Timeline{999, 10, 20}, Latencies: []time.Duration{time.Millisecond}},
		{Timeline: measure.Timeline{999, 5, 5}},
	}}.Measure(&scenario.Workload{Size: 10, Warmup: measure.Bin, Duration: 2 * measure.Bin})
	want := map[string]float64{"rate": 2000, "bytes": 20000, "p50": 0.001, "p98": 0.001, "p99": 0.001, "p99.9": 0.001, "max": 0.001}
	if !maps.Equal(run.Metrics, want) || !slices.Equal(run.Shares, []float64{0.75, 0.25}) {
		t.Errorf("%v, shares %v", run.Metrics, run.Shares)
	}
}
