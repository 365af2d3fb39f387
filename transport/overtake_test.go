package transport_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func overtaking(number int64) transport.Event {
	return transport.Event{Kind: transport.EventBarrier, Value: number, Overtake: true}
}

// jam writes numbered records for as long as the output is available, and returns the next number.
func jam(t *testing.T, out *transport.Output, channel func(int) int, from, size int) int {
	t.Helper()
	for ; out.Available(); from++ {
		check(t, out.Write(channel(from), numbered(from, size)))
	}
	return from
}

func numbered(i, size int) []byte {
	return binary.BigEndian.AppendUint32(bytes.Repeat([]byte{byte(i)}, size-4), uint32(i))
}

func first(int) int { return 0 }

// clogged returns an output that never becomes available.
func clogged(t *testing.T, n *testnet.Net, node *transport.Node, name string) *transport.Output {
	t.Helper()
	out := n.Output(node, transport.OutputConfig{Exchange: name, To: to(node, 1)})
	jam(t, out, first, 0, 8)
	return out
}

// barrierAt takes the next barrier, and no record.
func barrierAt(t *testing.T, in *transport.Input, clog *transport.Output) *transport.Event {
	t.Helper()
	if !in.NextFor(clog) || in.Event() == nil || !in.Event().Overtook {
		t.Fatalf("got %.20q, %+v and %v in place of a barrier that overtakes", in.Record(), in.Event(), in.Err())
	}
	return in.Event()
}

func listed(e *transport.Event) (records [][]byte) {
	for u := range e.Overtaken() {
		if u.Event == nil {
			records = append(records, u.Record)
		}
	}
	return records
}

func TestABarrierOvertakesOnEveryRoute(t *testing.T) {
	const consumers = 20
	for name, c := range map[string]struct {
		channel func(int) int
		size    int
		cfg     transport.OutputConfig
	}{
		"by key":     {channel: func(i int) int { return i % consumers }, size: 100},
		"compressed": {channel: first, size: 100, cfg: transport.OutputConfig{Compression: transport.S2}},
		"large":      {channel: func(i int) int { return i % 2 }, size: 5 * bufferSize},
		"broadcast":  {channel: func(int) int { return transport.All }, size: 100},
		"by load":    {channel: func(int) int { return transport.Any }, size: 100},
		"rerouting":  {channel: func(int) int { return transport.Any }, size: 100, cfg: transport.OutputConfig{Reroute: true}},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, []testnet.Kind{testnet.Local, testnet.EventLoop}, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				c.cfg.To = to(b, consumers)
				out, clog := n.Output(a, c.cfg), clogged(t, n, b, "clog")
				if c.channel(0) == transport.Any {
					check(t, out.SetPolicy(inTurn()))
				}
				var ins []*transport.Input
				for i := range consumers {
					ins = append(ins, n.Input(b, transport.InputConfig{Subtask: i, Events: true}))
				}
				untilOpen(t, out)
				written := 0
				lists := make([][][]byte, consumers)
				for number := range int64(3) {
					written = jam(t, out, c.channel, written, c.size)
					check(t, out.Emit(transport.All, overtaking(number)))
					for i, in := range ins {
						lists[i] = listed(barrierAt(t, in, clog))
					}
				}
				if c.channel(0) == transport.All {
					written *= consumers
				}
				if got := len(slices.Concat(lists...)); got != written {
					t.Errorf("the barriers list %d of %d records", got, written)
				}
				finished := n.Send(out, nil)
				for i, in := range ins {
					for _, want := range lists[i] {
						expect(t, in, string(want))
					}
					n.Receive(in)
				}
				finished.Wait()
			})
		})
	}
}

