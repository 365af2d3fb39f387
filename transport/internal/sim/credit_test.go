package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/watermark"
)

func creditOf(p *producer) uint64 { return p.out.Stats(true).Channels[0].Credit.Bytes }

func TestAnIdleChannelsFloatingCreditIsRecalled(t *testing.T) {
	play(t, func(s stage) {
		s.addConsumers(10 * time.Microsecond)
		last := records(1, 0, 100, 5*time.Second)
		busy, quiet := s.addWriter(records(5000, 0, 1000, 0), last), s.addProducer(s.addNode(), s.consumers, last)
		s.start()
		s.await(func() bool { return s.consumers[0].received == 5000 })
		s.wait(5 * time.Millisecond)
		exclusive := creditOf(quiet)
		if got := creditOf(busy); exclusive == 0 || got <= exclusive {
			t.Fatalf("the busy channel has credit for %d bytes, and the quiet one for %d", got, exclusive)
		}
		s.wait(500 * time.Millisecond)
		if got, exclusive := creditOf(busy), creditOf(quiet); got != exclusive {
			t.Errorf("once idle it has credit for %d bytes, and the quiet one for %d", got, exclusive)
		}
	})
}

func TestAChannelWithoutExclusiveCreditGetsALoneRecordThrough(t *testing.T) {
	play(t, func(s stage) {
		s.b.buffers = recv.MinBuffers
		s.b.start()
		s.addConsumers(0)
		p := s.addWriter(records(3, 0, 100, time.Second))
		for range 31 {
			s.addProducer(s.addNode(), s.consumers, records(1, 0, 100, 5*time.Second))
		}
		s.start()
		for n := 1; n <= 3; n++ {
			s.wait(900 * time.Millisecond)
			if got := creditOf(p); got != 0 {
				t.Fatalf("the idle channel has credit for %d bytes", got)
			}
			s.await(func() bool { return len(p.log) == n })
			began := s.now
			if s.await(func() bool { return s.consumers[0].received == n }); s.now-began > 10*time.Millisecond {
				t.Errorf("record %d takes %v", n, s.now-began)
			}
		}
	})
}

func TestQueuesAreBoundedInTime(t *testing.T) {
	for _, cost := range []time.Duration{50 * time.Microsecond, time.Millisecond} {
		for _, latency := range []time.Duration{50 * time.Millisecond, 200 * time.Millisecond} {
			play(t, func(s stage) {
				for _, m := range s.machines {
					m.cfg.Latency = latency
					m.start()
				}
				s.addConsumers(cost)
				c, p := s.consumers[0], s.addWriter(records(int(1500*time.Millisecond/cost), 0, 20, 0))
				s.start()
				s.wait(500 * time.Millisecond)
				var atConsumer, inAll time.Duration
				for range 500 {
					s.wait(time.Millisecond)
					atConsumer = max(atConsumer, time.Duration(queuedAt(c))*cost)
					inAll = max(inAll, time.Duration(len(p.log)-c.received)*cost)
				}
				if atConsumer < latency/2 || atConsumer > latency*11/10 || inAll > latency*16/10 {
					t.Errorf("at %v a record and a latency of %v, up to %v of work waits at the consumer, and %v in all", cost, latency, atConsumer, inAll)
				}
			})
		}
	}
}

func TestAChannelThatOwesItsBarrierIsNotStarved(t *testing.T) {
	play(t, func(s stage) {
		s.b.buffers = recv.MinBuffers
		s.b.start()
		s.addConsumers(time.Microsecond)
		barrier := []act{{channel: send.All, event: &wire.Event{Type: wire.EventBarrier, Value: 1}}}
		flood := records(100, 0, 30_000, 0)
		early := s.addWriter(barrier, flood)
		s.addWriter(records(1, 0, 100, 50*time.Millisecond), flood, barrier)
		s.start()
		c := s.consumers[0]
		if s.await(func() bool { return c.barrier == 1 }); c.received != 101 || !early.waiting || s.now > 500*time.Millisecond {
			t.Errorf("the barrier comes after %d records and %v", c.received, s.now)
		}
	})
}

func TestASlowLinkIsHeldToTheHighWatermark(t *testing.T) {
	play(t, func(s stage) {
		const high, size = 8 << 10, 1 << 10
		gate, err := watermark.New(high, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range s.machines {
			m.size, m.cfg.Gate = size, *gate
			m.start()
		}
		p := s.path("a", "b")
		p.bandwidth, p.kernel = 200<<10, 512
		s.addConsumers(0)
		s.addWriter(records(3000, 0, 1000, 0))
		back := s.newExchange()
		back.addProducer(s.b, []*consumer{back.addConsumer(s.a, 0, habits{})}, records(3000, 0, 1000, 0))
		s.start()

		peak, crossings, above := 0, 0, false
		s.await(func() bool {
			for _, socket := range s.a.sockets {
				unsent := socket.unsent()
				if peak = max(peak, unsent); above && unsent <= high/2 {
					crossings++
				}
				above = unsent > high*3/4 || above && unsent > high/2
			}
			return !slices.ContainsFunc(s.tasks, (*task).running)
		})
		if ideal := 3000 * 1000 * time.Second / time.Duration(p.bandwidth); peak > high+2*size || crossings < 500 || s.now > ideal*12/10 {
			t.Errorf("up to %d bytes are unsent, the marks are crossed %d times, and %v of traffic takes %v", peak, crossings, ideal, s.now)
		}
	})
}

func TestOnlyASilentLinkIsTakenForBroken(t *testing.T) {
	for name, dark := range map[string]bool{"a black hole": true, "a consumer that pauses as long": false} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s stage) {
				s.addConsumers(time.Millisecond)
				s.addWriter(records(1000, 0, 1000, 0))
				s.start()
				s.wait(100 * time.Millisecond)
				if dark {
					s.darken(s.path("a", "b"), 4*liveness)
				} else {
					s.consumers[0].cost = liveness
				}
				for _, step := range []struct {
					wait time.Duration
					up   bool
				}{{liveness / 2, true}, {liveness, !dark}, {2 * liveness, !dark}} {
					s.wait(step.wait)
					if peer := s.a.node.Stats(true).Peers[0]; peer.Connected != step.up || peer.Connections != 1 {
						t.Errorf("at %v the link is %+v", s.now, peer)
					}
				}
				s.consumers[0].cost = 0
			})
		})
	}
}
