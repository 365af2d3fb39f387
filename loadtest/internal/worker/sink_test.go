package worker

import (
	"testing"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

// lateJob returns the consumers' node of a run that started an hour ago.
func lateJob(t *testing.T, text string) *Job {
	t.Helper()
	s, err := scenario.Parse("test", []byte("version: 1\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	j, err := newJob(t.Context(), nil, nil, Assignment{Node: "b", Workload: s.Runs[0].Workload})
	if err != nil {
		t.Fatal(err)
	}
	j.Clock = measure.NewClock(time.Now().Add(-time.Hour).UnixNano())
	return j
}

func record(producer int, stamp time.Duration) []byte {
	r := measure.NewRecord(100)
	measure.PutHeader(r, measure.FirstID(producer), stamp)
	return r
}

func TestARecordThatComesAfterTheEndIsTimed(t *testing.T) {
	j := lateJob(t, "")
	j.Sinks[0].Take(record(0, 2*time.Second))
	j.Sinks[0].consumed()
	if j.latencies.Count() != 1 || j.latencies.Percentile(100) < 59*time.Minute {
		t.Errorf("%d samples, of up to %v", j.latencies.Count(), j.latencies.Percentile(100))
	}
}

func TestARecordFromAnothersProducerIsCaught(t *testing.T) {
	j := lateJob(t, "route: forward\nproducers: {a: 2}\nconsumers: {b: 2}")
	for consumer, s := range j.Sinks {
		s.Take(record(0, measure.Unstamped))
		if got := s.consumed().Damaged; got != uint64(consumer) {
			t.Errorf("consumer %d found %d records astray", consumer, got)
		}
	}
}

func TestARecordFromAPausedProducerIsCaught(t *testing.T) {
	p := &pauser{round: 4}
	p.paused.Store(true)
	for producer := range 6 {
		if err := p.took(record(producer, measure.Unstamped)); (err != nil) != (producer == 1 || producer == 4) {
			t.Errorf("producer %d: %v", producer, err)
		}
	}
}
