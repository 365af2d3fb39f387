package transport_test

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

func TestCreditFollowsAFallInSpeed(t *testing.T) {
	for name, cost := range map[string]time.Duration{"slow": 2 * time.Millisecond, "stuck": time.Minute} {
		t.Run(name, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				out, in := n.Channel("x", a, b)
				fall := time.Now().Add(time.Second)
				var read atomic.Uint64
				consumer := n.Go(func() error {
					for in.Next() {
						read.Add(1)
						if time.Now().After(fall) && time.Since(fall) < time.Second {
							time.Sleep(cost)
						}
					}
					return in.Err()
				})
				var written uint64
				out.SetDeadline(fall.Add(900 * time.Millisecond))
				for ; time.Since(fall) < 900*time.Millisecond && out.Write(0, make([]byte, 20)) == nil; written++ {
					time.Sleep(time.Second / 2000)
				}
				// Without a recall it would be all of the 1,800 that the consumer has not kept up with.
				if queued := written - read.Load(); queued > 300 {
					t.Errorf("%d records are queued", queued)
				}
				n.Send(out, nil).Wait()
				consumer.Wait()
			})
		})
	}
}

// stopping opens a rerouting exchange whose consumer 0 stops at its first record after stop is set, until
// goOn is closed. The consumers return the records and the custom events' data that they have read.
type stopping struct {
	out       *transport.Output
	stop      atomic.Bool
	goOn      chan struct{}
	read      atomic.Int64
	frame     atomic.Int64 // records of the one that it is in
	consumers []*testnet.Task
	got       [3][][]byte
}

func newStopping(t *testing.T, n *testnet.Net) *stopping {
	t.Helper()
	a, b := n.Pair()
	s := &stopping{goOn: make(chan struct{})}
	s.out, _ = balanced(t, n, a, transport.OutputConfig{To: to(b, len(s.got)), Reroute: true})
	for i := range s.got {
		in := n.Input(b, transport.InputConfig{Subtask: i, Events: true})
		s.consumers = append(s.consumers, n.Go(func() error {
			for in.Next() {
				if in.Rerouted() {
					t.Error("a record is marked as a possible repeat")
				}
				s.got[i] = append(s.got[i], in.Copy())
				if in.Event() == nil {
					s.read.Add(1)
				}
				if i == 0 && s.stop.Swap(false) {
					s.frame.Store(int64(in.Buffered()))
					<-s.goOn
				}
			}
			return in.Err()
		}))
	}
	return s
}

func (s *stopping) write(t *testing.T, all [][]byte) {
	t.Helper()
	check(t, errorOf(s.out.WriteBatch(transport.Any, all)))
}

func (s *stopping) finish(n *testnet.Net) {
	close(s.goOn)
	n.Send(s.out, nil).Wait()
	for _, c := range s.consumers {
		c.Wait()
	}
}

func TestAStoppedConsumerHandsBackWhatItHasNotBegun(t *testing.T) {
	for size, count := range map[int]int{100: 10_000, 10 * bufferSize: 60} {
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			s, all := newStopping(t, n), records("r", count, size)
			s.write(t, all[:count/2])
			s.stop.Store(true)
			s.write(t, all[count/2:])
			time.Sleep(100 * time.Millisecond)
			if stranded := int64(count) - s.read.Load(); stranded != s.frame.Load() || s.stop.Load() {
				t.Errorf("%d records of %d bytes are unread, and %d are in its frame", stranded, size, s.frame.Load())
			}
			s.finish(n)
			same(t, sorted(s.got[:]...), sorted(all))
		})
	}
}

func TestRecordsAreNotHandedBackPastAnEvent(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		s := newStopping(t, n)
		s.write(t, records("a", 5000, 100))
		s.stop.Store(true)
		s.write(t, records("a", 5000, 100))
		emit(t, s.out, transport.EventCustom, 0)
		s.write(t, records("b", 5000, 100))
		time.Sleep(time.Second)
		s.finish(n)
		for i, got := range s.got {
			want := byte('a')
			for _, record := range got {
				if record == nil {
					want = 'b'
				} else if record[0] != want {
					t.Fatalf("consumer %d has %.10q on the wrong side of the event", i, record)
				}
			}
		}
	})
}

func TestRecordsThatAreHandedBackLeaveNothingInTheQueue(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		in := n.Input(n.Node("b"), transport.InputConfig{Events: true})
		p := newRawPeer(t, n)
		p.open("x")
		heap := func() int {
			synctest.Wait()
			runtime.GC()
			var m runtime.MemStats
			runtime.ReadMemStats(&m)
			return int(m.HeapAlloc)
		}
		custom := on(1, (&wire.Event{Type: wire.EventCustom, Value: 7}).Frame())
		p.send(dataFrame("\x01a", 1), dataFrame("\x01b", 1), custom, on(1, wire.Reclaim(1)), dataFrame("\x01c", 1))
		synctest.Wait()
		expect(t, in, "a", "<custom 7>", "c")
		expectQuiet(t, in)
		before := heap()
		for range 50 {
			p.send(slices.Repeat([]wire.Frame{dataFrame("\x01b", 1), on(1, wire.Reclaim(1))}, 1000)...)
		}
		if grown := heap() - before; grown > 2<<20 {
			t.Errorf("the heap has grown by %d bytes", grown)
		}
		p.send(dataFrame("\x01d", 1))
		expect(t, in, "d")
	})
}

func TestAProducerThatOpensLaterPassesAStoppedConsumerBy(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		stopped := n.Input(b, transport.InputConfig{Producers: 2})
		healthy := n.Receive(n.Input(b, transport.InputConfig{Subtask: 1, Producers: 2}))
		var outs []*transport.Output
		for p, node := range []*transport.Node{a, b} {
			out, _ := balanced(t, n, node, transport.OutputConfig{Subtask: p, To: to(b, 2), Reroute: true})
			untilOpen(t, out)
			check(t, errorOf(out.WriteBatch(transport.Any, records("r", 1000, 100))))
			time.Sleep(time.Second)
			if s := out.Stats(); s.Confirmed != s.Records {
				t.Errorf("%d of producer %d's records are stranded", s.Records-s.Confirmed, p)
			}
			outs = append(outs, out)
		}
		rest := n.Receive(stopped)
		finished := n.Send(outs[0], nil)
		n.Send(outs[1], nil).Wait()
		finished.Wait()
		if got := len(rest.Wait()) + len(healthy.Wait()); got != 2000 {
			t.Errorf("%d records have come", got)
		}
	})
}
