package transport_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// awkwardSizes lie around each change in a length's width or in how a record is framed.
var awkwardSizes = []int{
	0, 1, 63, 64, 127, 128, 255, 256, 511, 512, 4096, 16383, 16384, 0,
	bufferSize - 4, bufferSize - 3, bufferSize - 2, bufferSize, bufferSize + 1, 2 * bufferSize, 3*bufferSize + 7,
}

func TestRecordsOfEverySizeArriveInOrder(t *testing.T) {
	want := records("r", 4*len(awkwardSizes), awkwardSizes...)
	for name, codec := range codecs {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, append(testnet.All, testnet.PipeTLS), func(_ *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				out := n.Output(a, transport.OutputConfig{To: to(b, 1), Compression: codec})
				n.Transfer(out, n.Input(b, transport.InputConfig{}), want)
			})
		})
	}
}

func TestRecordsArriveWithAnySettings(t *testing.T) {
	want := records("r", 2*len(awkwardSizes), awkwardSizes...)
	for name, tune := range map[string]func(*transport.Config){
		"least memory":     buffers(4),
		"smallest buffers": func(c *transport.Config) { c.BufferSize = 1 << 10 },
		"largest buffers":  func(c *transport.Config) { c.BufferSize = 1 << 20 },
		"least latency":    func(c *transport.Config) { c.Latency = 1 },
		"least watermarks": func(c *transport.Config) { c.HighWatermark = 1 },
		"many loops":       func(c *transport.Config) { c.EventLoops = 4 },
	} {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, testnet.All, func(_ *testing.T, n *testnet.Net) {
				a, b := n.Pair(tune)
				out := n.Output(a, transport.OutputConfig{To: to(b, 1), Compression: transport.S2})
				n.Transfer(out, n.Input(b, transport.InputConfig{}), want)
			})
		})
	}
}

func TestARecordAtTheLimitArrivesAndOneOverItIsRefused(t *testing.T) {
	over := records("r", 1, transport.DefaultMaxRecord+1)[0]
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		fails(t, out.Write(0, over), transport.ErrTooLarge, `"x"`, "16777217", "16777216")
		n.Transfer(out, in, [][]byte{over[1:], []byte("after")})
	})
}

func TestARecordOverTheConsumersLimitFailsBothEnds(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a"), n.Node("b", func(c *transport.Config) { c.MaxRecord = 100_000 })
		out, in := n.Channel("x", a, b)
		sent := n.Send(out, records("r", 1, 100_001))
		fails(t, n.Receive(in).Err(), transport.ErrTooLarge, "100001", "100000")
		fails(t, sent.Err(), transport.ErrTooLarge, "100001", `"b"`)
	})
}

func TestAnEmptyStreamEnds(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		expectEnd(t, n, in, out)
		check(t, out.Finish(n.Ctx))
	})
}

func TestTheLastRecordsLeaveWithoutAFlush(t *testing.T) {
	for _, consumers := range []int{1, 40} {
		for _, at := range []string{"a", "b"} {
			t.Run(fmt.Sprint(consumers, " consumers on node ", at), func(t *testing.T) {
				testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
					a, b := n.Pair()
					lastRecordsLeave(t, n, a, map[string]*transport.Node{"a": a, "b": b}[at], consumers)
				})
			})
		}
	}
}

func lastRecordsLeave(t *testing.T, n *testnet.Net, from, at *transport.Node, consumers int) {
	out, ins := n.Output(from, transport.OutputConfig{To: to(at, consumers)}), inputs(n, at, consumers, transport.InputConfig{})
	untilOpen(t, out)
	for _, burst := range []int{1, 1, 2, 5, 1000, 1, 3, 300, 1} {
		want, start, last := records("r", burst, 20), time.Now(), time.Time{}
		sent := n.Go(func() error {
			defer func() { last = time.Now() }()
			for _, record := range want {
				if err := out.Write(0, record); err != nil {
					return err
				}
			}
			return nil
		})
		for _, record := range want {
			expect(t, ins[0], string(record))
		}
		sent.Wait()
		if took := time.Since(last); took > 5*time.Millisecond || burst == 1 && time.Since(start) > 0 {
			t.Errorf("the last of %d records took %v, and all of them %v", burst, took, time.Since(start))
		}
		// The consumer asks for more, which returns its credit, and all goes quiet.
		ins[0].SetDeadline(time.Now().Add(20 * time.Millisecond))
		if ins[0].Next() {
			t.Fatalf("got %q", ins[0].Record())
		}
		ins[0].SetDeadline(time.Time{})
	}
}

