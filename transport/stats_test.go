package transport_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestStatsCountRecordsAndBytesByChannel(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out := n.Output(a, transport.OutputConfig{Subtask: 3, To: []transport.Endpoint{{Node: "b"}, {Subtask: 1}}})
		far := n.Input(b, transport.InputConfig{FirstProducer: 3})
		near := n.Input(a, transport.InputConfig{Subtask: 1, FirstProducer: 3})
		n.Receive(far)
		n.Receive(near)
		check(t, errorOf(out.WriteBatch(transport.All, records("r", 100, 99))))
		check(t, errorOf(out.WriteBatch(0, records("r", 50, 99))))
		until(t, "all is confirmed", func() bool { return out.Stats().Confirmed == 250 })

		s := a.Stats()
		if len(s.Outputs) != 1 || len(s.Inputs) != 1 || len(s.Peers) != 1 {
			t.Fatalf("got %+v", s)
		}
		o, link := s.Outputs[0], s.Peers[0]
		if o.Exchange != "x" || o.Subtask != 3 || o.Records != 250 || o.Backlog.Records != 0 || o.Buffers > o.BufferLimit {
			t.Errorf("the output has %+v", o)
		}
		for i, in := range []*transport.Input{far, near} {
			want := []uint64{150, 100}[i]
			for _, c := range []transport.ChannelStats{o.Channels[i], in.Stats().Channels[0]} {
				if c.Records != want || c.Confirmed != want || c.Bytes != 100*want || c.Local != (in == near) || !c.Open || c.Frames == 0 {
					t.Errorf("channel %d has %+v", i, c)
				}
			}
		}
		if link.Name != "b" || !link.Connected || link.Err != nil || testnet.Link(b, "a").BytesReceived < 15_000 {
			t.Errorf("the link has %+v", link)
		}
		if want := (transport.InputConfig{}).MinBuffers() + 2; s.Pool.Guaranteed != want {
			t.Errorf("the pool has %+v, want %d guaranteed", s.Pool, want)
		}
	})
}

func TestBlockedTimeIsCountedByCauseWhileAStallLasts(t *testing.T) {
	const stall = 2 * time.Second
	for name, c := range map[string]struct {
		memory, size int
		fault        func(*testnet.Relay)
		want         transport.Blocked
	}{
		"nobody reads":    {2048, 1000, func(*testnet.Relay) {}, transport.Blocked{Credit: stall}},
		"the link stalls": {2048, 1000, func(r *testnet.Relay) { r.Allow(0) }, transport.Blocked{Watermark: stall}},
		// What is sent and never acknowledged keeps its buffers.
		"the link discards": {2, bufferSize, (*testnet.Relay).Discard, transport.Blocked{Pool: stall}},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				relay := n.Relay("b")
				a, b := n.Node("a", buffers(c.memory), lowMarks), n.Node("b")
				out, in := n.Channel("x", a, b)
				warmUp(t, n, out, in, c.size)
				time.Sleep(10 * time.Millisecond) // on the fake clock
				c.fault(relay)
				flood(n, out, c.size)
				time.Sleep(time.Second)
				synctest.Wait()
				before := out.Stats()
				time.Sleep(stall)
				after := out.Stats().Blocked
				got := transport.Blocked{
					Credit: after.Credit - before.Blocked.Credit, Watermark: after.Watermark - before.Blocked.Watermark, Pool: after.Pool - before.Blocked.Pool,
				}
				if got != c.want {
					t.Errorf("got %+v, want %+v, from %+v", got, c.want, before)
				}
				relay.Mend()
			})
		})
	}
}

func TestAnInputCountsItsIdleTimeAndItsRate(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		n.Go(func() error {
			for in.Next() {
				time.Sleep(time.Millisecond) // on the fake clock
			}
			return nil
		})
		time.Sleep(3 * time.Second)
		if idle := in.Stats().Idle; idle != 3*time.Second {
			t.Errorf("it has been idle for %v", idle)
		}
		flood(n, out, 100)
		time.Sleep(2 * time.Second)
		// Both queues are bounded in time: 50 ms at the consumer and 20 ms at the producer.
		s, queued := in.Stats(), out.Stats().Records-in.Stats().Confirmed
		if s.Rate < 950 || s.Rate > 1050 || queued > 100 {
			t.Errorf("%d records are queued for %+v", queued, s)
		}
	})
}