func TestABarrierOvertakesTheRestOfAFrameAndItsEvents(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2, Events: true})
		check(t, errorOf(outs[0].WriteBatch(0, [][]byte{[]byte("x"), []byte("y"), []byte("z")})))
		want := []string{"0 y", "0 z"}
		for i := range int64(100) { // more than the window for events takes
			check(t, outs[0].Emit(0, transport.Event{Kind: transport.EventCustom, Value: i}))
			want = append(want, fmt.Sprint("0 event ", i))
			time.Sleep(time.Millisecond)
		}
		expect(t, in, "x")
		check(t, outs[0].Emit(0, overtaking(1)))
		write(t, outs[0], "after")
		write(t, outs[1], "last")
		n.Send(outs[1], nil)
		time.Sleep(time.Second)

		expect(t, in, "<barrier 1>")
		var got []string
		for u := range in.Event().Overtaken() {
			if u.Event != nil {
				u.Record = fmt.Append(nil, "event ", u.Event.Value)
			}
			got = append(got, fmt.Sprintf("%d %s", u.Producer.Subtask, u.Record))
		}
		if want = append(want, "1 last"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || got[0] != "0 y" {
			t.Errorf("it lists %q", got)
		}
		expect(t, in, "y", "z", "<custom 0>")
	})
}

func TestABarrierOvertakesOnlyAfterItsTime(t *testing.T) {
	for name, backlog := range map[string]bool{"at the consumer": false, "at the producer": true} {
		t.Run(name, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true})
				out, clog, e := outs[0], clogged(t, n, b, "clog"), overtaking(1)
				e.OvertakeAfter = time.Second
				check(t, out.Emit(0, e))
				expect(t, in, "<barrier 1>")
				if got := in.Event(); got.Overtook || !got.Overtake || got.OvertakeAfter < e.OvertakeAfter/2 {
					t.Errorf("with nothing in its way it comes as %+v", got)
				}

				write(t, out, "one")
				for i := 0; backlog && i < 2; i++ {
					time.Sleep(time.Second)
					for synctest.Wait(); out.Available(); synctest.Wait() {
						write(t, out, "more")
					}
				}
				e.Value++
				began := time.Now()
				check(t, out.Emit(0, e))
				got := barrierAt(t, in, clog)
				if took := time.Since(began); took < time.Second || took > time.Second+10*time.Millisecond || uint64(len(listed(got))) != out.Stats().Records {
					t.Errorf("after %v it lists %d of %d records", took, len(listed(got)), out.Stats().Records)
				}
			})
		})
	}
}

func TestCheckpointsLetInNoMoreThanOneBacklog(t *testing.T) {
	for _, channel := range []int{0, transport.Any} {
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			a, b := n.Pair()
			outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true})
			out, clog := outs[0], clogged(t, n, b, "clog")
			if channel == transport.Any {
				check(t, out.SetPolicy(inTurn()))
			}
			written, sizes := 0, []int{}
			for number := range int64(300) {
				written = jam(t, out, func(int) int { return channel }, written, 100)
				check(t, out.Emit(transport.All, overtaking(number)))
				sizes = append(sizes, len(listed(barrierAt(t, in, clog))))
				time.Sleep(10 * time.Millisecond)
			}
			if last := sizes[len(sizes)-1]; last != written || last != sizes[10] {
				t.Errorf("channel %d: of %d records the barriers list %v", channel, written, sizes)
			}
			for i := range written {
				expect(t, in, string(numbered(i, 100)))
			}
			rest := n.Receive(in)
			until(t, "the output is available again", out.Available)
			n.Send(out, nil).Wait()
			same(t, rest.Wait(), nil)
		})
	}
}