func TestReserveAndCommit(t *testing.T) {
	want := records("r", 4*len(awkwardSizes), awkwardSizes...)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		spare := []int{0, 1, 200, 2 * bufferSize}
		calls := 0
		sent := n.SendBy(out, func(record []byte) error {
			size := len(record) + spare[calls/len(awkwardSizes)]
			calls++
			space, err := out.Reserve(0, size)
			if err != nil {
				return err
			}
			if len(space) != size || cap(space) != size {
				return fmt.Errorf("reserved %d bytes and got %d of %d", size, len(space), cap(space))
			}
			return out.Commit(copy(space, record))
		}, want)
		same(t, n.Receive(in).Wait(), want)
		sent.Wait()
	})
}

func TestALocalChannelPassesTheProducersOwnBytes(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	out, in := n.Channel("x", a, a)
	space, err := out.Reserve(0, 100)
	check(t, err)
	check(t, out.Commit(100))
	if next(t, in); &in.Record()[0] != &space[0] {
		t.Error("the record was copied")
	}
}

func TestWriteBatchStopsAtARefusedRecord(t *testing.T) {
	want := records("r", 2000, 0, 10, 100, 1000)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(func(c *transport.Config) { c.MaxRecord = 1000 })
		out, in := n.Channel("x", a, b)
		got := n.Receive(in)
		count, err := out.WriteBatch(0, slices.Insert(slices.Clone(want), 1500, make([]byte, 1001)))
		if fails(t, err, transport.ErrTooLarge); count != 1500 {
			t.Fatalf("wrote %d records, want 1500", count)
		}
		if count, err = out.WriteBatch(0, want[1500:]); count != 500 || err != nil {
			t.Fatalf("wrote %d of 500 records: %v", count, err)
		}
		check(t, out.Finish(n.Ctx))
		same(t, got.Wait(), want)
	})
}

func TestBatchesStayValidPastLaterReads(t *testing.T) {
	want := slices.Concat(records("s", 1000, 0, 30, 200), records("r", len(awkwardSizes), awkwardSizes...))
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out := n.Output(a, transport.OutputConfig{To: to(b, 1), Compression: transport.S2})
		in := n.Input(b, transport.InputConfig{})
		if in.Batch() != nil {
			t.Fatal("there is a batch before the first record")
		}
		sent := n.Send(out, want)
		var held []*transport.Batch
		var got [][]byte
		for in.Next() {
			more := in.Buffered()
			batch := in.Batch()
			if batch.Len() != 1+more || in.Batch() != nil {
				t.Fatalf("the batch has %d records of %d, or can be taken twice", batch.Len(), 1+more)
			}
			held, got = append(held, batch), slices.AppendSeq(got, batch.All())
		}
		check(t, in.Err())
		sent.Wait()
		in.Close()
		same(t, got, want)
		for _, batch := range held {
			batch.Release()
		}
	})
}

func TestBroadcastAndSingleRecordsKeepTheirOrder(t *testing.T) {
	all := records("r", 600, 10, 100, 5000, 20, 20, bufferSize+5, 30)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out := n.Output(a, transport.OutputConfig{To: append(to(b, 2), transport.Endpoint{Subtask: 2}), Compression: transport.S2})
		var got []*testnet.Task
		for i, node := range []*transport.Node{b, b, a} {
			got = append(got, n.Receive(n.Input(node, transport.InputConfig{Subtask: i})))
		}
		var want [3][][]byte
		random := rand.New(rand.NewPCG(1, 2))
		for _, record := range all {
			channel := []int{0, 1, 2, transport.All, transport.All}[random.IntN(5)]
			check(t, out.Write(channel, record))
			for i := range want {
				if channel == i || channel == transport.All {
					want[i] = append(want[i], record)
				}
			}
		}
		check(t, out.Finish(n.Ctx))
		for i := range want {
			same(t, got[i].Wait(), want[i])
		}
	})
}

