package link_test

import (
	"flag"
	"os"
	"testing"

	"github.com/shuffled/shuffled/internal/core/link"
	"github.com/shuffled/shuffled/internal/testkit/sim"
)

var (
	seeds  = flag.Uint64("seeds", 500, "how many seeds the simulation runs")
	from   = flag.Uint64("from", 1, "the first of those seeds")
	replay = flag.Uint64("seed", 0, "run only this seed of the simulation, with a trace")
	most   = flag.Int("failures", 5, "how many failing seeds end the simulation")
)

var inside = sim.Options{Audit: link.Audit, Tick: link.TickWithoutHelp}

func TestSimulation(t *testing.T) {
	opts, first, count := inside, *from, *seeds
	if *replay != 0 {
		opts.Trace, first, count = os.Stdout, *replay, 1
	}
	for seed, failures := first, 0; seed < first+count && failures < *most; seed++ {
		if err := sim.Run(seed, opts); err != nil {
			failures++
			t.Errorf("seed %d: %v\nreplay it with: go test ./internal/core/link -run Simulation -seed %d", seed, err, seed)
		}
	}
}
