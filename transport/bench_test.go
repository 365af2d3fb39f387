package transport_test

import (
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// drained returns an output whose consumer reads in place as fast as it can.
func drained(n *testnet.Net) *transport.Output {
	a, b := n.Pair()
	out, in := n.Channel("x", a, b)
	drain(n, in)
	return out
}

func drain(n *testnet.Net, in *transport.Input) {
	n.Go(func() error {
		for in.Next() {
			_ = in.Record()
		}
		return in.Err()
	})
}

func TestNothingIsAllocatedForAFrame(t *testing.T) {
	if checked.Enabled {
		t.Skip("the race detector makes sync.Pool forget")
	}
	for _, consumers := range []int{1, 64} {
		testnet.Each(t, []testnet.Kind{testnet.Local, testnet.EventLoop}, func(t *testing.T, n *testnet.Net) {
			a, b := n.Pair()
			out := n.Output(a, transport.OutputConfig{To: to(b, consumers)})
			for i := range consumers {
				drain(n, n.Input(b, transport.InputConfig{Subtask: i}))
			}
			record := make([]byte, 1000)
			// A busy machine stretches a round over more of the periodic chores, which do
			// allocate, so the best of several counts.
			least := math.Inf(1)
			for round := 0; round < 20 && least > 0.5; round++ {
				const frames = 2000
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				for i := range frames * bufferSize / len(record) {
					if err := out.Write(i%consumers, record); err != nil {
						t.Fatal(err)
					}
				}
				runtime.ReadMemStats(&after)
				least = min(least, float64(after.Mallocs-before.Mallocs)/frames)
			}
			if check(t, out.Finish(n.Ctx)); least > 0.5 {
				t.Errorf("%.2f allocations for each buffer's worth, with %d consumers", least, consumers)
			}
		})
	}
}

func BenchmarkWrite(b *testing.B) {
	for _, kind := range []testnet.Kind{testnet.Local, testnet.EventLoop, testnet.TLS} {
		for _, size := range []int{16, 100, 1 << 10, bufferSize} {
			b.Run(fmt.Sprintf("%s/%d", kind, size), func(b *testing.B) {
				n := testnet.New(b, kind)
				out, record := drained(n), make([]byte, size)
				b.SetBytes(int64(size))
				b.ReportAllocs()
				for b.Loop() {
					if err := out.Write(0, record); err != nil {
						b.Fatal(err)
					}
				}
				check(b, out.Finish(n.Ctx))
			})
		}
	}
}

func BenchmarkWriteBatchOf100(b *testing.B) {
	n := testnet.New(b, testnet.EventLoop)
	out, batch := drained(n), records("r", 100, 16)
	b.SetBytes(100 * 16)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := out.WriteBatch(0, batch); err != nil {
			b.Fatal(err)
		}
	}
	check(b, out.Finish(n.Ctx))
}

// BenchmarkLinks has one node send and receive by key on three links at once, each with
// subtasks of its own. Run it with -mutexprofile to see what their frames share.
func BenchmarkLinks(b *testing.B) {
	const width = 32
	n := testnet.New(b, testnet.EventLoop)
	hub := n.Node("a", func(c *transport.Config) { c.EventLoops = 3 })
	var outs []*transport.Output
	for _, name := range []string{"b", "c", "d"} {
		peer := n.Node(name)
		for _, ends := range [][2]*transport.Node{{hub, peer}, {peer, hub}} {
			exchange := ends[0].Name() + ends[1].Name()
			outs = append(outs, n.Output(ends[0], transport.OutputConfig{Exchange: exchange, To: to(ends[1], width)}))
			for i := range width {
				drain(n, n.Input(ends[1], transport.InputConfig{Exchange: exchange, Subtask: i}))
			}
		}
	}
	b.ResetTimer()
	var sent []*testnet.Task
	for _, out := range outs {
		sent = append(sent, n.Go(func() error {
			for i, record := 0, make([]byte, 100); i < b.N/len(outs); i++ {
				if err := out.Write(i%width, record); err != nil {
					return err
				}
			}
			return out.Finish(n.Ctx)
		}))
	}
	for _, task := range sent {
		task.Wait()
	}
}
