package transport_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// inputs opens the first so many consumers of an exchange.
func inputs(n *testnet.Net, at *transport.Node, count int, cfg transport.InputConfig) []*transport.Input {
	ins := make([]*transport.Input, count)
	for i := range ins {
		cfg.Subtask = i
		ins[i] = n.Input(at, cfg)
	}
	return ins
}

// count reads an input to its end.
func count(n *testnet.Net, in *transport.Input, records *int) *testnet.Task {
	return n.Go(func() error {
		for in.Next() {
			*records++
		}
		return in.Err()
	})
}

// On a busy node an output has few buffers. Small records for consumers that do not read lie
// scattered among those for the others, and must not each keep a buffer from being used again.
func TestConsumersThatDoNotReadHoldUpOnlyWritesToThem(t *testing.T) {
	for _, c := range []isolation{
		{width: 16, stopped: 1}, {width: 16, stopped: 1, paused: true}, {width: 16, stopped: 1, local: true},
		{width: 64, stopped: 1}, {width: 64, stopped: 1, paused: true}, {width: 64, stopped: 48}, {width: 64, stopped: 48, local: true},
		{width: 16, stopped: 12},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) { testnet.OnFakeClock(t, c.run) })
	}
}

type isolation struct {
	width, stopped int
	paused, local  bool
}

func (c isolation) run(t *testing.T, n *testnet.Net) {
	a, b := n.Pair()
	if c.local {
		b = a
	}
	inputs(n, a, 127, transport.InputConfig{Exchange: "others", Elastic: true})
	ins, out := inputs(n, b, c.width, transport.InputConfig{}), n.Output(a, transport.OutputConfig{To: to(b, c.width)})
	got, want, readers := make([]int, c.width), make([]int, c.width), []*testnet.Task{}
	for i, in := range ins {
		if i < c.stopped && c.paused {
			in.Pause(transport.Endpoint{Node: "a"})
		}
		if i >= c.stopped || c.paused {
			readers = append(readers, count(n, in, &got[i]))
		}
	}
	untilOpen(t, out)

	row, start := make([]byte, 1000), time.Now()
	for range 80 {
		out.SetDeadline(time.Now())
		for i := range c.stopped {
			if err := out.Write(i, row[:20]); err == nil {
				want[i]++
			} else {
				fails(t, err, transport.ErrDeadline)
			}
		}
		out.SetDeadline(start.Add(5 * time.Second))
		for i := range 63 {
			healthy := c.stopped + i%(c.width-c.stopped)
			if err := out.Write(healthy, row); err != nil {
				s := out.Stats()
				t.Fatalf("%v: %+v are queued in %d of %d buffers, and it has waited %+v", err, s.Backlog, s.Buffers, s.BufferLimit, s.Blocked)
			}
			want[healthy]++
		}
	}
	if slices.Min(want) < 8 {
		t.Errorf("too few records were taken to pin anything: %v", want)
	}

	for i, in := range ins[:c.stopped] {
		if in.Resume(transport.Endpoint{Node: "a"}); !c.paused {
			readers = append(readers, count(n, in, &got[i]))
		}
	}
	check(t, out.Finish(n.Ctx))
	for _, r := range readers {
		r.Wait()
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v records, want %v", got, want)
	}
}

func TestALoggerThatIsStuckHoldsUpNothingAndLosesOnlyLines(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		unread, pipe := io.Pipe()
		defer unread.Close()
		b := n.Node("b", func(c *transport.Config) { c.Logger = slog.New(slog.NewTextHandler(pipe, nil)) })
		for range 600 {
			hello, conn := helloFrom("d"), dialRaw(t, n)
			hello.BufferSize++
			check(t, errorOf(greet(conn, hello)))
		}
		out, in := n.Channel("local", b, b)
		n.Transfer(out, in, records("r", 50, 1000))
		stillServes(n, b)
		start := time.Now()
		if check(t, b.Close()); time.Since(start) > time.Second {
			t.Errorf("closing took %v", time.Since(start))
		}

		var log []byte
		for line := make([]byte, 4096); !bytes.Contains(log, []byte("the log fell behind")); {
			size, err := unread.Read(line)
			check(t, err)
			log = append(log, line[:size]...)
		}
		if lines := bytes.Count(log, []byte("peer refused")); lines < 200 || lines > 520 {
			t.Errorf("%d lines were kept", lines)
		}
	})
}

// Each Resume lets a producer send again, and each Pause leaves what was on its way unread.
func TestPausingAndResumingOverAndOverKeepsMemoryBounded(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		const producers, size = 24, 500
		a, b := n.Node("a"), n.Node("b", buffers(8))
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: producers})
		for _, out := range outs {
			flood(n, out, size)
		}
		readOne := func(producer int) {
			from := transport.Endpoint{Node: "a", Subtask: producer}
			in.Resume(from)
			if next(t, in); in.Producer() != from {
				t.Fatalf("a record has come from %v, which is paused", in.Producer())
			}
			time.Sleep(time.Millisecond) // on the fake clock
			in.Pause(from)
		}
		for range 2000 { // to earn credit
			next(t, in)
		}
		for i := range producers {
			in.Pause(transport.Endpoint{Node: "a", Subtask: i})
		}
		for round := range 3000 {
			readOne(scatter(round) % producers)
			var queued uint64
			for _, c := range in.Stats().Channels {
				queued += c.Backlog.Bytes
			}
			// The pool, and a frame for each paused channel.
			if queued > (8+producers)*bufferSize {
				t.Fatalf("%d bytes are queued after %d rounds", queued, round)
			}
		}
	})
}

func TestAResumedProducerSendsNoMoreUntilWhatWasSetAsideIsRead(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		outs, in := fanIn(n, n.Node("a"), n.Node("b"), transport.InputConfig{Producers: 2})
		busy := transport.Endpoint{Node: "a"}
		queued := func() uint64 {
			time.Sleep(time.Second) // on the fake clock
			channels := in.Stats().Channels
			return channels[slices.IndexFunc(channels, func(c transport.ChannelStats) bool { return c.Other == busy })].Backlog.Records
		}
		flood(n, outs[0], 500)
		for range 2000 { // to earn credit
			next(t, in)
		}
		queued()
		in.Pause(busy)
		n.Go(func() error { return outs[1].Write(0, nil) })
		next(t, in) // which sets aside all that lies before it, and so frees its credit

		aside := queued()
		in.Resume(busy)
		if got := queued(); got != aside || aside == 0 {
			t.Fatalf("%d records are queued, of which %d were set aside", got, aside)
		}
		for range 2*aside + 1 {
			next(t, in)
		}
	})
}

func scatter(i int) int { return int(uint32(i+1) * 2654435761 >> 8) }
