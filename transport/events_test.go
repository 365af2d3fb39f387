package transport_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestEventsKeepTheirPlaceAmongRecords(t *testing.T) {
	const rounds = 300 // more than the event window and the queue hold
	large := bytes.Repeat([]byte("e"), 128<<10)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true})
		out, round := outs[0], int64(0)
		want := records("r", rounds, 20, 0, 5000)
		sent := n.SendBy(out, func(record []byte) error {
			e := transport.Event{Kind: transport.EventCustom, Value: -round, Data: record}
			if round++; round == rounds {
				e.Data = large
			}
			if err := out.Write(0, record); err != nil {
				return err
			}
			return out.Emit(0, e)
		}, want)
		for i, record := range want {
			expect(t, in, string(record))
			if i == rounds-1 {
				record = large
			}
			if expect(t, in, fmt.Sprintf("<custom %d%s>", -i, record)); in.Record() != nil || in.Producer().Node != a.Name() {
				t.Fatalf("at an event, the record is %q and the source %v", in.Record(), in.Producer())
			}
		}
		expectEnd(t, n, in)
		sent.Wait()
	})
}

func TestAnInputWithoutEventsSeesOnlyRecords(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		for kind := transport.EventBarrier; kind <= transport.EventCustom; kind++ {
			emit(t, out, kind, 1)
			write(t, out, "r")
		}
		expect(t, in, "r", "r", "r", "r")
		expectEnd(t, n, in, out)
	})
}

func TestBarriersAreAligned(t *testing.T) {
	const producers, barriers, between = 3, 20, 50
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(buffers(16))
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: producers, Events: true})
		for i, out := range outs {
			count := 0
			n.SendBy(out, func(record []byte) error {
				record[0] = byte(count / between)
				err := out.Write(0, record)
				if count++; err == nil && count%between == 0 {
					err = out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: int64(count / between)})
				}
				return err
			}, records("r", barriers*between, 1+i*700))
		}
		for epoch := range barriers {
			for range producers * between {
				if got := next(t, in); in.Event() != nil || got[0] != byte(epoch) {
					t.Fatalf("got %.20q after %d barriers", got, epoch)
				}
			}
			expect(t, in, fmt.Sprintf("<barrier %d>", epoch+1))
		}
		expectEnd(t, n, in)
	})
}

func TestABarrierDoesNotWaitForAProducerThatFinishesOrSkipsIt(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2, Events: true})
		emit(t, outs[0], transport.EventBarrier, 1)
		write(t, outs[0], "between")
		emit(t, outs[0], transport.EventBarrier, 2)
		emit(t, outs[1], transport.EventBarrier, 2)
		expect(t, in, "<barrier dropped 1>", "between", "<barrier 2>")

		emit(t, outs[0], transport.EventBarrier, 3)
		write(t, outs[0], "after")
		finished := n.Send(outs[1], nil)
		expect(t, in, "<barrier 3>", "after")
		expectEnd(t, n, in, outs[0])
		finished.Wait()
	})
}

func TestBarriersThatDifferFailTheInput(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2, Events: true})
		for i, out := range outs {
			check(t, out.Emit(0, transport.Event{Kind: transport.EventBarrier, Value: 7, Data: []byte{byte(i)}}))
		}
		fails(t, n.Receive(in).Err(), transport.ErrMismatch, "barrier 7", "producer 0", "producer 1")
	})
}

// expectNothing checks that a non-blocking input holds back the given number of
// records that have reached it.
func expectNothing(t *testing.T, in *transport.Input, waiting uint64) {
	t.Helper()
	until(t, "the records have arrived", func() bool {
		queued := in.Stats().Channels[0].Backlog.Records
		if in.Next() {
			t.Fatalf("got %q or %+v", in.Record(), in.Event())
		}
		return queued >= waiting
	})
	fails(t, in.Err(), transport.ErrWouldBlock)
}

func TestAGatedBarrierHoldsTheInputUntilProceed(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		ready := make(chan struct{}, 1)
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true, Ready: ready})
		check(t, outs[0].Emit(0, transport.Event{Kind: transport.EventBarrier, Value: 1, Gated: true}))
		write(t, outs[0], "after")
		until(t, "the barrier arrives", in.Next)
		if e := in.Event(); e == nil || !e.Gated {
			t.Fatalf("got %+v, want a gated barrier", e)
		}
		expectNothing(t, in, 1)
		in.Proceed()
		<-ready
		expect(t, in, "after")
	})
}