func TestAnOutputWorksWithFewerBuffersThanChannels(t *testing.T) {
	const consumers = 50
	all := records("r", 20*consumers, 10, 300, 2000)
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a", buffers(2)), n.Node("b")
		out := n.Output(a, transport.OutputConfig{To: to(b, consumers)})
		var got []*testnet.Task
		for i := range consumers {
			got = append(got, n.Receive(n.Input(b, transport.InputConfig{Subtask: i})))
		}
		want := make([][][]byte, consumers)
		for i, record := range all {
			check(t, out.Write(i%consumers, record))
			want[i%consumers] = append(want[i%consumers], record)
		}
		check(t, out.Finish(n.Ctx))
		for i := range want {
			same(t, got[i].Wait(), want[i])
		}
	})
}

func TestSourceNamesEachRecordsProducer(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		in := n.Input(b, transport.InputConfig{Producers: 3, FirstProducer: 5})
		want, got := map[transport.Endpoint][][]byte{}, map[transport.Endpoint][][]byte{}
		for i, node := range []*transport.Node{a, b, a} {
			from := transport.Endpoint{Node: node.Name(), Subtask: 5 + i}
			want[from] = records(fmt.Sprint(i), 90, 20, 700, 2*bufferSize)
			n.Send(n.Output(node, transport.OutputConfig{Subtask: from.Subtask, To: to(b, 1)}), want[from])
		}
		for in.Next() {
			got[in.Producer()] = append(got[in.Producer()], in.Copy())
		}
		check(t, in.Err())
		for from := range want {
			same(t, got[from], want[from])
		}
	})
}

func TestOneGoroutineDrivesSeveralSubtasks(t *testing.T) {
	want := records("r", 300, 10, 1000, 100, 2*bufferSize)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(buffers(16))
		ready := make(chan struct{}, 1)
		var steps []func() error // each runs until it would block, or to its end
		var got [2][][]byte
		for i, ends := range [][2]*transport.Node{{a, b}, {b, a}} {
			name, left := fmt.Sprint("x", i), want
			out := n.Output(ends[0], transport.OutputConfig{Exchange: name, To: to(ends[1], 1), Ready: ready})
			in := n.Input(ends[1], transport.InputConfig{Exchange: name, Ready: ready})
			steps = append(steps, func() error {
				count, err := out.WriteBatch(0, left)
				if left = left[count:]; err != nil {
					return err
				}
				return out.Finish(n.Ctx)
			}, func() error {
				for in.Next() {
					got[i] = append(got[i], in.Copy())
				}
				return in.Err()
			})
		}
		for len(steps) > 0 {
			steps = slices.DeleteFunc(steps, func(step func() error) bool {
				err := step()
				if !errors.Is(err, transport.ErrWouldBlock) {
					check(t, err)
				}
				return err == nil
			})
			if len(steps) > 0 {
				<-ready
			}
		}
		same(t, got[0], want)
		same(t, got[1], want)
	})
}

func TestCompressionIsSkippedWhenItDoesNotPay(t *testing.T) {
	const size = 1 << 20
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	for _, name := range []string{"s2", "zstd"} {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				onWire := func(exchange string, data []byte) uint64 {
					before := testnet.Link(b, "a").BytesReceived
					out := n.Output(a, transport.OutputConfig{Exchange: exchange, To: to(b, 1), Compression: codecs[name]})
					n.Transfer(out, n.Input(b, transport.InputConfig{Exchange: exchange}), slices.Collect(slices.Chunk(data, 8<<10)))
					return testnet.Link(b, "a").BytesReceived - before
				}
				if got := onWire("text", bytes.Repeat([]byte("shuffled"), size/8)); got > size/10 {
					t.Errorf("%d bytes of text took %d on the wire", size, got)
				}
				// With a sixteenth of it zeroed, noise would shrink a little.
				for chunk := range slices.Chunk(noise, 8<<10) {
					clear(chunk[:512])
				}
				if got := onWire("noise", noise); got < size || got > size+size/50 {
					t.Errorf("%d bytes of noise took %d on the wire", size, got)
				}
			})
		})
	}
}