func TestABarrierWaitsItsTurn(t *testing.T) {
	for name, before := range map[string]func(*testing.T, *transport.Output){
		"behind another": func(t *testing.T, out *transport.Output) {
			write(t, out, "one")
			emit(t, out, transport.EventBarrier, 1)
		},
		"behind more than the input can lend for": func(t *testing.T, out *transport.Output) {
			check(t, errorOf(out.WriteBatch(0, records("r", 4000, 1000))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				a, b := n.Node("a"), n.Node("b", buffers(32))
				out := n.Output(a, transport.OutputConfig{To: to(b, 1), RunAhead: 5 << 20})
				in, clog := n.Input(b, transport.InputConfig{Events: true}), clogged(t, n, b, "clog")
				before(t, out)
				check(t, out.Emit(0, overtaking(2)))
				in.SetDeadline(time.Now().Add(time.Second))
				if in.NextFor(clog) || !errors.Is(in.Err(), transport.ErrDeadline) {
					t.Fatalf("got %+v and %v", in.Event(), in.Err())
				}
				in.SetDeadline(time.Time{})
				var read uint64
				for in.Next() && in.Event() == nil {
					read++
				}
				if e := in.Event(); e == nil || e.Overtook || read != out.Stats().Records {
					t.Errorf("after %d of %d records comes %+v", read, out.Stats().Records, e)
				}
			})
		})
	}
}

func TestAnAvailableOutputTakesItsOverdraftWithoutWaiting(t *testing.T) {
	for _, size := range []int{4, 1000, 10 * bufferSize} {
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			a := n.Node("a", buffers(8))
			out := n.Output(a, transport.OutputConfig{To: to(a, 1), Ready: make(chan struct{}, 1)})
			n.Input(a, transport.InputConfig{})
			jam(t, out, first, 0, size)
			overdrawn := size + 4
			var err error
			for ; err == nil; overdrawn += size + 4 {
				err = out.Write(0, make([]byte, size))
			}
			fails(t, err, transport.ErrWouldBlock)
			if overdrawn -= size + 4; overdrawn < 128<<10 || overdrawn > 128<<10+2*size+8 {
				t.Errorf("records of %d bytes overdraw by %d", size, overdrawn)
			}
			check(t, out.Emit(0, overtaking(1)))
		})
	}
}

func TestNextForHearsOfFailureAndRefusesMisuse(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		fails(t, out.Emit(0, transport.Event{Kind: transport.EventBarrier, Overtake: true, Gated: true}), transport.ErrInvalid)
		fails(t, out.Emit(0, transport.Event{Kind: transport.EventTime, Overtake: true}), transport.ErrInvalid)
		fails(t, out.Emit(0, transport.Event{Kind: transport.EventBarrier, OvertakeAfter: 1}), transport.ErrInvalid)
		if in.NextFor(n.Output(b, transport.OutputConfig{Exchange: "y", To: to(b, 1), Ready: make(chan struct{}, 1)})) {
			t.Fatal("it waits on an output that has a Ready channel")
		}
		fails(t, in.Err(), transport.ErrInvalid)

		time.AfterFunc(time.Second, func() { out.Abort(errReason) })
		if in.NextFor(clogged(t, n, b, "clog")) {
			t.Fatal("it has a record")
		}
		fails(t, in.Err(), transport.ErrAborted)
	})
}

func TestABarrierOvertakesBehindOthersThatWereDropped(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true})
		clog := clogged(t, n, b, "clog")
		write(t, outs[0], "one")
		for number := range int64(9) {
			check(t, outs[0].Emit(0, overtaking(number+1)))
		}
		time.Sleep(time.Second)
		check(t, in.DropBarrier(8))
		in.SetDeadline(time.Now().Add(time.Second))
		if !in.NextFor(clog) || in.Event() == nil || in.Event().Kind != transport.EventBarrierDropped {
			t.Fatalf("got %+v and %v in place of the notice", in.Event(), in.Err())
		}
		if e := barrierAt(t, in, clog); e.Value != 9 || len(listed(e)) != 1 {
			t.Errorf("barrier %d lists %q", e.Value, listed(e))
		}
	})
}

