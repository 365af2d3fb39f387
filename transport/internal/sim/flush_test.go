package sim

import (
	"slices"
	"testing"
	"time"
)

func TestASaturatedWideExchangeStrandsNothingWhenItGoesIdle(t *testing.T) {
	play(t, func(s stage) {
		const producers, consumers, each, size = 16, 64, 4000, 100
		s.a.buffers = 12 * producers
		s.a.start()
		s.path("a", "b").bandwidth = 20 << 20
		s.addConsumers(make([]time.Duration, consumers)...)
		for range producers {
			script := make([]act, each)
			for i := range script {
				script[i] = act{channel: s.rng.IntN(consumers), size: size}
			}
			s.addWriter(script, records(1, 0, size, 5*time.Second))
		}
		s.start()
		s.await(func() bool {
			return !slices.ContainsFunc(s.producers, func(p *producer) bool { return len(p.log) < each })
		})
		if b := s.producers[0].out.Stats(true).Blocked; b.Pool+b.Watermark == 0 {
			t.Fatal("the producer never waits for memory or the link")
		}

		// What the pool holds has to cross the link, and a sweep has to find the rest.
		s.wait(time.Duration(s.a.cfg.Pool.Stats().InUse*s.a.size)*time.Second/(20<<20) + 50*time.Millisecond)
		read := 0
		for _, c := range s.consumers {
			read += c.received
		}
		if read != producers*each {
			t.Errorf("%d of %d records have come", read, producers*each)
		}
	})
}

func TestLoneRecordsOfManyOutputsShareSystemCalls(t *testing.T) {
	play(t, func(s stage) {
		const producers, pause, span = 100, 2 * time.Millisecond, 100 * time.Millisecond
		s.addConsumers(0)
		for i := range producers {
			s.addWriter(records(1, 0, 10, pause*time.Duration(i+1)/producers), records(400, 0, 10, pause))
		}
		s.start()
		s.wait(5 * span)
		writes := s.path("a", "b").writes
		before := writes[s.a]
		if read := s.during(span)[0]; read < int(producers*span/pause)*9/10 || writes[s.a]-before > read/5 {
			t.Errorf("%d records have come in %d writes", read, writes[s.a]-before)
		}
	})
}
