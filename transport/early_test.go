package transport_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestAConsumerThatHasEnoughFailsNobodyAndHoldsNobodyUp(t *testing.T) {
	atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
		outs, ins := allToAll(n, a, b, width, transport.OutputConfig{})
		all := records("r", 150, 10, 10, 300, 10, 10, 10, 10, 10, 10, bufferSize+1)
		var sent []*testnet.Task
		for _, out := range outs {
			sent = append(sent, n.SendBy(out, func(record []byte) error {
				if err := out.Write(0, record); err != nil {
					return err
				}
				return out.Write(1, record)
			}, all))
		}
		other := n.Receive(ins[1])
		for _, in := range ins[2:] {
			in.Enough()
		}
		next(t, ins[0])
		if ins[0].Enough(); ins[0].Next() || ins[0].Err() != nil {
			t.Fatalf("after Enough, got %.20q and %v", ins[0].Record(), ins[0].Err())
		}
		ins[0].Close()
		if got := len(other.Wait()); got != width*len(all) {
			t.Errorf("the other consumer got %d records of %d", got, width*len(all))
		}
		for _, task := range sent {
			task.Wait()
		}
	})
}

func TestAnEndlessProducerStopsWhenNobodyWantsItsRecords(t *testing.T) {
	for _, route := range []int{transport.All, transport.Any, 0} {
		t.Run(fmt.Sprint("to ", route), func(t *testing.T) {
			atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
				var ins []*transport.Input
				for i := range width {
					ins = append(ins, n.Input(b, transport.InputConfig{Subtask: i}))
				}
				for _, in := range ins[1:] { // before the producer has even opened
					in.Enough()
					in.Close()
				}
				out := n.Output(a, transport.OutputConfig{To: to(b, width)})
				if route == transport.Any {
					check(t, out.SetPolicy(inTurn()))
				}
				sent := n.Go(func() error {
					for out.Wanted(transport.All) {
						if err := out.Write(route, []byte("row")); err != nil {
							return err
						}
					}
					if err := out.Sync(n.Ctx); err != nil {
						return err
					}
					return out.Finish(n.Ctx)
				})
				until(t, "the producer has heard", func() bool { return !out.Wanted(width - 1) })
				if expect(t, ins[0], "row", "row", "row"); !out.Wanted(0) {
					t.Error("a consumer that reads is not said to want records")
				}
				ins[0].Enough()
				sent.Wait()
			})
		})
	}
}

func TestOneChannelEndsAheadOfTheOthers(t *testing.T) {
	atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
		out := n.Output(a, transport.OutputConfig{To: to(b, width)})
		var got []*testnet.Task
		for i := range width {
			got = append(got, n.Receive(n.Input(b, transport.InputConfig{Subtask: i})))
		}
		want := records("r", width, 20)
		for i := range width { // as a range partitioning of sorted rows does
			check(t, out.Write(transport.All, want[i]))
			check(t, out.End(i))
			same(t, got[i].Wait(), want[:i+1])
			fails(t, out.Write(i, nil), transport.ErrInvalid, "ended")
			fails(t, out.End(i), transport.ErrInvalid, "ended")
		}
		check(t, out.Finish(n.Ctx))
	})
}

func TestAnInputSeesEachProducersEndBehindItsRecords(t *testing.T) {
	atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: width, Ends: true})
		for i, out := range outs {
			sent := n.Send(out, [][]byte{[]byte("row")})
			if expect(t, in, "row", "<ended 0>"); in.Producer().Subtask != i || in.Event().Err != nil {
				t.Fatalf("got the end of %v with %v, want that of producer %d", in.Producer(), in.Event().Err, i)
			}
			sent.Wait()
		}
		expectEnd(t, n, in)
	})
}

func TestAnInputWithoutProducersEndsAtOnce(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	expectEnd(t, n, n.Input(n.Node("a"), transport.InputConfig{Producers: transport.NoProducers}))
}

func TestLeavingEarlyLosesNoBoundRecord(t *testing.T) {
	atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
		in := n.Input(b, transport.InputConfig{Producers: width})
		in.Leave()
		got := n.Receive(in)
		for i := range width {
			n.Send(n.Output(a, transport.OutputConfig{Subtask: i, To: to(b, 1)}), records("r", i%2*5, 10)).Wait()
		}
		if count := len(got.Wait()); count != width/2*5 {
			t.Errorf("got %d records of %d", count, width/2*5)
		}
	})
}

func TestACallGivesUpAtItsDeadlineAndTheSubtaskGoesOn(t *testing.T) {
	for _, size := range []int{10, 3 * bufferSize} {
		onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
			out, in := n.Channel("x", a, b)
			in.SetDeadline(time.Now().Add(time.Millisecond))
			if in.Next() || in.NextFrom(0) {
				t.Fatal("got a record from nowhere")
			}
			fails(t, in.Err(), transport.ErrDeadline)
			in.SetDeadline(time.Time{})

			all := records("r", 100+10_000/size, size)
			out.SetDeadline(time.Now().Add(time.Millisecond))
			written, err := out.WriteBatch(0, all)
			fails(t, err, transport.ErrDeadline)
			check(t, out.Err())
			out.SetDeadline(time.Time{})
			sent := n.Send(out, all[written:])
			same(t, n.Receive(in).Wait(), all)
			sent.Wait()
		})
	}
}

func TestASubtaskHasItsOwnOpenTimeout(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		patient, start := n.Input(b, transport.InputConfig{OpenTimeout: -1}), time.Now()
		fails(t, fateOfInput(n, b, transport.InputConfig{Exchange: "y", OpenTimeout: time.Second}), transport.ErrTimeout, "1s")
		fails(t, fateOfOutput(n, a, transport.OutputConfig{Exchange: "z", To: to(b, 1), OpenTimeout: 2 * time.Second}), transport.ErrTimeout, "2s")
		if took := time.Since(start); took < 3*time.Second || took > 4*time.Second {
			t.Errorf("timeouts of 1 s and 2 s took %v", took)
		}
		time.Sleep(2 * time.Minute)
		n.Transfer(n.Output(a, transport.OutputConfig{To: to(b, 1)}), patient, records("r", 3, 10))
	})
}

func TestASubtaskHasItsOwnLatency(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		queued := func(latency time.Duration) uint64 {
			name := latency.String()
			out := n.Output(a, transport.OutputConfig{Exchange: name, To: to(b, 1), Latency: latency})
			in := n.Input(b, transport.InputConfig{Exchange: name, Latency: latency})
			defer in.Close()
			flood(n, out, 10)
			const read = 10_000
			for range read {
				next(t, in)
				time.Sleep(time.Millisecond)
			}
			return out.Stats().Records - read
		}
		if short, long := queued(10*time.Millisecond), queued(500*time.Millisecond); short > 40 || long < 250 {
			t.Errorf("at a record a millisecond, %d are queued for 10 ms and %d for 500 ms", short, long)
		}
	})
}