func TestABarrierKeepsItsTimeBeforeOneThatIsDueSooner(t *testing.T) {
	for _, channel := range []int{0, transport.Any} {
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			a, b := n.Pair()
			outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true})
			out, clog, patient := outs[0], clogged(t, n, b, "clog"), overtaking(1)
			if channel == transport.Any {
				check(t, out.SetPolicy(inTurn()))
			}
			written := 0
			for range 3 {
				written = jam(t, out, func(int) int { return channel }, written, 100)
				time.Sleep(time.Second)
			}
			patient.OvertakeAfter = time.Second
			hasty := overtaking(2)
			hasty.OvertakeAfter = time.Millisecond
			check(t, out.Emit(transport.All, patient))
			check(t, out.Emit(transport.All, hasty))
			in.SetDeadline(time.Now().Add(2 * time.Second))
			for range 2 {
				if e := barrierAt(t, in, clog); len(listed(e)) != written {
					t.Errorf("barrier %d lists %d of %d records", e.Value, len(listed(e)), written)
				}
			}
		})
	}
}

func TestCheckpointsDoNotPileUpRecordsThatAreNotConfirmed(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		const pool, size = 32, 1000
		a, b := n.Node("a", buffers(pool)), n.Node("b")
		out, _ := balanced(t, n, a, transport.OutputConfig{To: to(b, 1), Reroute: true})
		in := n.Input(b, transport.InputConfig{Events: true, DeferConfirm: true})
		var read, barriers atomic.Int64
		consumer := n.Go(func() error {
			for in.Next() {
				if e := in.Event(); e == nil {
					read.Add(1)
				} else if e.Kind == transport.EventBarrier {
					barriers.Add(1)
				}
			}
			return in.Err()
		})
		written := 0
		for number := range int64(50) {
			if out.Available() { // the results of one record
				check(t, errorOf(out.WriteBatch(transport.Any, records("r", 100, size))))
				written += 100
			}
			check(t, out.Emit(transport.All, overtaking(number)))
			time.Sleep(100 * time.Millisecond)
		}
		if written*size > 3*pool*bufferSize {
			t.Errorf("the output keeps %d bytes, with a pool of %d", written*size, pool*bufferSize)
		}
		finished := n.Send(out, nil)
		for confirmed := int64(0); confirmed < int64(written); time.Sleep(100 * time.Millisecond) {
			more := read.Load() - confirmed
			check(t, in.Confirm(int(more)))
			confirmed += more
		}
		finished.Wait()
		consumer.Wait()
		if barriers.Load() != 50 {
			t.Errorf("%d barriers have come", barriers.Load())
		}
	})
}

func TestABarrierOvertakesOnceThereIsMemoryToLendAgain(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a"), n.Node("b", buffers(8))
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 1, Events: true})
		clog, number := clogged(t, n, b, "clog"), int64(0)
		for overtook := true; overtook; number++ { // until the events that are on loan take all
			check(t, outs[0].Emit(0, transport.Event{Kind: transport.EventCustom, Data: make([]byte, 3000)}))
			check(t, outs[0].Emit(0, overtaking(number)))
			in.SetDeadline(time.Now().Add(time.Second))
			overtook = in.NextFor(clog)
		}
		read := int64(0)
		for in.SetDeadline(time.Time{}); in.Next() && in.Event().Kind == transport.EventCustom; {
			read++
		}
		if e := in.Event(); e == nil || !e.Overtook || read == 0 || read > number/2 {
			t.Errorf("after %d of %d events comes %+v", read, number, e)
		}
	})
}

func TestABarrierThatHasSpilledStillOvertakesInTheNextStage(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a", onDisk(t.TempDir())), n.Node("b")
		out := n.Output(a, transport.OutputConfig{To: to(b, 1), Storage: transport.Spill})
		in, e, half := n.Input(b, transport.InputConfig{Events: true}), overtaking(1), records("r", 4000, 1000)
		e.OvertakeAfter = time.Hour
		check(t, errorOf(out.WriteBatch(0, half)))
		check(t, out.Emit(0, e))
		check(t, errorOf(out.WriteBatch(0, half)))
		time.Sleep(time.Minute)
		for range half {
			next(t, in)
		}
		expect(t, in, "<barrier 1>")
		if e := in.Event(); !e.Overtake || e.Overtook || e.OvertakeAfter.Round(time.Minute) != 59*time.Minute {
			t.Errorf("it comes as %+v", e)
		}
	})
}
