package transport_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// A joint is a union of two inputs, with one producer each.
type joint struct {
	*transport.Union
	t           *testing.T
	node        *transport.Node
	left, right *transport.Output
	inputs      []*transport.Input
}

func withJoint(t *testing.T, test func(*testing.T, *testnet.Net, *joint)) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		j := &joint{t: t, node: b}
		j.left, j.right = n.Output(a, transport.OutputConfig{Exchange: "left", To: to(b, 1)}), n.Output(b, transport.OutputConfig{Exchange: "right", To: to(b, 1)})
		for _, side := range []string{"left", "right"} {
			j.inputs = append(j.inputs, n.Input(b, transport.InputConfig{Exchange: side, Events: true}))
		}
		var err error
		j.Union, err = transport.NewUnion(j.inputs...)
		check(t, err)
		test(t, n, j)
	})
}

// expect checks all that comes until the union is quiet.
func (j *joint) expect(want ...string) {
	j.t.Helper()
	var got []string
	for j.SetDeadline(time.Now().Add(time.Second)); j.Next(); {
		if e := j.Event(); e == nil {
			got = append(got, fmt.Sprintf("%d: %s", j.Index(), j.Record()))
		} else {
			got = append(got, fmt.Sprintf("%d: %v %d%s", j.Index(), e.Kind, e.Value, e.Data))
		}
	}
	j.SetDeadline(time.Time{})
	if !slices.Equal(got, want) {
		j.t.Fatalf("got %q and %v, want %q", got, j.Err(), want)
	}
}

func TestUnionAlignsBarriersAndDropsSkippedOnes(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		emit(t, j.right, transport.EventBarrier, 1)
		write(t, j.right, "r1")
		emit(t, j.right, transport.EventBarrier, 2)
		write(t, j.right, "r2")
		write(t, j.left, "l")
		emit(t, j.left, transport.EventCustom, 9)
		j.expect("0: l", "0: custom 9")
		emit(t, j.left, transport.EventBarrier, 2)
		j.expect("-1: barrier dropped 1", "1: r1", "-1: barrier 2", "1: r2")

		emit(t, j.left, transport.EventBarrier, 3)
		write(t, j.left, "l3")
		j.expect()
		check(t, j.DropBarrier(3))
		j.expect("-1: barrier dropped 3", "0: l3")

		emit(t, j.left, transport.EventBarrier, 4)
		n.Send(j.left, nil)
		n.Send(j.right, nil)
		j.expect("-1: barrier 4")
		check(t, j.Err())
	})
}

func TestUnionTakesAGateAndDataFromEitherInput(t *testing.T) {
	withJoint(t, func(t *testing.T, _ *testnet.Net, j *joint) {
		emit(t, j.left, transport.EventBarrier, 1)
		write(t, j.left, "l")
		j.expect()
		check(t, j.right.Emit(0, transport.Event{Kind: transport.EventBarrier, Value: 1, Gated: true, Data: []byte("!")}))
		j.expect("-1: barrier 1!")
		time.AfterFunc(time.Millisecond, j.Proceed)
		j.expect("0: l")
		for i, out := range []*transport.Output{j.left, j.right} {
			check(t, out.Emit(0, transport.Event{Kind: transport.EventBarrier, Value: 2, Data: []byte{byte(i)}}))
		}
		j.expect()
		fails(t, j.Err(), transport.ErrMismatch, `"left"`, `"right"`)
	})
}

func TestUnionMergesTimeAsAnInputDoes(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		emit(t, j.left, transport.EventTime, 10)
		j.expect()
		emit(t, j.right, transport.EventTime, 20)
		j.expect("-1: time 10")
		emit(t, j.left, transport.EventIdle, 0)
		j.expect("-1: time 20")
		emit(t, j.left, transport.EventTime, 10) // which wakes it, and is no news from its input
		j.expect()
		emit(t, j.right, transport.EventTime, 30)
		n.Send(j.right, nil)
		j.expect()
		emit(t, j.left, transport.EventIdle, 0)
		j.expect("-1: time 30", "-1: idle 0")
	})
}

