package transport_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// feed writes numbered records until the condition holds, and notes them in all.
func feed(t *testing.T, write func([]byte) error, all *[][]byte, what string, reached func() bool) {
	t.Helper()
	until(t, what, func() bool {
		for _, record := range records(string([]byte{byte(len(*all) >> 16), byte(len(*all) >> 8), byte(len(*all))}), 10, 20) {
			check(t, write(record))
			*all = append(*all, record)
		}
		return reached()
	})
}

func TestConsumersJoinAndLeaveWithoutLoss(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, write := balanced(t, n, a, transport.OutputConfig{To: to(b, 2)})
		var (
			ins []*transport.Input
			got []*testnet.Task
			all [][]byte
		)
		join := func() {
			in := n.Input(b, transport.InputConfig{Subtask: len(ins)})
			ins, got = append(ins, in), append(got, n.Receive(in))
			feed(t, write, &all, "the newcomer has records", func() bool { return in.Stats().Records > 0 })
		}
		join() // while the second is absent
		join()
		check(t, out.SetConsumers(to(b, 3)))
		join()

		ins[0].Leave()
		feed(t, write, &all, "the first has left", func() bool { return !got[0].Running() })
		check(t, out.SetConsumers(to(b, 3)[2:]))
		feed(t, write, &all, "the second has been let go", func() bool { return !got[1].Running() })
		check(t, out.Finish(n.Ctx))
		same(t, sorted(got[0].Wait(), got[1].Wait(), got[2].Wait()), all)
	})
}

func TestAConsumerThatLeftCanComeBack(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, write := balanced(t, n, a, transport.OutputConfig{To: to(b, 1)})
		for _, text := range []string{"first", "second", "third"} {
			in := n.Input(b, transport.InputConfig{})
			check(t, write([]byte(text)))
			expect(t, in, text)
			in.Leave()
			expectEnd(t, n, in)
		}
		check(t, out.Finish(n.Ctx))
	})
}

func TestSetConsumersKeepsTheQueueOfOneThatStays(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out := n.Output(a, transport.OutputConfig{To: to(b, 2)})
		check(t, out.Write(0, []byte("goes")))
		check(t, out.Write(1, []byte("stays")))
		check(t, out.SetConsumers(to(b, 3)[1:]))
		check(t, out.Write(0, []byte("still here")))
		check(t, out.Write(1, []byte("joins")))
		finished := n.Send(out, nil)
		for i, want := range [][]string{{"goes"}, {"stays", "still here"}, {"joins"}} {
			in := n.Input(b, transport.InputConfig{Subtask: i})
			expect(t, in, want...)
			expectEnd(t, n, in)
		}
		finished.Wait()
	})
}

func TestAnElasticInputOutlivesItsProducers(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		in := n.Input(b, transport.InputConfig{Elastic: true, Events: true})
		for subtask, reason := range []error{nil, errReason, nil} {
			out := n.Output(a, transport.OutputConfig{Subtask: subtask, To: to(b, 1)})
			write(t, out, "hello")
			expect(t, in, "hello")
			if reason != nil {
				out.Abort(reason)
			}
			finished := n.Send(out, nil)
			if expect(t, in, "<ended 0>"); in.Producer().Subtask != subtask {
				t.Fatalf("%v has ended, want producer %d", in.Producer(), subtask)
			}
			if reason != nil {
				fails(t, in.Event().Err, transport.ErrAborted, reason.Error())
			} else {
				check(t, errors.Join(in.Event().Err, finished.Err()))
			}
		}
		in.Leave()
		expectEnd(t, n, in)
	})
}

func TestFinishWaitsForDeferredConfirmation(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, DeferConfirm: true})
		want := records("r", 100, 20)
		sent := n.Send(outs[0], want)
		same(t, n.Receive(in).Wait(), want)
		fails(t, in.Confirm(101), transport.ErrInvalid, "101", "100")
		check(t, in.Confirm(99))
		until(t, "the producer hears of it", func() bool { return outs[0].Stats().Confirmed == 99 })
		if !sent.Running() {
			t.Fatalf("Finish returned %v with a record unconfirmed", sent.Err())
		}
		check(t, in.Confirm(1))
		sent.Wait()
	})
}

func TestSyncWaitsForConfirmationAndLeavesTheOutputOpen(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, DeferConfirm: true})
		out := outs[0]
		write(t, out, "first")
		expect(t, in, "first")
		ctx, cancel := context.WithCancel(n.Ctx)
		cancel()
		fails(t, out.Sync(ctx), context.Canceled)
		check(t, errors.Join(out.Err(), in.Confirm(1), out.Sync(n.Ctx)))

		write(t, out, "second")
		expect(t, in, "second")
		in.Abort(errReason)
		fails(t, out.Sync(n.Ctx), transport.ErrAborted, "1 records unconfirmed")
		fails(t, out.Err(), transport.ErrAborted, errReason.Error())
	})
}