func TestEventTimeIsTheLeastOfTheChannelsThatAreNotIdle(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2, Events: true})
		for _, step := range []struct {
			producer int
			kind     transport.EventKind
			value    int64
			want     string
		}{
			{0, transport.EventTime, 10, ""},
			{1, transport.EventTime, 5, "<time 5>"},
			{1, transport.EventTime, 20, "<time 10>"},
			{0, transport.EventTime, 3, ""}, // time never falls
			{0, transport.EventIdle, 0, "<time 20>"},
			{1, transport.EventIdle, 0, "<idle 0>"},
			{0, transport.EventTime, 15, ""},
			{1, transport.EventTime, 40, ""},
			{0, transport.EventTime, 30, "<time 30>"},
		} {
			emit(t, outs[step.producer], step.kind, step.value)
			emit(t, outs[step.producer], transport.EventCustom, 0)
			if step.want != "" {
				expect(t, in, step.want)
			}
			expect(t, in, "<custom 0>")
		}
		finished := n.Send(outs[0], nil)
		expect(t, in, "<time 40>")
		expectEnd(t, n, in, outs[1])
		finished.Wait()
	})
}

func TestPauseStopsOneProducerInTheMiddleOfAFrame(t *testing.T) {
	want := [][][]byte{records("0", 3000, 20), records("1", 3000, 20)}
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2})
		first := n.Send(outs[0], want[0])
		var got [][]byte
		for len(got) == 0 || in.Buffered() == 0 {
			got = append(got, []byte(next(t, in)))
		}
		paused := in.Producer()
		in.Pause(paused)
		same(t, [][]byte{in.Record()}, got[len(got)-1:])

		second := n.Send(outs[1], want[1])
		for _, record := range want[1] {
			expect(t, in, string(record))
		}
		in.Resume(paused)
		same(t, append(got, n.Receive(in).Wait()...), want[0])
		first.Wait()
		second.Wait()
	})
}

func TestAChannelThatFloodsAfterItsBarrierCannotStarveOneThatOwesIt(t *testing.T) {
	after, before := records("A", 40, 20_000), records("B", 40, 20_000)
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a"), n.Node("b", buffers(2))
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2, Events: true})
		warmUp(t, n, outs[0], in, 20_000) // so that A has the floating credit
		emit(t, outs[0], transport.EventBarrier, 1)
		n.Send(outs[0], after)
		untilStuck(t, outs[0])

		n.Go(func() error {
			_, _ = outs[1].WriteBatch(0, before) // an error shows at the consumer
			_ = outs[1].Emit(0, transport.Event{Kind: transport.EventBarrier, Value: 1})
			return outs[1].Finish(n.Ctx)
		})
		for _, record := range before {
			expect(t, in, string(record))
		}
		expect(t, in, "<barrier 1>")
		same(t, n.Receive(in).Wait(), after)
	})
}

func TestAChannelThatIsPausedWithAllTheMemoryCannotStarveAnother(t *testing.T) {
	flooded, other := records("A", 40, 20_000), records("B", 20, 20_000, 3*bufferSize)
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a"), n.Node("b", buffers(2))
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2})
		warmUp(t, n, outs[0], in, 20_000)
		n.Send(outs[0], flooded)
		expect(t, in, string(flooded[0]))
		untilStuck(t, outs[0])
		in.Pause(transport.Endpoint{Node: "a"})

		n.Send(outs[1], other)
		for _, record := range other {
			expect(t, in, string(record))
		}
		in.Resume(transport.Endpoint{Node: "a"})
		same(t, n.Receive(in).Wait(), flooded[1:])
	})
}

func TestUnboundRecordsNeverCrossAnEvent(t *testing.T) {
	const consumers, between = 3, 200
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, write := balanced(t, n, a, transport.OutputConfig{To: to(b, consumers)})
		var readers []*testnet.Task
		for i := range consumers {
			in := n.Input(b, transport.InputConfig{Subtask: i, Events: true})
			readers = append(readers, n.Go(func() error {
				epoch := int64(0)
				for in.Next() {
					if e := in.Event(); e != nil {
						epoch = e.Value
					} else if !strings.HasPrefix(string(in.Record()), fmt.Sprint(epoch)) {
						return fmt.Errorf("got %q after barrier %d", in.Record(), epoch)
					}
				}
				if epoch != 9 {
					return fmt.Errorf("the last barrier was %d", epoch)
				}
				return in.Err()
			}))
		}
		for epoch := range int64(9) {
			for _, record := range records(fmt.Sprint(epoch), between, 20) {
				check(t, write(record))
			}
			emit(t, out, transport.EventBarrier, epoch+1)
		}
		check(t, out.Finish(n.Ctx))
		for _, r := range readers {
			r.Wait()
		}
	})
}