func TestUnionFailsWhenAStoppedInputDoes(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		emit(t, j.left, transport.EventBarrier, 1)
		flood(n, j.left, 100)
		j.expect()
		synctest.Wait()
		if held, aligning := j.left.Stats().Blocked, j.inputs[0].Stats().Aligning; held.Alignment < 900*time.Millisecond || aligning < 900*time.Millisecond {
			t.Errorf("the producer was held up for %+v, and the input aligned for %v", held, aligning)
		}
		time.AfterFunc(time.Millisecond, func() { j.left.Abort(errReason) })
		j.expect()
		fails(t, j.Err(), transport.ErrAborted, errReason.Error())
		fails(t, j.right.Finish(n.Ctx), transport.ErrAborted, errReason.Error())
	})
}

func TestUnionGoesOnWithoutAnInputThatHasHadEnough(t *testing.T) {
	withJoint(t, func(t *testing.T, _ *testnet.Net, j *joint) {
		emit(t, j.left, transport.EventBarrier, 1)
		j.expect()
		j.inputs[0].Enough()
		j.expect()
		write(t, j.right, "r")
		emit(t, j.right, transport.EventBarrier, 1)
		j.expect("1: r", "-1: barrier 1")
	})
}

func TestUnionIsFairAndKeepsItsDeadlineWhileBusy(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		flood(n, j.left, 100)
		flood(n, j.right, 100)
		var counts [2]int
		start := time.Now()
		for j.SetDeadline(start.Add(500 * time.Millisecond)); j.Next(); {
			counts[j.Index()]++
			time.Sleep(100 * time.Microsecond)
		}
		fails(t, j.Err(), transport.ErrDeadline)
		if took := time.Since(start); took > 520*time.Millisecond || min(counts[0], counts[1]) < 2000 {
			t.Errorf("it has read %v records in %v", counts, took)
		}
	})
}

func TestUnionDeliversAnOvertakingBarrierWhileItsOutputIsFull(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		out, _ := n.Channel("full", j.node, j.node)
		write(t, j.left, "l1", "l2")
		write(t, j.right, "r1")
		synctest.Wait()
		if !j.NextFor(out) || string(j.Record()) != "l1" {
			t.Fatalf("got %q, %v", j.Record(), j.Err())
		}
		for out.Available() {
			write(t, out, "result")
		}
		for i, side := range []*transport.Output{j.right, j.left} {
			time.AfterFunc(time.Duration(i+1)*time.Second, func() {
				check(t, side.Emit(0, transport.Event{Kind: transport.EventBarrier, Value: 1, Overtake: true}))
			})
		}
		if !j.NextFor(out) || j.Event() == nil || !j.Event().Overtook {
			t.Fatalf("got %q, %+v, %v", j.Record(), j.Event(), j.Err())
		}
		var listed []string
		for u := range j.Event().Overtaken() {
			listed = append(listed, fmt.Sprintf("%d: %s", u.Input, u.Record))
		}
		if want := []string{"0: l2", "1: r1"}; !slices.Equal(listed, want) {
			t.Errorf("it lists %q, want %q", listed, want)
		}
		var rest []string
		for j.SetDeadline(time.Now().Add(time.Second)); j.Next(); {
			rest = append(rest, fmt.Sprintf("%d: %s", j.Index(), j.Record()))
		}
		if slices.Sort(rest); !slices.Equal(rest, listed) {
			t.Errorf("it goes on with %q", rest)
		}
	})
}

func TestUnionRefusesInputsThatDoNotGoTogether(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	plain, events := n.Input(a, transport.InputConfig{}), n.Input(a, transport.InputConfig{Subtask: 1, Events: true})
	ready := n.Input(a, transport.InputConfig{Subtask: 2, Ready: make(chan struct{}, 1)})
	for _, inputs := range [][]*transport.Input{nil, {plain, plain}, {plain, events}, {ready, plain}} {
		fails(t, errorOf(transport.NewUnion(inputs...)), transport.ErrInvalid)
	}
	u, err := transport.NewUnion(ready)
	check(t, err)
	u.Next()
	fails(t, u.Err(), transport.ErrWouldBlock)
	fails(t, errorOf(transport.NewUnion(ready)), transport.ErrInvalid, "already")
}

