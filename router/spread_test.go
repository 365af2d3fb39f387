package router_test

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

const (
	pacedConsumers = 8
	recordCost     = time.Millisecond
	spreadFor      = 3 * time.Second
)

// A spreading is what came of writing keys to paced consumers, on a fake clock.
type spreading struct {
	capacity float64                 // the part of it that was used
	reached  map[uint64]map[int]bool // the consumers of each key, in the last second
}

// spread writes the keys that draw gives for each moment, with a pause after each.
func spread(t *testing.T, pause time.Duration, draw func(*rand.Rand, time.Duration) uint64) spreading {
	t.Helper()
	s := spreading{reached: map[uint64]map[int]bool{}}
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out := n.Output(a, transport.OutputConfig{To: testnet.To(b, pacedConsumers)})
		w, err := router.ByKey(out, router.KeyConfig{Spread: true})
		testnet.Check(t, err)
		began, read, written := time.Now(), 0, 0
		var mu sync.Mutex
		var consumers []*testnet.Task
		for i := range pacedConsumers {
			in := n.Input(b, transport.InputConfig{Subtask: i})
			consumers = append(consumers, n.Go(func() error {
				for in.Next() {
					mu.Lock()
					read++
					if key := binary.BigEndian.Uint64(in.Record()); time.Since(began) > spreadFor-time.Second {
						if s.reached[key] == nil {
							s.reached[key] = map[int]bool{}
						}
						s.reached[key][i] = true
					}
					mu.Unlock()
					time.Sleep(recordCost)
				}
				return in.Err()
			}))
		}
		for rng := rand.New(rand.NewPCG(1, 2)); time.Since(began) < spreadFor; written++ {
			key := binary.BigEndian.AppendUint64(nil, draw(rng, time.Since(began)))
			testnet.Check(t, w.Write(key, key))
			time.Sleep(pause)
		}
		mu.Lock()
		s.capacity = float64(read) * recordCost.Seconds() / spreadFor.Seconds() / pacedConsumers
		mu.Unlock()
		testnet.Check(t, out.Finish(n.Ctx))
		for _, c := range consumers {
			c.Wait()
		}
		if read != written {
			t.Errorf("%d records of %d were read", read, written)
		}
	})
	return s
}

// skewed gives one key so much of the records, and the rest to keys from 100 on.
func skewed(rng *rand.Rand, hot uint64, share float64) uint64 {
	if rng.Float64() < share {
		return hot
	}
	return 100 + rng.Uint64N(1000)
}

func (s spreading) checkHome(t *testing.T, from, to uint64) {
	t.Helper()
	for key, consumers := range s.reached {
		if key >= from && key < to && len(consumers) > 1 {
			t.Errorf("key %d went to %d consumers", key, len(consumers))
		}
	}
}

func TestAHotKeyIsSpreadAndNoOther(t *testing.T) {
	for name, draw := range map[string]func(*rand.Rand, time.Duration) uint64{
		"steady": func(rng *rand.Rand, _ time.Duration) uint64 { return skewed(rng, 0, 0.6) },
		"moving": func(rng *rand.Rand, at time.Duration) uint64 { return skewed(rng, uint64(at/time.Second), 0.6) },
		"zipf":   func(rng *rand.Rand, _ time.Duration) uint64 { return rand.NewZipf(rng, 1.1, 1, 10_000).Uint64() },
	} {
		t.Run(name, func(t *testing.T) {
			s := spread(t, 0, draw)
			if s.capacity < 0.9 {
				t.Errorf("the consumers work at %.2f of their capacity", s.capacity)
			}
			s.checkHome(t, 20, 1<<20)
		})
	}
}

func TestAHotKeyTakesOnlyTheConsumersThatItNeeds(t *testing.T) {
	for pause, most := range map[time.Duration]int{recordCost: 1, recordCost * 2 / 5: 3} {
		s := spread(t, pause, func(rng *rand.Rand, _ time.Duration) uint64 { return skewed(rng, 0, 0.6) })
		if got := len(s.reached[0]); got > most {
			t.Errorf("with a record every %v, the key goes to %d consumers", pause, got)
		}
	}
}

func TestAKeyThatCoolsGoesHome(t *testing.T) {
	s := spread(t, 0, func(rng *rand.Rand, at time.Duration) uint64 {
		if at < time.Second {
			return skewed(rng, 0, 0.6)
		}
		return skewed(rng, 0, 0.005)
	})
	if got := len(s.reached[0]); got != 1 {
		t.Errorf("it goes to %d consumers", got)
	}
}

func TestEvenKeysAreNotSpread(t *testing.T) {
	for _, keys := range []uint64{30, 1000} {
		spread(t, 0, func(rng *rand.Rand, _ time.Duration) uint64 { return rng.Uint64N(keys) }).checkHome(t, 0, keys)
	}
}
