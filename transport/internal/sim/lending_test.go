package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport/internal/recv"
)

func TestAStoppedConsumerKeepsOnlyTheSlabsThatItIsIn(t *testing.T) {
	for name, consumers := range map[string]int{"runs": 2, "lists": 20} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s stage) {
				s.b.slabSize, s.path("a", "b").bandwidth = 128<<10, 10<<20
				s.b.start()
				s.addConsumers(make([]time.Duration, consumers)...)
				var script []act
				for i := range 4000 * consumers {
					script = append(script, act{channel: i % consumers, size: 1000 / consumers})
				}
				s.addWriter(script, records(1, 0, 1, 5*time.Second))
				s.start()
				stopped, slabs := s.consumers[0], s.b.cfg.Slabs
				s.await(func() bool { return stopped.received > 3000 })
				stopped.cost = time.Second / 4
				s.wait(60 * time.Millisecond)
				before, read := slabs.Lent(), stopped.received
				s.wait(300 * time.Millisecond)
				its := max(len(stopped.frame.Pages), 1)
				if after := slabs.Lent(); stopped.received != read || before <= its || after > its {
					t.Errorf("it is in %d slabs, and keeps %d and then %d, having read %d more records", its, before, after, stopped.received-read)
				}
				stopped.cost = 0
			})
		})
	}
}

func TestBatchesThatHoldAllThatIsLentOutlastACutAndStopNobody(t *testing.T) {
	play(t, func(s stage) {
		s.b.slabs, s.b.slabSize = 4, 128<<10
		s.b.start()
		s.shaken = true
		s.addConsumer(s.b, 0, habits{holds: forLong})
		s.addWriter(records(3000, 0, 1000, 0))
		other := s.newExchange()
		reader := other.addConsumer(s.b, 0, habits{})
		other.addProducer(s.a, []*consumer{reader}, slices.Concat(records(1, 0, 1, 10*time.Millisecond), records(3000, 0, 1000, 0)))
		s.start()
		s.await(func() bool { return s.b.cfg.Slabs.Lent() >= 3 && reader.received > 0 })
		s.cut()
		s.await(func() bool { return reader.over })
		if link := s.a.node.Stats(false).Peers[0]; link.Connections != 2 || s.now > 100*time.Millisecond {
			t.Errorf("the other exchange ends after %v, and the link is %+v", s.now, link)
		}
	})
}

func TestOneBatchNeverKeepsTheNextFromAnInputWithTheLeastMemory(t *testing.T) {
	play(t, func(s stage) {
		s.b.buffers, s.b.slabs = 17*recv.MinBuffers, 0
		s.b.start()
		for i := range 17 {
			s.addConsumer(s.b, i, habits{holds: untilNext})
		}
		script := records(1000, 0, 0, 0)
		for i := range script {
			script[i].size = s.spread(100, 30_000)
		}
		s.addWriter(script)
		s.start()
	})
}
