package transport_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

const bufferSize = buffer.DefaultSize

var (
	check   = testnet.Check
	fails   = testnet.Fails
	same    = testnet.Same
	until   = testnet.Until
	records = testnet.Records
	to      = testnet.To

	errReason = errors.New("the disk is full")

	codecs = map[string]transport.Compression{"plain": transport.NoCompression, "s2": transport.S2, "zstd": transport.Zstd}
)

// buffers sizes a node's pool.
func buffers(count int) func(*transport.Config) {
	return func(c *transport.Config) { c.Memory = int64(count) * bufferSize }
}

func errorOf[T any](_ T, err error) error { return err }

// inTurn is a policy that needs nothing from package router.
func inTurn() transport.Policy {
	turn := 0
	return func(offers []transport.Offer) int {
		turn++
		return turn % len(offers)
	}
}

// balanced opens a load-routed output, and returns its Write.
func balanced(t *testing.T, n *testnet.Net, node *transport.Node, cfg transport.OutputConfig) (*transport.Output, func([]byte) error) {
	t.Helper()
	out := n.Output(node, cfg)
	check(t, out.SetPolicy(inTurn()))
	return out, func(record []byte) error { return out.Write(transport.Any, record) }
}

// flood writes until the output fails.
func flood(n *testnet.Net, out *transport.Output, size int) *testnet.Task {
	return n.Go(func() error {
		for record := make([]byte, size); ; {
			if err := out.Write(0, record); err != nil {
				return err
			}
		}
	})
}

// warmUp passes enough records for the channel to earn its full credit, which
// starts at one record.
func warmUp(t *testing.T, n *testnet.Net, out *transport.Output, in *transport.Input, size int) {
	t.Helper()
	const count = 50
	sent := n.Go(func() error { return errorOf(out.WriteBatch(0, records("w", count, size))) })
	for range count {
		next(t, in)
	}
	sent.Wait()
}

func untilOpen(t *testing.T, out *transport.Output) {
	t.Helper()
	until(t, "every channel is open", func() bool {
		return !slices.ContainsFunc(out.Stats().Channels, func(c transport.ChannelStats) bool { return !c.Open })
	})
}

// untilStuck waits until the producer is in a wait that goes on.
func untilStuck(t *testing.T, out *transport.Output) {
	t.Helper()
	var last transport.OutputStats
	times := 0
	until(t, "the producer is held up", func() bool {
		s := out.Stats()
		if times++; s.Records != last.Records || s.Blocked == last.Blocked {
			times = 0
		}
		last = s
		return times == 10
	})
}

// next reads one record or event, and describes it.
func next(t *testing.T, in *transport.Input) string {
	t.Helper()
	if !in.Next() {
		t.Fatalf("the stream has ended: %v", in.Err())
	}
	e := in.Event()
	if e == nil {
		return string(in.Record())
	}
	name := map[transport.EventKind]string{
		transport.EventBarrier: "barrier", transport.EventTime: "time", transport.EventIdle: "idle", transport.EventCustom: "custom",
		transport.EventWindowFull: "full", transport.EventDrained: "drained", transport.EventProducerEnded: "ended",
		transport.EventBarrierDropped: "barrier dropped",
	}[e.Kind]
	return fmt.Sprintf("<%s %d%s>", name, e.Value, e.Data)
}

func expect(t *testing.T, in *transport.Input, want ...string) {
	t.Helper()
	for _, w := range want {
		if got := next(t, in); got != w {
			t.Fatalf("got %.60q, want %.60q", got, w)
		}
	}
}

// expectEnd finishes the outputs, and checks that the input has nothing more.
func expectEnd(t *testing.T, n *testnet.Net, in *transport.Input, outs ...*transport.Output) {
	t.Helper()
	var finished []*testnet.Task
	for _, out := range outs {
		finished = append(finished, n.Send(out, nil))
	}
	if in.Next() {
		t.Fatalf("got %.60q or %+v, want the end", in.Record(), in.Event())
	}
	check(t, in.Err())
	for _, f := range finished {
		f.Wait()
	}
}

func write(t *testing.T, out *transport.Output, texts ...string) {
	t.Helper()
	for _, text := range texts {
		check(t, out.Write(0, []byte(text)))
	}
}

func emit(t *testing.T, out *transport.Output, kind transport.EventKind, value int64) {
	t.Helper()
	check(t, out.Emit(transport.All, transport.Event{Kind: kind, Value: value}))
}

// fanIn opens so many producers on one node for one consumer.
func fanIn(n *testnet.Net, from, at *transport.Node, cfg transport.InputConfig) ([]*transport.Output, *transport.Input) {
	outs := make([]*transport.Output, cfg.Producers)
	for i := range outs {
		outs[i] = n.Output(from, transport.OutputConfig{Subtask: i, To: to(at, 1)})
	}
	return outs, n.Input(at, cfg)
}

// sorted merges what several consumers received into the order of its writing.
func sorted(parts ...[][]byte) [][]byte {
	all := slices.Concat(parts...)
	slices.SortFunc(all, slices.Compare)
	return all
}
