package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/send"
)

func TestASlowConsumerHasTheSmallestShareUntilItRecovers(t *testing.T) {
	play(t, func(s stage) {
		const cost = 200 * time.Microsecond
		s.load = true
		s.addConsumers(cost, cost, cost, 10*cost)
		s.addWriter(records(20_000, send.Any, 100, 0))
		s.addWriter(records(20_000, send.Any, 100, 0))
		s.start()
		s.wait(300 * time.Millisecond)

		// Each takes what it can: the slow one holds nobody up, and hoards nothing.
		slow := s.consumers[3]
		counts := s.during(500 * time.Millisecond)
		if slices.Min(counts[:3]) < 2400 || counts[3] < 200 || counts[3] > 300 {
			t.Errorf("consumers that can take 2500, 2500, 2500 and 250 records take %v", counts)
		}
		if queued := queuedAt(slow); time.Duration(queued)*slow.cost > 2*credit.MinLatency {
			t.Errorf("%d records wait for the slow consumer", queued)
		}

		slow.cost = cost
		s.wait(300 * time.Millisecond)
		if counts := s.during(500 * time.Millisecond); slices.Min(counts) < 2400 {
			t.Errorf("after the recovery, consumers that can take 2500 records each take %v", counts)
		}
	})
}

func queuedAt(c *consumer) (records uint64) {
	for _, ch := range c.in.Stats(true).Channels {
		records += ch.Backlog.Records
	}
	return records
}

func TestLoneRecordsOfManyProducersReachEveryConsumer(t *testing.T) {
	for name, pause := range map[string]time.Duration{"as the channels open": 0, "once they are open": 50 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s stage) {
				s.load = true
				s.addConsumers(make([]time.Duration, 8)...)
				for range 64 {
					s.addWriter(records(1, send.Any, 100, pause))
				}
				s.start()
				if counts := s.during(time.Second); slices.Min(counts) < 4 {
					t.Errorf("the consumers get %v", counts)
				}
			})
		})
	}
}

func TestTiedConsumersShareATrickleEvenly(t *testing.T) {
	for stuck := range 4 {
		play(t, func(s stage) {
			s.load = true
			s.addConsumers(0, 0, 0, 0)
			s.consumers[stuck].cost = 5 * time.Second
			s.addWriter(records(400, send.Any, 100, 5*time.Millisecond))
			s.start()
			s.wait(100 * time.Millisecond)
			counts := s.during(1500 * time.Millisecond)
			others := slices.Delete(slices.Clone(counts), stuck, stuck+1)
			if counts[stuck] != 0 || slices.Min(others) < 95 || slices.Max(others) > 105 {
				t.Errorf("while consumer %d has no credit, 300 records go %v", stuck, counts)
			}
		})
	}
}

func TestIdlenessDoesNotShrinkTheWindow(t *testing.T) {
	play(t, func(s stage) {
		const (
			roundTrip = 10 * time.Millisecond
			burst     = 1000
		)
		s.load, s.path("a", "b").delay = true, roundTrip/2
		s.addConsumers(10*time.Microsecond, 10*time.Microsecond)
		once := slices.Concat(records(1, send.Any, 100, 990*time.Millisecond), records(burst-1, send.Any, 100, 10*time.Microsecond))
		p := s.addWriter(slices.Repeat(once, 10))
		s.start()
		var trips []time.Duration
		for i := range 10 {
			s.await(func() bool { return len(p.log) > i*burst })
			began := s.now
			s.await(func() bool { return s.consumers[0].received+s.consumers[1].received == (i+1)*burst })
			trips = append(trips, (s.now-began)/roundTrip)
		}
		if trips[9] > trips[1] || trips[9] >= trips[0] {
			t.Errorf("the bursts take %d round trips", trips)
		}
	})
}
