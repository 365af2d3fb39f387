package admin

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/hotkeys"
)

// A stream sends keys through a sampler, half a second at a time.
type stream struct {
	sampler *hotkeys.Sampler
	recent  recentKeys
	now     time.Time
	status  SenderStatus
}

func newStream() *stream { return &stream{sampler: NewKeySampler()} }

func (s *stream) send(ticks, perTick int, key func() string) *stream {
	for range ticks {
		for range perTick {
			if s.sampler.Wants() {
				s.sampler.Add([]byte(key()), 0)
			}
		}
		s.now, s.status.Records = s.now.Add(samplePeriod), s.status.Records+uint64(perTick)
		s.status.Keys, s.status.Sample = s.recent.frequent(s.sampler.Take(), s.now, s.status.Records)
	}
	return s
}

func hottest(workers []WorkerStatus, streams ...*stream) HotKey {
	j := JobStatus{Workers: workers}
	for _, s := range streams {
		j.Senders = append(j.Senders, s.status)
	}
	if k := hotKey(&j); k != nil {
		return *k
	}
	return HotKey{}
}

func among(keys int) func() string { return func() string { return strconv.Itoa(rand.IntN(keys)) } }

// mixed gives one key a share of the records, and each of the others a key of its own.
func mixed(key string, share float64) func() string {
	return func() string {
		if rand.Float64() < share {
			return key
		}
		return among(math.MaxInt)()
	}
}

func TestEvenKeysAreNeverHot(t *testing.T) {
	for _, workers := range []int{2, 8, 64, 4096} {
		for _, records := range []int{1, 10, 100, 5000, 200_000} {
			for range min(10, 400_000/records) {
				if k := hottest(make([]WorkerStatus, workers), newStream().send(2, records, among(100*workers))); k.Key != "" {
					t.Fatalf("%d records for %d workers have %+v", 2*records, workers, k)
				}
			}
		}
	}
	if k := hottest(make([]WorkerStatus, 4), newStream().send(10, 500, among(4))); k.Key != "" {
		t.Errorf("as many even keys as workers have %+v", k)
	}
}

func TestAHotKeyIsFoundAtAnyRate(t *testing.T) {
	for _, perTick := range []int{30, 1000, 1_000_000} {
		k := hottest(make([]WorkerStatus, 4), newStream().send(10, perTick, mixed("whale", 0.6)))
		if k.Key != "whale" || math.Abs(k.Share-0.6) > 0.2 {
			t.Errorf("at %d records a tick, got %+v", perTick, k)
		}
	}
}

func TestAHotKeyIsFoundInATrickle(t *testing.T) {
	s := newStream().send(1, 200_000, mixed("old", 1)).send(2*maxGap+leastSample, 1, mixed("whale", 1))
	if k := hottest(make([]WorkerStatus, 2), s); k.Key != "whale" || k.Share != 1 {
		t.Errorf("got %+v", k)
	}
}

func TestOnlyRecentKeysAreHot(t *testing.T) {
	idle, busy := make([]WorkerStatus, 4), []WorkerStatus{{Busy: 1}, {Subtask: 1}}
	s := newStream().send(1, 200_000, mixed("old", 1)).send(10, 200, mixed("new", 0.6))
	if k := hottest(idle, s); k.Key != "new" {
		t.Errorf("got %+v", k)
	}
	s.send(60, 0, nil)
	if k := hottest(idle, s); k.Key != "" {
		t.Errorf("long after the last record, got %+v", k)
	}
	if k := hottest(busy, s); k.Key != "new" {
		t.Errorf("while its worker holds the sender up, got %+v", k)
	}
	if k := hottest(busy, s, newStream().send(4, 200, among(1000))); k.Key != "" {
		t.Errorf("beside a sender that is going on, got %+v", k)
	}
}

func TestKeysAreWeighedOverAllSenders(t *testing.T) {
	workers := make([]WorkerStatus, 4)
	few := newStream().send(4, 100, mixed("whale", 1))
	if k := hottest(workers, few, newStream().send(4, 10_000, among(1000))); k.Key != "" {
		t.Errorf("a key of the lesser sender is %+v", k)
	}
	many := newStream().send(4, 16_000, mixed("whale", 0.5))
	if k := hottest(workers, few, many); k.Key != "whale" || math.Abs(k.Share-0.5) > 0.1 {
		t.Errorf("got %+v", k)
	}
}
