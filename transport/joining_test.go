package transport_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func changeAt(t *testing.T, number int64, producers int, outs ...*transport.Output) {
	t.Helper()
	for _, out := range outs {
		check(t, out.SetProducers(number, producers))
		emit(t, out, transport.EventBarrier, number)
	}
}

func TestProducersGoUpAndDownAndUpAgain(t *testing.T) {
	for _, lead := range []time.Duration{time.Minute, -time.Second} { // of the joiner over its barrier
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			a, b := n.Pair()
			in := openAsIs(t, n, b, transport.InputConfig{Events: true})
			old := n.Output(a, transport.OutputConfig{Producers: 1, To: to(b, 1)})
			for _, at := range []int64{10, 20} {
				var joiner *transport.Output
				join := func() {
					joiner = n.Output(b, transport.OutputConfig{Subtask: 1, Producers: 2, JoinAt: at, To: to(b, 1)})
					emit(t, joiner, transport.EventBarrier, at) // as an operator passes on what it gets
					write(t, joiner, "new")
				}
				if lead > 0 {
					join()
					expectQuiet(t, in)
					time.Sleep(lead)
				}
				emit(t, old, transport.EventBarrier, at-1)
				write(t, old, "old")
				changeAt(t, at, 2, old)
				emit(t, old, transport.EventTime, at+1)
				expect(t, in, fmt.Sprintf("<barrier %d>", at-1), "old", fmt.Sprintf("<barrier %d>", at))
				if lead < 0 {
					expectQuiet(t, in)
					join()
				}
				expect(t, in, "new")
				expectQuiet(t, in)
				emit(t, joiner, transport.EventTime, at)
				expect(t, in, fmt.Sprintf("<time %d>", at))
				changeAt(t, at+1, 1, old, joiner)
				left := n.Send(joiner, oneRecord)
				expect(t, in, fmt.Sprintf("<barrier %d>", at+1), "r", fmt.Sprintf("<time %d>", at+1))
				left.Wait()
			}
			expectEnd(t, n, in, old)
		})
	}
}

func TestChangesOfProducersThatDoNotFitFailTheInput(t *testing.T) {
	type joiner func(subtask int, at int64) *transport.Output
	for words, do := range map[string]func(*testing.T, *testnet.Net, []*transport.Output, joiner){
		"did not change there": func(t *testing.T, _ *testnet.Net, old []*transport.Output, join joiner) {
			join(2, 1)
			emit(t, old[0], transport.EventBarrier, 1)
			emit(t, old[1], transport.EventBarrier, 1)
		},
		"have ended without it": func(_ *testing.T, n *testnet.Net, old []*transport.Output, join joiner) {
			join(2, 1)
			n.Send(old[0], nil)
			n.Send(old[1], nil)
		},
		"does not match": func(t *testing.T, _ *testnet.Net, old []*transport.Output, _ joiner) {
			changeAt(t, 1, 3, old[0])
			emit(t, old[1], transport.EventBarrier, 1)
		},
		"has a producer 1 already": func(t *testing.T, _ *testnet.Net, old []*transport.Output, join joiner) {
			join(1, 1)
			changeAt(t, 1, 3, old...)
		},
		"routes by colour": func(t *testing.T, _ *testnet.Net, old []*transport.Output, join joiner) {
			check(t, join(2, 1).Declare("colour"))
			changeAt(t, 1, 3, old...)
		},
		"has finished, and opens again": func(_ *testing.T, n *testnet.Net, old []*transport.Output, join joiner) {
			n.Send(old[1], nil).Wait()
			join(1, 0)
		},
	} {
		t.Run(words, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				old, in := fanIn(n, a, b, transport.InputConfig{Producers: 2, Events: true})
				got := n.Receive(in)
				do(t, n, old, func(subtask int, at int64) *transport.Output {
					return n.Output(b, transport.OutputConfig{Subtask: subtask, JoinAt: at, To: to(b, 1)})
				})
				fails(t, got.Err(), transport.ErrMismatch, words)
			})
		})
	}
}

func TestAJoinerThatNeverComesIsMissed(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		check(t, out.SetProducers(2, 2))
		fails(t, out.Emit(transport.All, barrier(3)), transport.ErrInvalid, "cannot be skipped")
		emit(t, out, transport.EventBarrier, 2)
		fails(t, out.SetProducers(2, 3), transport.ErrInvalid, "has been emitted")
		n.Send(out, nil)
		fails(t, n.Receive(in).Err(), transport.ErrTimeout, "producer 1")
	})
}