// BenchmarkUnion reads two producers on another node: through one input, and through a union of one
// input for each.
func BenchmarkUnion(b *testing.B) {
	for _, united := range []bool{false, true} {
		b.Run(fmt.Sprint("united=", united), func(b *testing.B) {
			n := testnet.New(b, testnet.EventLoop)
			from, at := n.Pair()
			var inputs []*transport.Input
			for p := range 2 {
				cfg := transport.OutputConfig{Subtask: p, To: to(at, 1)}
				if united {
					cfg.Exchange, cfg.Subtask = fmt.Sprint(p), 0
					inputs = append(inputs, n.Input(at, transport.InputConfig{Exchange: cfg.Exchange}))
				}
				flood(n, n.Output(from, cfg), 100)
			}
			if !united {
				in := n.Input(at, transport.InputConfig{Producers: 2})
				for b.Loop() {
					if !in.Next() || len(in.Record()) != 100 {
						b.Fatal(in.Err())
					}
				}
				return
			}
			u, err := transport.NewUnion(inputs...)
			check(b, err)
			for b.Loop() {
				if !u.Next() || len(u.Record()) != 100 {
					b.Fatal(u.Err())
				}
			}
		})
	}
}

func TestUnionWaitsForTheTimeOfAProducerThatJoinsAnIdleInput(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		emit(t, j.left, transport.EventIdle, 0)
		changeAt(t, 1, 2, j.left)
		emit(t, j.right, transport.EventBarrier, 1)
		joiner := n.Output(j.node, transport.OutputConfig{Exchange: "left", Subtask: 1, Producers: 2, JoinAt: 1, To: to(j.node, 1)})
		write(t, joiner, "new")
		j.expect("-1: barrier 1", "0: new")
		emit(t, j.right, transport.EventTime, 20)
		j.expect()
		emit(t, joiner, transport.EventTime, 10)
		j.expect("-1: time 10")
	})
}

// overtaken takes a barrier that overtakes, and checks what that lists.
func (j *joint) overtaken(clog *transport.Output, number int64, want ...string) {
	j.t.Helper()
	j.SetDeadline(time.Now().Add(time.Minute))
	if !j.NextFor(clog) || j.Event() == nil || !j.Event().Overtook || j.Event().Value != number {
		j.t.Fatalf("got %q, %+v and %v in place of barrier %d", j.Record(), j.Event(), j.Err(), number)
	}
	var got []string
	for u := range j.Event().Overtaken() {
		got = append(got, fmt.Sprintf("%d: %s", u.Input, u.Record))
	}
	if !slices.Equal(got, want) {
		j.t.Errorf("barrier %d lists %q, want %q", number, got, want)
	}
}

func TestUnionLetsABarrierOvertakeAnInputThatHasEnded(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		clog := clogged(t, n, j.node, "clog")
		write(t, j.left, "l")
		write(t, j.right, "r")
		check(t, j.right.Emit(0, overtaking(1)))
		time.AfterFunc(time.Second, func() { n.Send(j.left, nil) })
		j.overtaken(clog, 1, "0: l", "1: r")
		check(t, j.right.Emit(0, overtaking(2)))
		j.overtaken(clog, 2, "0: l", "1: r")
		j.expect("0: l", "1: r")
	})
}

func TestUnionOvertakesAtTheEarliestTimeThatAnyInputSets(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		clog, start, e := clogged(t, n, j.node, "clog"), time.Now(), overtaking(1)
		e.OvertakeAfter = 3 * time.Second
		check(t, j.right.Emit(0, e))
		j.expect()
		e.OvertakeAfter = time.Hour
		write(t, j.left, "l")
		check(t, j.left.Emit(0, e))
		j.overtaken(clog, 1, "0: l")
		if took := time.Since(start).Round(100 * time.Millisecond); took != 3*time.Second {
			t.Errorf("it has overtaken after %v", took)
		}
	})
}

