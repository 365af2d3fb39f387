package sim

import (
	"bytes"
	"flag"
	"os"
	"testing"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

var (
	seeds = flag.Uint64("seeds", 100, "how many seeds the simulation runs")
	from  = flag.Uint64("from", 1, "the first of those seeds")
	only  = flag.Uint64("seed", 0, "run only this seed of the simulation, with a trace")
	most  = flag.Int("failures", 5, "how many failing seeds end the simulation")
)

func TestSimulation(t *testing.T) { runSeeds(t, Run, *seeds) }

func runSeeds(t *testing.T, run func(uint64, Options) error, count uint64) {
	t.Helper()
	opts, first := Options{}, *from
	if *only != 0 {
		opts.Trace, first, count = os.Stdout, *only, 1
	}
	for seed, failures := first, 0; seed < first+count && failures < *most; seed++ {
		if err := run(seed, opts); err != nil {
			failures++
			t.Errorf("seed %d: %v\nreplay it with: go test ./transport/internal/sim -run %s -seed %d", seed, err, t.Name(), seed)
		}
	}
}

func TestASeedGivesTheSameRun(t *testing.T) {
	for seed := range min(*seeds/10, 100) {
		var first, second bytes.Buffer
		for _, trace := range []*bytes.Buffer{&first, &second} {
			if err := Run(seed, Options{Trace: trace}); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		if !bytes.Equal(first.Bytes(), second.Bytes()) {
			t.Errorf("seed %d gives two different traces", seed)
		}
	}
}

func TestSabotageIsCaught(t *testing.T) {
	skip := func(kind wire.Kind) func(*wire.Frame, bool) {
		return func(f *wire.Frame, _ bool) {
			if f.Kind == kind {
				*f = wire.Frame{Kind: wire.KindNote}
			}
		}
	}
	for name, tamper := range map[string]func(*wire.Frame, bool){
		"resuming a frame late": func(f *wire.Frame, first bool) {
			if first && f.Args[0] > 0 {
				f.Args[0]++
			}
		},
		"resuming a frame early": func(f *wire.Frame, first bool) {
			if first && f.Args[0] > 0 {
				f.Args[0]--
			}
		},
		"credit that was not granted": func(f *wire.Frame, _ bool) {
			if f.Kind == wire.KindGrants {
				var raised []byte
				for _, g := range grantsOf(f) {
					g.Limit.Bytes += 1024
					raised = g.Append(raised)
				}
				f.Payload = raised
			}
		},
		"credit that is never asked for": skip(wire.KindBacklog),
		"credit that is never returned":  skip(wire.KindReturn),
		"a lost event":                   skip(wire.KindEvent),
		"a changed byte": func(f *wire.Frame, _ bool) {
			if f.Kind == wire.KindData && f.Codec == 0 && f.Size > 100 {
				f.Payload[f.Size-1]++
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			const seeds = 300
			for seed := range uint64(seeds) {
				if err := Run(seed, Options{Tamper: tamper}); err != nil {
					if err := Run(seed, Options{Tamper: func(*wire.Frame, bool) {}}); err != nil {
						t.Fatalf("seed %d fails without the sabotage too: %v", seed, err)
					}
					t.Logf("seed %d: %.200v", seed, err)
					return
				}
			}
			t.Errorf("it passes %d seeds", seeds)
		})
	}
}
