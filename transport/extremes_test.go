package transport_test

import (
	"math"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// People write the largest number that there is to mean "no limit".
func TestTheLargestValueOfEachSettingWorks(t *testing.T) {
	for name, tune := range map[string]func(*transport.Config){
		"Memory":        func(c *transport.Config) { c.Memory = math.MaxInt64 },
		"Latency":       func(c *transport.Config) { c.Latency = math.MaxInt64 },
		"HighWatermark": func(c *transport.Config) { c.HighWatermark = math.MaxInt },
		"MaxChannels":   func(c *transport.Config) { c.MaxChannels = math.MaxInt },
		"timeouts": func(c *transport.Config) {
			c.OpenTimeout, c.LivenessTimeout, c.ReconnectTimeout = math.MaxInt64, math.MaxInt64, math.MaxInt64
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := testnet.New(t, testnet.EventLoop)
			a, b := n.Pair(tune)
			out, in := n.Channel("x", a, b)
			if limit := out.Stats().BufferLimit; limit < 1000 {
				t.Errorf("the only output may have %d buffers", limit)
			}
			n.Transfer(out, in, records("r", 300, 0, 100, 40_000))

			// A refusal is an answer that cannot wait, of which a peer may cause only so many.
			out, in = n.Channel("refused", a, b)
			untilOpen(t, out)
			in.Abort(errReason)
			fails(t, flood(n, out, 10).Err(), transport.ErrAborted, errReason.Error())
			if link := testnet.Link(a, "b"); link.Connections != 1 || !link.Connected {
				t.Errorf("the link is %+v", link)
			}
		})
	}
}

func TestTheLongestLatencyOfASubtaskGivesItALongWindow(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out := n.Output(a, transport.OutputConfig{To: to(b, 1), Latency: math.MaxInt64})
		in := n.Input(b, transport.InputConfig{Latency: math.MaxInt64})
		warmUp(t, n, out, in, 10)
		warmUp(t, n, out, in, 10)
		until(t, "there is credit for many records", func() bool { return out.Stats().Channels[0].Credit.Records > 100 })
	})
}

// A large reservation that is hardly used leaves a chunk with room for very many records.
func TestTinyRecordsAreCountedRightInTheLargestBuffers(t *testing.T) {
	const each = 3 << 15
	for name, consumers := range map[string]int{"runs": 1, "bundles": 17} {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, []testnet.Kind{testnet.Local, testnet.EventLoop}, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair(func(c *transport.Config) { c.BufferSize, c.Memory = 1<<20, 512<<20 })
				out := n.Output(a, transport.OutputConfig{To: to(b, consumers), RunAhead: 4 << 20})
				check(t, errorOf(out.Reserve(0, 1_000_000)))
				check(t, out.Commit(0))
				check(t, errorOf(out.WriteBatch(0, make([][]byte, each))))
				var readers []*testnet.Task
				for i := range consumers {
					readers = append(readers, n.Receive(n.Input(b, transport.InputConfig{Subtask: i})))
				}
				n.Send(out, nil).Wait()
				if got, s := len(readers[0].Wait()), out.Stats(); got != each+1 || s.Confirmed != each+1 {
					t.Errorf("%d of %d records arrive, and %d are confirmed", got, each+1, s.Confirmed)
				}
			})
		})
	}
}