func TestAJoinerRoutesAsTheOthersDoByThenAlsoBehindASpill(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	a, b := n.Pair(func(c *transport.Config) { c.SpillDir = t.TempDir() })
	in := n.Input(b, transport.InputConfig{})
	old := n.Output(a, transport.OutputConfig{To: to(b, 1), Storage: transport.Spill})
	check(t, old.Declare("the first table"))
	check(t, old.Declare("the second table"))
	changeAt(t, 1, 2, old)
	for i := range int64(200) { // which force the barrier to disk
		emit(t, old, transport.EventCustom, i)
	}
	joiner := n.Output(a, transport.OutputConfig{Subtask: 1, JoinAt: 1, To: to(b, 1)})
	check(t, joiner.Declare("the second table"))
	n.Send(old, nil)
	n.Transfer(joiner, in, oneRecord)
}

func TestAnElasticInputWaitsForThoseItIsToldOf(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		in := n.Input(b, transport.InputConfig{Elastic: true, Producers: 2, Events: true})
		open := func(subtask int) *transport.Output {
			out := n.Output(a, transport.OutputConfig{Subtask: subtask, To: to(b, 1)})
			write(t, out, fmt.Sprint("from ", subtask))
			emit(t, out, transport.EventBarrier, 1)
			return out
		}
		open(0)
		expect(t, in, "from 0")
		expectQuiet(t, in)
		open(1)
		expect(t, in, "from 1", "<barrier 1>")
		open(7)
		fails(t, n.Receive(in).Err(), transport.ErrMismatch, "barrier 1 of producer 7", "too late")
	})
}

func TestANewChannelStartsWithItsProducersTime(t *testing.T) {
	for _, channel := range []int{0, transport.Any} {
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			a, b := n.Pair()
			out := n.Output(a, transport.OutputConfig{To: to(b, 1)})
			if channel == transport.Any {
				check(t, out.SetPolicy(inTurn()))
			}
			n.Receive(n.Input(b, transport.InputConfig{}))
			emit(t, out, transport.EventTime, 100)
			emit(t, out, transport.EventIdle, 0)
			check(t, out.SetConsumers(to(b, 2)))
			expect(t, n.Input(b, transport.InputConfig{Subtask: 1, Events: true}), "<time 100>", "<idle 0>")

			check(t, out.Write(channel, []byte("awake")))
			time.Sleep(time.Second)
			check(t, out.SetConsumers(to(b, 3)))
			third := n.Input(b, transport.InputConfig{Subtask: 2, Events: true})
			expect(t, third, "<time 100>")
			expectQuiet(t, third)
		})
	}
}

func TestAnInputThatIsLeavingKeepsAJoinerToItsBarrier(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		old, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true})
		write(t, n.Output(a, transport.OutputConfig{Subtask: 1, JoinAt: 1, To: to(b, 1)}), "new")
		expectQuiet(t, in)
		in.Leave()
		expectQuiet(t, in)
		changeAt(t, 1, 2, old...)
		expect(t, in, "<barrier 1>", "new")
	})
}

func TestABarrierThatChangesTheProducersWaitsItsTurnAndLaterOnesOvertake(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		old, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true})
		joiner := n.Output(a, transport.OutputConfig{Subtask: 1, JoinAt: 2, To: to(b, 1)})
		overtake := func(number int64, out *transport.Output, record string) {
			write(t, out, record)
			check(t, out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: number, Overtake: true}))
			time.Sleep(time.Second)
		}
		overtake(3, joiner, "new")
		overtake(1, old[0], "one")
		expect(t, in, "<barrier 1>", "one")
		check(t, old[0].SetProducers(2, 2))
		overtake(2, old[0], "two")
		expect(t, in, "two", "<barrier 2>")
		overtake(3, old[0], "three")
		expect(t, in, "<barrier 3>")
		if listed := slices.Collect(in.Event().Overtaken()); len(listed) != 2 {
			t.Errorf("it lists %v", listed)
		}
	})
}

func TestAJoinerWakesAnIdleInput(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		in := openAsIs(t, n, b, transport.InputConfig{Events: true})
		old := n.Output(a, transport.OutputConfig{Producers: 1, To: to(b, 1)})
		emit(t, old, transport.EventIdle, 0)
		changeAt(t, 1, 2, old)
		joiner := n.Output(b, transport.OutputConfig{Subtask: 1, Producers: 2, JoinAt: 1, To: to(b, 1)})
		write(t, joiner, "new")
		emit(t, joiner, transport.EventIdle, 0)
		in.SetDeadline(time.Now().Add(time.Second))
		expect(t, in, "<idle 0>", "<barrier 1>", "new", "<idle 0>")
	})
}
