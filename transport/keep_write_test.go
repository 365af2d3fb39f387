package transport_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// writeAnyhow writes a record by one of the calls that can.
func writeAnyhow(r *rand.Rand, out *transport.Output, channel int, record []byte, given *sync.WaitGroup) error {
	switch r.IntN(5) {
	case 0:
		given.Add(1)
		defer given.Wait() // a producer may have only this one buffer
		return out.Give(channel, record, given.Done)
	case 1:
		return errorOf(out.WriteBatch(channel, [][]byte{record}))
	case 2:
		if _, err := out.Reserve(channel, r.IntN(2*bufferSize)); err != nil {
			return err
		}
		out.Discard()
	case 3:
		space, err := out.Reserve(channel, len(record)+[]int{0, 200, bufferSize}[r.IntN(3)])
		if err != nil {
			return err
		}
		return out.Commit(copy(space, record))
	}
	return out.Write(channel, record)
}

func TestKeepStoresWhatEveryCallWritesAtAnyWidthWithinItsShare(t *testing.T) {
	for _, c := range []struct{ consumers, pool, steps int }{{1, 8, 4000}, {7, 8, 4000}, {7, 512, 4000}, {300, 8, 1000}, {70000, 512, 20}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			n := testnet.New(t, testnet.EventLoop)
			a, b := n.Node("a", onDisk(t.TempDir()), buffers(c.pool)), n.Node("b")
			s, r := script{seed: 7, steps: c.steps, consumers: c.consumers}, rand.New(rand.NewPCG(7, 7))
			out := n.Output(a, toKeep(c.consumers))
			var given sync.WaitGroup
			var records uint64
			for i, st := range s.all {
				if st.event {
					check(t, out.Emit(st.to, transport.Event{Kind: transport.EventCustom, Value: int64(i), Data: st.data(i)}))
					continue
				}
				check(t, writeAnyhow(r, out, st.to, st.data(i), &given))
				if records++; st.to == transport.All {
					records += uint64(c.consumers - 1)
				}
				if got := a.Summary().Outputs[0]; got.Records != records || got.Buffers > got.BufferLimit {
					t.Fatalf("after %d records: %+v", records, got)
				}
			}
			check(t, out.Finish(n.Ctx))
			if got := out.Stats(); got.Confirmed != records || got.Backlog.Records != 0 || len(got.Channels) != c.consumers {
				t.Errorf("of %d records, %d are confirmed and %d wait", records, got.Confirmed, got.Backlog.Records)
			}
			if got := a.Stats(); got.Pool.InUse != 0 || got.LargeBytes != 0 || len(got.Outputs) != 0 {
				t.Errorf("a finished output has left %+v", got)
			}
			for _, st := range (script{seed: 7, steps: 4, consumers: c.consumers}).all {
				consumer := max(st.to, 0)
				s.reader(n, replay(t, n, b, consumer, fromA), consumer).Wait()
			}
		})
	}
}

func TestAnEndedChannelOfAKeptOutputIsLeftOut(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a", onDisk(t.TempDir()))
	out := n.Output(a, toKeep(2))
	write(t, out, "own")
	check(t, out.Write(transport.All, []byte("both")))
	check(t, out.End(0))
	check(t, out.Write(transport.All, []byte("other")))
	emit(t, out, transport.EventBarrier, 1)
	fails(t, out.Write(0, nil), transport.ErrInvalid, "ended")
	fails(t, out.Write(2, nil), transport.ErrInvalid, "out of range")
	fails(t, out.Write(transport.Any, nil), transport.ErrInvalid, "policy")
	if out.Wanted(0) || !out.Wanted(1) || !out.Wanted(transport.All) {
		t.Error("only channel 1 is wanted")
	}
	check(t, out.Finish(n.Ctx))
	fails(t, out.Write(1, nil), transport.ErrInvalid, "finished")
	for consumer, want := range [][]string{{"own", "both"}, {"both", "other", "<barrier 1>"}} {
		in := replay(t, n, a, consumer, fromA)
		expect(t, in, want...)
		expectEnd(t, n, in)
	}
}

func TestKeepWaitsForASlowDiskAsItsCallerAsks(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		goOn := make(chan struct{})
		a := n.Node("a", onDisk(t.TempDir()), through(func(op, _ string) error {
			if op == "write" {
				<-goOn
			}
			return nil
		}))
		timed := n.Output(a, toKeep(1))
		timed.SetDeadline(time.Now().Add(time.Second))
		fails(t, flood(n, timed, 1000).Err(), transport.ErrDeadline)
		if got := timed.Stats(); got.Blocked.Pool != time.Second || got.Backlog.Records != got.Records {
			t.Errorf("after a second's wait: %+v", got)
		}

		ready := make(chan struct{}, 1)
		cfg := toKeep(1)
		cfg.Exchange, cfg.Ready = "polled", ready
		polled := n.Output(a, cfg)
		if err := flood(n, polled, 1000).Err(); !errors.Is(err, transport.ErrWouldBlock) {
			t.Fatal(err)
		}
		close(goOn)
		<-ready
		write(t, polled, "more")
		for errors.Is(polled.Finish(n.Ctx), transport.ErrWouldBlock) {
			<-ready
		}
		check(t, polled.Err())
		check(t, timed.Finish(n.Ctx))
		if got := n.Receive(replay(t, n, a, 0, fromA)).Wait(); uint64(len(got)) != timed.Stats().Records {
			t.Errorf("%d records are kept, of %d", len(got), timed.Stats().Records)
		}
	})
}

func TestAKeptOutputThatIsAbortedLeavesNothing(t *testing.T) {
	type ways struct {
		node   *transport.Node
		out    *transport.Output
		cancel context.CancelCauseFunc
	}
	for name, c := range map[string]struct {
		abort func(ways) error
		cause error
	}{
		"Abort":      {func(w ways) error { w.out.Abort(errReason); return nil }, errReason},
		"context":    {func(w ways) error { w.cancel(errReason); return nil }, errReason},
		"Node.Abort": {func(w ways) error { return w.node.Abort("x", 0, errReason) }, errReason},
		"Node.Close": {func(w ways) error { return w.node.Close() }, transport.ErrClosed},
		"attempt": {func(w ways) error {
			in, err := w.node.OpenInput(context.Background(), transport.InputConfig{Exchange: "x", Attempt: 1, Producers: 1})
			if err != nil {
				return err
			}
			return in.Close()
		}, transport.ErrAborted},
	} {
		t.Run(name, func(t *testing.T) {
			dir, n := t.TempDir(), testnet.New(t, testnet.Local)
			a := n.Node("a", onDisk(dir))
			ctx, cancel := context.WithCancelCause(n.Ctx)
			defer cancel(nil)
			out, err := a.OpenOutput(ctx, toKeep(1))
			check(t, err)
			writer := flood(n, out, 100)
			until(t, "there is a file", func() bool { return len(filesIn(dir)) > 0 })
			check(t, c.abort(ways{a, out, cancel}))
			fails(t, writer.Err(), c.cause, "unconfirmed")
			fails(t, out.Finish(n.Ctx), c.cause)
			check(t, out.Close())
			until(t, "all is freed", func() bool {
				s := a.Stats()
				return s.OnDisk == 0 && s.Pool.InUse == 0 && s.Pool.Guaranteed == 0 && len(filesIn(dir)) == 0
			})
		})
	}
}
