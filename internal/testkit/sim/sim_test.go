package sim

import (
	"bytes"
	"testing"

	"github.com/shuffled/shuffled/internal/core/wire"
)

// The many seeds are run by package link's tests, which can audit a node's insides.

func TestASeedGivesTheSameRun(t *testing.T) {
	for seed := range uint64(30) {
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
				*f = wire.Frame{Kind: wire.KindSkip}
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
			if f.Kind == wire.KindCredit {
				m := f.Credit()
				m.ByteLimit += 1024
				*f = m.Frame(f.Channel)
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
