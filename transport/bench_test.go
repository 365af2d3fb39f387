package transport_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// drained returns an output whose consumer reads in place as fast as it can.
func drained(n *testnet.Net) *transport.Output {
	a, b := n.Pair()
	out, in := n.Channel("x", a, b)
	n.Go(func() error {
		for in.Next() {
			_ = in.Record()
		}
		return in.Err()
	})
	return out
}

func TestNothingIsAllocatedPerRecord(t *testing.T) {
	const count = 100_000
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		out, record := drained(n), make([]byte, 16)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range count / 2 {
			err := out.Write(0, record)
			if err == nil {
				_, err = out.Reserve(0, len(record))
			}
			if err != nil || out.Commit(len(record)) != nil {
				t.Fatal(out.Finish(n.Ctx))
			}
		}
		check(t, out.Finish(n.Ctx))
		runtime.ReadMemStats(&after)
		// Connecting, and now and then a frame, may allocate.
		if got := after.Mallocs - before.Mallocs; got > count/20 {
			t.Errorf("%d allocations for %d records", got, count)
		}
	})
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
