package transport_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// A source is an input or a union.
type source interface {
	Next() bool
	Err() error
	SetDeadline(time.Time)
	Record() []byte
	Event() *transport.Event
}

// expectQuiet checks, on a fake clock, that there is nothing to read.
func expectQuiet(t *testing.T, in source) {
	t.Helper()
	in.SetDeadline(time.Now().Add(time.Second))
	defer in.SetDeadline(time.Time{})
	if in.Next() {
		t.Fatalf("got %q or %+v, want nothing", in.Record(), in.Event())
	}
	fails(t, in.Err(), transport.ErrDeadline)
}

func barrier(n int64) transport.Event { return transport.Event{Kind: transport.EventBarrier, Value: n} }

func TestFinalTimeIsTheGreatestInEveryOrder(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}, {2, 0, 1}} {
		for _, idler := range []int{-1, 0, 1} {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 3, Events: true})
				for p, out := range outs {
					emit(t, out, transport.EventTime, int64(100*(p+1)))
				}
				for _, p := range order {
					if p == idler {
						emit(t, outs[p], transport.EventIdle, 0)
					} else {
						n.Send(outs[p], nil)
					}
					for in.SetDeadline(time.Now().Add(time.Second)); in.Next(); {
						continue
					}
				}
				if got := in.Stats().EventTime; got != 300 {
					t.Errorf("in the order %v, with %d idle, the time ends at %d", order, idler, got)
				}
			})
		}
	}
}

func TestBarrierNumbersMustRiseOnEachChannel(t *testing.T) {
	for _, storage := range []transport.Storage{0, transport.Keep} {
		n := testnet.New(t, testnet.Local)
		a := n.Node("a", func(c *transport.Config) { c.SpillDir = t.TempDir() })
		out := n.Output(a, transport.OutputConfig{Producers: 1, To: to(a, 2), Storage: storage})
		for _, step := range []struct {
			channel int
			number  int64
			rises   bool
		}{
			{transport.All, -5, true}, {transport.All, -5, false}, {1, -6, false},
			{0, 1, true}, {0, 2, true}, {1, 1, true}, {1, 1, false},
			{transport.All, 2, false}, {transport.All, 3, true}, {0, 3, false},
		} {
			if err := out.Emit(step.channel, barrier(step.number)); step.rises {
				check(t, err)
			} else {
				fails(t, err, transport.ErrInvalid, "must rise")
			}
		}
		fails(t, out.Emit(0, transport.Event{Kind: transport.EventBarrierDropped, Value: 3}), transport.ErrInvalid, "must rise")
	}
}

func TestACheckpointIsGivenUp(t *testing.T) {
	for name, giveUp := range map[string]func(*transport.Input, *transport.Output) error{
		"by the consumer": func(in *transport.Input, _ *transport.Output) error { return in.DropBarrier(1) },
		"by a producer": func(_ *transport.Input, late *transport.Output) error {
			return late.Emit(transport.All, transport.Event{Kind: transport.EventBarrierDropped, Value: 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 3, Events: true})
				emit(t, outs[0], transport.EventBarrier, 1)
				write(t, outs[0], "behind it")
				expectQuiet(t, in)
				time.AfterFunc(time.Second, func() { check(t, giveUp(in, outs[1])) })
				expect(t, in, "<barrier dropped 1>", "behind it")
				emit(t, outs[2], transport.EventBarrier, 1)
				write(t, outs[2], "not held")
				expect(t, in, "not held")
				for _, out := range outs {
					emit(t, out, transport.EventBarrier, 2)
				}
				expect(t, in, "<barrier 2>")
			})
		})
	}
}

func TestAGatedBarrierCannotBeDropped(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2, Events: true})
		gated := transport.Event{Kind: transport.EventBarrier, Value: 1, Gated: true}
		check(t, outs[0].Emit(0, gated))
		expectQuiet(t, in)
		fails(t, in.DropBarrier(1), transport.ErrInvalid, "cannot be dropped")
		check(t, outs[1].Emit(0, gated))
		expect(t, in, "<barrier 1>")
		in.Proceed()
		check(t, in.DropBarrier(2))
		gated.Value = 2
		check(t, outs[0].Emit(0, gated))
		fails(t, n.Receive(in).Err(), transport.ErrMismatch, "cannot be dropped")
	})
}

func TestRunAheadHoldsWithTimesBetweenItsRecords(t *testing.T) {
	const count, size = 3000, 20
	for _, channel := range []int{0, transport.Any} {
		for _, consumers := range []int{1, 40} {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				in := n.Input(b, transport.InputConfig{Events: true})
				out := n.Output(a, transport.OutputConfig{To: to(b, consumers), RunAhead: count * (size + 3)})
				if channel == transport.Any {
					check(t, out.SetPolicy(inTurn()))
				}
				out.SetDeadline(time.Now().Add(time.Second))
				for i := range int64(count) {
					check(t, out.Write(channel, fmt.Appendf(nil, "%*d", size, i)))
					emit(t, out, transport.EventTime, i)
					if i%7 == 0 {
						emit(t, out, transport.EventIdle, 0)
					}
				}
				for read := int64(0); in.Stats().EventTime < count-1 && in.Next(); {
					if e := in.Event(); e == nil {
						read++
					} else if e.Kind == transport.EventTime && e.Value >= read {
						t.Fatalf("time %d comes after %d records", e.Value, read)
					}
				}
				if s := in.Stats(); s.EventTime != count-1 {
					t.Errorf("the time ends at %d: %v", s.EventTime, in.Err())
				}
			})
		}
	}
}

func TestAnInputShowsEachProducersTime(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 3, Events: true})
		emit(t, outs[0], transport.EventTime, 7)
		emit(t, outs[1], transport.EventIdle, 0)
		expectQuiet(t, in)
		want := []string{"7 false", fmt.Sprint(transport.NoTime, true), fmt.Sprint(transport.NoTime, false)}
		for _, c := range in.Stats().Channels {
			if got := fmt.Sprint(c.EventTime, c.Idle); got != want[c.Other.Subtask] {
				t.Errorf("producer %d shows %s", c.Other.Subtask, got)
			}
		}
	})
}

func TestWaitingForAlignmentIsACauseOfItsOwn(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2, Events: true})
		emit(t, outs[0], transport.EventBarrier, 1)
		flood(n, outs[0], 100)
		time.Sleep(time.Second) // in which the consumer is the one that is behind
		expectQuiet(t, in)
		synctest.Wait()
		near := func(d time.Duration) bool { return (d - time.Second).Abs() < 50*time.Millisecond }
		if s, aligning := outs[0].Stats().Blocked, in.Stats().Aligning; !near(s.Credit) || !near(s.Alignment) || !near(aligning) {
			t.Errorf("the producer was held up for %+v, and the consumer aligned for %v", s, aligning)
		}
	})
}

func TestKindsOfEventHaveNames(t *testing.T) {
	if got := fmt.Sprint(transport.EventBarrier, transport.EventProducerEnded, transport.EventKind(99)); got != "barrier producer ended kind 99" {
		t.Error(got)
	}
}