func TestAProducerLearnsWhatWasNotConfirmed(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, DeferConfirm: true})
		sent := n.Send(outs[0], records("r", 100, 20))
		n.Receive(in).Wait()
		check(t, in.Confirm(60))
		in.Close()
		fails(t, sent.Err(), transport.ErrAborted, "40 records unconfirmed")
		e, _ := errors.AsType[*transport.Error](sent.Err())
		if e.Unconfirmed != 40 || e.Peer != b.Name() || e.Exchange != "x" || !e.Output {
			t.Errorf("got %#v", e)
		}
	})
}

func TestADeferringConsumerIsToldWhenItsWindowIsFull(t *testing.T) {
	want := records("r", 300, 3000, 3000, 3000, 3000, 2*bufferSize)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(buffers(8))
		out, write := balanced(t, n, a, transport.OutputConfig{To: to(b, 1), Reroute: true})
		in := n.Input(b, transport.InputConfig{Events: true, DeferConfirm: true})
		sent := n.SendBy(out, write, want)
		var got [][]byte
		confirmed, told := 0, map[transport.EventKind]int{}
		for in.Next() {
			if e := in.Event(); e != nil {
				told[e.Kind]++
				check(t, in.Confirm(len(got)-confirmed))
				confirmed = len(got)
			} else {
				got = append(got, in.Copy())
			}
		}
		check(t, in.Err())
		sent.Wait()
		if same(t, got, want); told[transport.EventWindowFull] == 0 {
			t.Errorf("the consumer was told %v", told)
		}
	})
}

func TestADeadConsumersUnboundRecordsAreReroutedAndCounted(t *testing.T) {
	const held, confirmed = 50, 20
	for name, die := range map[string]func(*transport.Node, *transport.Input, *testnet.Relay){
		"it aborts":       func(_ *transport.Node, in *transport.Input, _ *testnet.Relay) { in.Abort(errReason) },
		"its node closes": func(node *transport.Node, _ *transport.Input, _ *testnet.Relay) { node.Close() },
		"it goes silent":  func(_ *transport.Node, _ *transport.Input, r *testnet.Relay) { r.Discard() },
	} {
		t.Run(name, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				relay := n.Relay("b")
				a, b, c := n.Node("a"), n.Node("b"), n.Node("c")
				out, write := balanced(t, n, a, transport.OutputConfig{To: slices.Concat(to(b, 1), to(c, 1)), Reroute: true})
				doomed := n.Input(b, transport.InputConfig{DeferConfirm: true})
				want := records("r", held, 20, 500, bufferSize+1)
				sent := n.SendBy(out, write, want)
				for _, record := range want {
					expect(t, doomed, string(record))
				}
				check(t, doomed.Confirm(confirmed))
				until(t, "the producer hears of it", func() bool { return out.Stats().Confirmed == confirmed })

				start := time.Now()
				die(b, doomed, relay)
				heir := n.Input(c, transport.InputConfig{})
				for _, record := range want[confirmed:] {
					if expect(t, heir, string(record)); !heir.Rerouted() {
						t.Fatalf("%.20q is not marked as rerouted", record)
					}
				}
				expectEnd(t, n, heir)
				sent.Wait()
				if s := out.Stats(); s.Rerouted != held-confirmed || s.Confirmed != held {
					t.Errorf("%d were rerouted and %d confirmed", s.Rerouted, s.Confirmed)
				}
				if took := time.Since(start); took > 5200*time.Millisecond {
					t.Errorf("rerouting took %v, which is past the liveness deadline", took)
				}
			})
		})
	}
}

func TestReroutingUnderLoadLosesNothing(t *testing.T) {
	want := records("r", 5000, 20, 500)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, write := balanced(t, n, a, transport.OutputConfig{To: to(b, 2), Reroute: true})
		doomed := n.Input(b, transport.InputConfig{DeferConfirm: true})
		sent := n.SendBy(out, write, want)
		for range 500 {
			next(t, doomed)
		}
		got := n.Receive(n.Input(b, transport.InputConfig{Subtask: 1}))
		doomed.Abort(errReason)
		sent.Wait()
		if same(t, sorted(got.Wait()), want); out.Stats().Rerouted < 500 {
			t.Errorf("%d were counted as rerouted", out.Stats().Rerouted)
		}
	})
}

func TestADeadConsumersBoundRecordsAreNeverMoved(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b, c := n.Node("a"), n.Node("b"), n.Node("c")
		out := n.Output(a, transport.OutputConfig{To: slices.Concat(to(b, 1), to(c, 1)), Reroute: true})
		doomed := n.Input(b, transport.InputConfig{DeferConfirm: true})
		other := n.Receive(n.Input(c, transport.InputConfig{}))
		untilOpen(t, out)
		write(t, out, "keyed")
		expect(t, doomed, "keyed")
		check(t, b.Close())
		fails(t, out.Finish(n.Ctx), transport.ErrAborted, `"b"`, "1 records unconfirmed")
		if got, _ := other.Result(); len(got) > 0 {
			t.Errorf("the other consumer got %q", got)
		}
	})
}