func TestUnionOvertakesInTheMiddleOfAnotherInputsBuffer(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		check(t, errorOf(j.left.WriteBatch(0, [][]byte{{'a'}, {'b'}, {'c'}, {'d'}})))
		check(t, j.left.Emit(0, overtaking(1)))
		time.Sleep(time.Second)
		j.Next()
		if !j.Next() || j.inputs[0].Buffered() == 0 {
			t.Fatalf("got %q and %v, and nothing more is buffered", j.Record(), j.Err())
		}
		check(t, j.right.Emit(0, overtaking(1)))
		time.Sleep(time.Second)
		free, _ := n.Channel("free", j.node, j.node)
		j.overtaken(free, 1, "0: c", "0: d")
	})
}

func TestUnionOvertakesBehindBarriersThatOnlyOneInputHad(t *testing.T) {
	withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
		clog := clogged(t, n, j.node, "clog")
		write(t, j.left, "l")
		for number := range int64(3) {
			check(t, j.left.Emit(0, overtaking(number+1)))
		}
		check(t, j.right.Emit(0, overtaking(3)))
		time.Sleep(time.Second)
		check(t, j.DropBarrier(2))
		if !j.NextFor(clog) || j.Event() == nil || j.Event().Kind != transport.EventBarrierDropped {
			t.Fatalf("got %+v and %v in place of the notice", j.Event(), j.Err())
		}
		j.overtaken(clog, 3, "0: l")
	})
}

// firmBarriers are the ways to emit a barrier 1 that can neither overtake nor be dropped.
var firmBarriers = map[string]func(*testing.T, *transport.Output){
	"gated": func(t *testing.T, out *transport.Output) {
		check(t, out.Emit(0, transport.Event{Kind: transport.EventBarrier, Value: 1, Gated: true}))
	},
	"changing the producers": func(t *testing.T, out *transport.Output) { changeAt(t, 1, 1, out) },
}

func TestUnionHasABarrierWaitItsTurnIfAnyInputsMust(t *testing.T) {
	for name, emitFirm := range firmBarriers {
		t.Run(name, func(t *testing.T) {
			withJoint(t, func(t *testing.T, n *testnet.Net, j *joint) {
				clog := clogged(t, n, j.node, "clog")
				write(t, j.left, "l")
				check(t, j.left.Emit(0, overtaking(1)))
				time.AfterFunc(time.Second, func() { emitFirm(t, j.right) })
				j.SetDeadline(time.Now().Add(2 * time.Second))
				j.NextFor(clog)
				fails(t, j.Err(), transport.ErrDeadline)
				j.SetDeadline(time.Time{})
				if !j.Next() || string(j.Record()) != "l" {
					t.Fatalf("got %+v and %v in place of the record", j.Event(), j.Err())
				}
				if !j.Next() || j.Event().Overtook || j.Event().Overtake || j.Event().Gated != (name == "gated") {
					t.Errorf("got %+v and %v", j.Event(), j.Err())
				}
			})
		})
	}
}

func TestUnionNeverDropsAFirmBarrier(t *testing.T) {
	for name, emitFirm := range firmBarriers {
		t.Run(name, func(t *testing.T) {
			withJoint(t, func(t *testing.T, _ *testnet.Net, j *joint) {
				emitFirm(t, j.right)
				j.expect()
				fails(t, j.DropBarrier(1), transport.ErrInvalid, "cannot be dropped")
				j.expect()
				fails(t, j.Err(), transport.ErrDeadline)
				emit(t, j.left, transport.EventBarrier, 2)
				j.expect()
				fails(t, j.Err(), transport.ErrMismatch, `"left"`, `"right"`)
			})
		})
	}
}

func TestUnionWithoutEventsShowsNoBarrier(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a := n.Node("a")
		left, first := n.Channel("left", a, a)
		right, second := n.Channel("right", a, a)
		u, err := transport.NewUnion(first, second)
		check(t, err)
		n.Send(left, nil)
		write(t, right, "r")
		check(t, right.Emit(0, overtaking(1)))
		time.Sleep(time.Second)
		(&joint{Union: u, t: t}).expect("1: r")
	})
}
