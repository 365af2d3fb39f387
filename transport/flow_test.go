package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestALoneRecordGetsThroughToAnInputWithTheLeastMemory(t *testing.T) {
	const producers = 64
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a"), n.Node("b", buffers(2))
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: producers})
		for _, i := range []int{0, 63, 0, 17} {
			time.Sleep(time.Minute) // on the fake clock
			start := time.Now()
			write(t, outs[i], "lone")
			if expect(t, in, "lone"); time.Since(start) > 0 {
				t.Errorf("it waited %v for a timer", time.Since(start))
			}
		}
	})
}

func TestAConsumerOpensAfterItsProducerHasBorrowedAllItCan(t *testing.T) {
	want := records("r", 100, bufferSize)
	for size := 2; size <= 12; size++ {
		t.Run(fmt.Sprint(size, " buffers"), func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				a := n.Node("a", buffers(size))
				out := n.Output(a, transport.OutputConfig{To: to(a, 1)})
				sent := n.Send(out, want)
				synctest.Wait()
				in, err := a.OpenInput(n.Ctx, transport.InputConfig{Exchange: "x", Producers: 1})
				if err != nil && size < 8 {
					fails(t, err, transport.ErrMemory, "2 buffers are needed", "memory must be at least")
					return
				}
				check(t, err)
				defer in.Close()
				same(t, n.Receive(in).Wait(), want)
				sent.Wait()
			})
		})
	}
}

func TestAFloodedChannelThatIsNeverReadHoldsUpNoOtherAndCanBeCancelled(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(buffers(32))
		stuck, unread := n.Channel("stuck", a, b)
		warmUp(t, n, stuck, unread, 10_000)
		flooding := flood(n, stuck, 10_000)
		untilStuck(t, stuck)

		out, in := n.Channel("free", a, b)
		n.Transfer(out, in, records("r", 1000, 3000))
		unread.Abort(errReason)
		fails(t, flooding.Err(), transport.ErrAborted, `"stuck"`, errReason.Error())
		if links := testnet.Link(a, "b").Connections; n.Kind != testnet.Local && links != 1 {
			t.Errorf("there have been %d connections", links)
		}
	})
}

// tinySockets shrinks the kernel's send buffers, so that writes are taken in part.
func tinySockets(n *testnet.Net) func(*transport.Config) {
	return func(c *transport.Config) {
		if c.Listen == "" {
			return
		}
		c.Listener, c.Listen = shrinkingListener{n.Listen(c.Listen)}, ""
		c.Dial = func(ctx context.Context, addr string) (net.Conn, error) { return shrink(n.Dial(ctx, addr)) }
	}
}

type shrinkingListener struct{ net.Listener }

func (l shrinkingListener) Accept() (net.Conn, error) { return shrink(l.Listener.Accept()) }

func shrink(c net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return c, c.(*net.TCPConn).SetWriteBuffer(4 << 10)
}

func lowMarks(c *transport.Config) { c.HighWatermark = 16 << 10 }

func TestNodesWithTinySocketsFloodEachOtherPastBothWatermarks(t *testing.T) {
	want := records("r", 60, 100, 20_000, 3*bufferSize)
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(tinySockets(n), lowMarks)
		there, atB := n.Channel("there", a, b)
		back, atA := n.Channel("back", b, a)
		sent, got := n.Send(there, want), n.Receive(atB)
		n.Transfer(back, atA, want)
		same(t, got.Wait(), want)
		sent.Wait()
		if peakA, peakB := testnet.Link(a, "b").PeakUnsent, testnet.Link(b, "a").PeakUnsent; min(peakA, peakB) < 16<<10 {
			t.Errorf("the unsent bytes reached only %d and %d", peakA, peakB)
		}
	})
}

// Each record meets an idle connection, so its producer writes it, and is far more
// than the kernel takes at once, so the event loop has to finish it.
func TestAWriteThatTheKernelTakesInPartIsCompleted(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	a, b := n.Pair(tinySockets(n))
	out, in := n.Channel("x", a, b)
	for _, record := range records("r", 12, 300_000) {
		until(t, "the connection is idle", func() bool {
			link := testnet.Link(a, "b")
			return link.Connected && link.Unsent == 0 && a.Stats().LargeBytes == 0
		})
		write(t, out, string(record))
		expect(t, in, string(record))
	}
}

func TestWritingResumesEachOfAThousandTimesThatTheWatermarkIsCrossed(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(func(c *transport.Config) { c.BufferSize, c.HighWatermark = 1<<10, 1<<10 })
		out, in := n.Channel("x", a, b)
		record := string(records("r", 1, 2<<10)[0]) // its first frame reaches the mark
		warmUp(t, n, out, in, len(record))
		// A wait that begins and ends at one reading of the clock does not show, so a few rounds do not count.
		for round, crossed := 0, 0; crossed < 1000; round++ {
			before := out.Stats().Channels[0].Blocked.Watermark
			write(t, out, record)
			expect(t, in, record)
			if out.Stats().Channels[0].Blocked.Watermark != before {
				crossed++
			} else if round-crossed > 500 {
				t.Fatalf("the watermark held something back in only %d of %d rounds", crossed, round)
			}
		}
		until(t, "the sender's memory is free", func() bool {
			s := a.Stats()
			return s.LargeBytes+s.Pool.InUse+s.Peers[0].Unsent == 0
		})
	})
}

