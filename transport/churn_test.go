package transport_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

var churnRounds = flag.Int("churn.rounds", 12, "how many times the tests of churn go round")

// pump writes to each channel in turn, and finishes.
func pump(n *testnet.Net, out *transport.Output, count int) error {
	width := len(out.Consumers())
	for i, record := range records("r", count, 10, 10, 10, 200, 3000) {
		if err := out.Write(i%width, record); err != nil {
			return err
		}
	}
	return out.Finish(n.Ctx)
}

// Subtasks open, read, abort and close in any order and all at once. Whatever the order, none
// hangs, no memory stays behind, and no success is false.
func TestExchangesThatOpenAndFailAllAtOnceLeaveNothingBehind(t *testing.T) {
	testnet.Each(t, []testnet.Kind{testnet.Local, testnet.EventLoop}, func(t *testing.T, n *testnet.Net) {
		cut := func() {}
		if n.Kind != testnet.Local {
			cut = n.Relay("b").Cut
		}
		a, b := n.Pair(func(c *transport.Config) { c.BufferSize, c.OpenTimeout = 1<<10, -1 })
		var lanes sync.WaitGroup
		for lane := range 3 {
			lanes.Go(func() {
				r := rand.New(rand.NewPCG(uint64(lane), 0))
				for round := range *churnRounds {
					if r.IntN(8) == 0 {
						cut()
					}
					churn(t, n, a, b, fmt.Sprint("x", lane), uint64(round+1), r)
				}
			})
		}
		lanes.Wait()
	})
}

func churn(t *testing.T, n *testnet.Net, a, b *transport.Node, exchange string, attempt uint64, r *rand.Rand) {
	const producers, each = 3, 5
	var all sync.WaitGroup
	width, codec, failAt := pick(r, 2, 18), transport.Compression(r.IntN(2)), r.IntN(2*producers*each)
	ended := func(err error) {
		if err == nil {
			return
		}
		if failAt >= producers*each || !errors.Is(err, errReason) && !errors.Is(err, transport.ErrAborted) {
			t.Errorf("attempt %d: %v", attempt, err)
		}
		// As an engine does, for the sake of the ends that have yet to meet.
		if err := errors.Join(a.Abort(exchange, attempt, errReason), b.Abort(exchange, attempt, errReason)); err != nil {
			t.Error(err)
		}
	}
	for p := range producers {
		all.Go(func() {
			out, err := a.OpenOutput(n.Ctx, transport.OutputConfig{Exchange: exchange, Attempt: attempt, Subtask: p, To: to(b, width), Compression: codec})
			if err == nil {
				defer out.Close()
				err = pump(n, out, width*each)
			}
			ended(err)
		})
	}
	for c := range width {
		all.Go(func() {
			in, err := b.OpenInput(n.Ctx, transport.InputConfig{Exchange: exchange, Attempt: attempt, Subtask: c, Producers: producers})
			if err != nil {
				ended(err)
				return
			}
			defer in.Close()
			got := 0
			for ; in.Next(); got++ {
				if c == 0 && got == failAt {
					all.Go(func() { in.Abort(errReason) })
				}
			}
			if ended(in.Err()); in.Err() == nil && got != producers*each {
				t.Errorf("consumer %d has succeeded with %d records", c, got)
			}
		})
	}
	all.Wait()
}

// The consumers' last words are posted from many goroutines, and all must precede the goodbye.
func TestANodeThatClosesAsItsLastConsumerEndsFailsNoProducer(t *testing.T) {
	const width = 18
	n := testnet.New(t, testnet.EventLoop)
	a := n.Node("a")
	for range *churnRounds {
		b := n.Node("b")
		var writers, readers []*testnet.Task
		for _, in := range inputs(n, b, width, transport.InputConfig{Producers: 2}) {
			readers = append(readers, n.Receive(in))
		}
		for p := range 2 {
			out := n.Output(a, transport.OutputConfig{Subtask: p, To: to(b, width)})
			writers = append(writers, n.Go(func() error { return pump(n, out, 3*width) }))
		}
		waitAll(readers)
		check(t, b.Close())
		waitAll(writers)
	}
}

func TestNoTimerKeepsASubtaskThatIsClosed(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, err := a.OpenOutput(n.Ctx, transport.OutputConfig{Exchange: "x", Producers: 1, To: to(b, 1)})
		check(t, err)
		in, err := b.OpenInput(n.Ctx, transport.InputConfig{Exchange: "x", Events: true})
		check(t, err)
		patient := overtaking(1)
		patient.OvertakeAfter = time.Hour
		write(t, out, "record")
		check(t, out.Emit(0, patient))
		time.Sleep(time.Second)
		expect(t, in, "record", "<barrier 1>")
		check(t, errors.Join(out.Close(), in.Close()))
		closedOut, closedIn := weak.Make(out), weak.Make(in)
		time.Sleep(time.Second)
		runtime.GC()
		if closedOut.Value() != nil || closedIn.Value() != nil {
			t.Errorf("still in memory: the output %v, the input %v", closedOut.Value() != nil, closedIn.Value() != nil)
		}
	})
}