func TestALargeRecordMeetsLittleCreditAndAPausedConsumer(t *testing.T) {
	want := records("r", 1, 5<<20)
	for _, cancel := range []bool{true, false} {
		t.Run(fmt.Sprint("cancel=", cancel), func(t *testing.T) {
			testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair(buffers(10)) // which backs four buffers of credit
				ready := make(chan struct{}, 1)
				outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Ready: ready})
				sent := n.Send(outs[0], want)
				until(t, "the record is on its way", func() bool { return outs[0].Stats().Channels[0].Bytes > 0 })
				in.Pause(transport.Endpoint{Node: a.Name()})
				expectNothing(t, in, 1)
				if cancel {
					outs[0].Abort(errReason)
					fails(t, sent.Err(), errReason)
				} else {
					in.Resume(transport.Endpoint{Node: a.Name()})
				}
				got := receiveMore(in)
				for errors.Is(in.Err(), transport.ErrWouldBlock) {
					<-ready
					got = append(got, receiveMore(in)...)
				}
				if cancel {
					fails(t, in.Err(), transport.ErrAborted, errReason.Error())
					same(t, got, nil)
				} else {
					check(t, in.Err())
					same(t, got, want)
					sent.Wait()
				}
			})
		})
	}
}

func receiveMore(in *transport.Input) (got [][]byte) {
	for in.Next() {
		got = append(got, in.Copy())
	}
	return got
}

func TestEitherEndMayOpenLongBeforeTheOther(t *testing.T) {
	want := records("r", 100, 100)
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		got := n.Receive(n.Input(b, transport.InputConfig{Exchange: "consumer first"}))
		sent := n.Send(n.Output(a, transport.OutputConfig{Exchange: "producer first", To: to(b, 1)}), want)
		time.Sleep(29 * time.Second) // on the fake clock
		n.Send(n.Output(a, transport.OutputConfig{Exchange: "consumer first", To: to(b, 1)}), want).Wait()
		same(t, got.Wait(), want)
		same(t, n.Receive(n.Input(b, transport.InputConfig{Exchange: "producer first"})).Wait(), want)
		sent.Wait()
	})
}

func TestAMisspeltExchangeFailsAtTheDeadlineNamingWhatWasAwaited(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		start := time.Now()
		got := n.Receive(n.Input(b, transport.InputConfig{Exchange: "words"}))
		time.Sleep(time.Second) // on the fake clock
		sent := n.Send(n.Output(a, transport.OutputConfig{Exchange: "wrods", To: to(b, 1)}), records("r", 1, 1))
		fails(t, got.Err(), transport.ErrTimeout, `producer 0 of exchange "words"`, `"wrods"`)
		tookAbout(t, start, 30*time.Second)
		fails(t, sent.Err(), transport.ErrTimeout, `consumer 0 on node "b" of exchange "wrods"`)
		tookAbout(t, start, 31*time.Second)
	})
}

// tookAbout checks a deadline on the fake clock. A node looks at them every 100 ms.
func tookAbout(t *testing.T, start time.Time, want time.Duration) {
	t.Helper()
	if took := time.Since(start); took < want || took > want+250*time.Millisecond {
		t.Errorf("it took %v, want %v", took, want)
	}
}

func TestPeersThatDifferInBufferSizeRefuseWithBothValues(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a"), n.Node("b", func(c *transport.Config) { c.BufferSize = 4096 })
		out, _ := n.Channel("x", a, b)
		fails(t, out.Finish(n.Ctx), transport.ErrMismatch, "32768", "4096")
		fails(t, b.Connect(n.Ctx, "a"), transport.ErrMismatch, "32768", "4096")
	})
}

func TestPeersThatDifferInHowTheyGrantCreditAgree(t *testing.T) {
	want := records("r", 90, 100, 20_000, 2*bufferSize)
	testnet.Each(t, testnet.Remote, func(_ *testing.T, n *testnet.Net) {
		a := n.Node("a", buffers(4), lowMarks, func(c *transport.Config) { c.Latency = time.Millisecond })
		b := n.Node("b", func(c *transport.Config) { c.Latency = 10 * time.Second })
		for i, ends := range [][2]*transport.Node{{a, b}, {b, a}} {
			out, in := n.Channel(fmt.Sprint(i), ends[0], ends[1])
			n.Transfer(out, in, want)
		}
	})
}

func TestASlowLinkKeepsUnsentBytesBoundedAndCreditFlowing(t *testing.T) {
	const high = 16 << 10
	testnet.Each(t, []testnet.Kind{testnet.EventLoop, testnet.Pipe}, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("b")
		a, b := n.Pair(tinySockets(n), lowMarks)
		out, in := n.Channel("there", a, b)
		back, home := n.Channel("back", b, a)
		warmUp(t, n, out, in, 20_000)
		relay.Allow(0)
		flood(n, out, 20_000)
		n.Go(func() error {
			for in.Next() {
			}
			return nil
		})
		untilStuck(t, out)

		// The way back needs credit from a, which has to pass the flood.
		want := records("r", 200, 20_000)
		sent, got := n.Send(back, want), n.Receive(home)
		until(t, "the way back is done", func() bool {
			relay.Allow(8 << 10)
			return !sent.Running()
		})
		same(t, got.Wait(), want)
		if peak := testnet.Link(a, "b").PeakUnsent; peak > high+bufferSize+4096 {
			t.Errorf("%d bytes were unsent, with a high watermark of %d", peak, high)
		}
		if out.Stats().Blocked.Watermark == 0 {
			t.Error("the producer never waited for the watermark")
		}
		relay.Mend()
	})
}

func TestOneChannelIsCancelledWhileAnotherReturnsFloatingCredit(t *testing.T) {
	want := records("r", 15, 20_000)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(buffers(10))
		for round := range 10 {
			exchange := fmt.Sprint(round)
			in := n.Input(b, transport.InputConfig{Exchange: exchange, Elastic: true})
			doomed := n.Output(a, transport.OutputConfig{Exchange: exchange, To: to(b, 1)})
			other := n.Output(a, transport.OutputConfig{Exchange: exchange, Subtask: 1, To: to(b, 1)})
			flooding, sent := flood(n, doomed, 20_000), n.Send(other, want)
			var got [][]byte
			for len(got) < len(want) {
				if record := next(t, in); in.Producer().Subtask == 1 {
					if got = append(got, []byte(record)); len(got) == len(want)-round {
						doomed.Abort(errReason)
					}
				}
			}
			same(t, got, want)
			fails(t, flooding.Err(), errReason)
			in.Leave()
			fails(t, n.Receive(in).Err(), transport.ErrAborted, "cut short")
			sent.Wait()
			doomed.Close()
			until(t, "the pools are whole", func() bool {
				pa, pb := a.Stats().Pool, b.Stats().Pool
				return pa.InUse+pa.Borrowed+pb.InUse+pb.Borrowed == 0
			})
		}
	})
}

func TestAThousandChannelsFloodedWithLargeRecordsStayWithinBudget(t *testing.T) {
	const (
		producers, consumers = 250, 4
		size, memory         = 5 << 10, 64 << 10
	)
	small := func(c *transport.Config) { c.BufferSize = 1 << 10 }
	n := testnet.New(t, testnet.EventLoop)
	a, b := n.Node("a", small), n.Node("b", small, func(c *transport.Config) { c.Memory = memory })
	want := records("r", 2, size)
	var ins []*transport.Input
	for i := range consumers {
		ins = append(ins, n.Input(b, transport.InputConfig{Subtask: i, Producers: producers}))
	}
	for i := range producers {
		out := n.Output(a, transport.OutputConfig{Subtask: i, To: to(b, consumers)})
		n.SendBy(out, func(record []byte) error { return out.Write(transport.All, record) }, want)
	}
	withinBudget := func() error {
		if s := b.Stats(); s.Pool.Allocated*s.Pool.Size > memory || s.LargeBytes > memory/2+consumers*size {
			return fmt.Errorf("the consumers hold %+v and %d bytes outside it", s.Pool, s.LargeBytes)
		}
		return nil
	}
	until(t, "every channel is open", func() bool {
		channels := 0
		for _, in := range b.Stats().Inputs {
			channels += len(in.Channels)
		}
		return channels == producers*consumers
	})
	check(t, withinBudget())

	var readers []*testnet.Task
	for _, in := range ins {
		readers = append(readers, n.Go(func() error {
			seen, total := map[int]int{}, 0
			for ; in.Next(); total++ {
				from := in.Producer().Subtask
				if seen[from]++; seen[from] > len(want) || string(in.Record()) != string(want[seen[from]-1]) {
					return fmt.Errorf("record %d of producer %d is %.20q", seen[from], from, in.Record())
				}
				if total%25 == 0 {
					if err := withinBudget(); err != nil {
						return err
					}
				}
			}
			if total != producers*len(want) {
				return fmt.Errorf("%d records arrived: %w", total, in.Err())
			}
			return in.Err()
		}))
	}
	for _, r := range readers {
		r.Wait()
	}
}

func TestSyncDoesNotWaitForAWideInputsReview(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a"), n.Node("b", buffers(2))
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 64})
		n.Receive(in)
		write(t, outs[7], "first")
		check(t, outs[7].Sync(n.Ctx))
		write(t, outs[7], "second")
		synctest.Wait()
		start := time.Now()
		check(t, outs[7].Sync(n.Ctx))
		if took := time.Since(start); took > 10*time.Millisecond {
			t.Errorf("Sync took %v of fake time", took)
		}
		in.Abort(errReason)
	})
}
