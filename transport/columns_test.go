package transport_test

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestAGivenRecordComesBackOnceNobodyNeedsIt(t *testing.T) {
	atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
		out := n.Output(a, transport.OutputConfig{To: to(b, width)})
		var got []*testnet.Task
		for i := range width {
			got = append(got, n.Receive(n.Input(b, transport.InputConfig{Subtask: i})))
		}
		all := records("r", 12, 3*bufferSize+5, 0, bufferSize+1, bufferSize, 10)
		spare := make(chan []byte, 2) // whatever comes back is overwritten at once
		spare <- make([]byte, 4*bufferSize)
		spare <- make([]byte, 4*bufferSize)
		want := make([][][]byte, width)
		for i, record := range all {
			mine, channel := (<-spare)[:len(record)], []int{transport.All, 1}[i%2]
			copy(mine, record)
			check(t, out.Give(channel, mine, func() {
				clear(mine)
				spare <- mine
			}))
			for c := range want {
				if channel == transport.All || c == channel {
					want[c] = append(want[c], record)
				}
			}
		}
		check(t, out.Finish(n.Ctx))
		for c := range want {
			same(t, got[c].Wait(), want[c])
		}
		until(t, "both are back", func() bool { return len(spare) == 2 })
	})
}

func TestALocalConsumerReadsAGivenRecordWhereItIs(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	out, in := n.Channel("x", n.Node("a"), n.Node("a"))
	record, back := records("r", 1, 1<<20)[0], make(chan struct{})
	check(t, out.Give(0, record, func() { close(back) }))
	if next(t, in); &in.Record()[0] != &record[0] {
		t.Error("it was copied")
	}
	batch := in.Batch()
	expectEnd(t, n, in, out)
	select {
	case <-back:
		t.Error("it came back while a batch held it")
	default:
	}
	batch.Release()
	<-back
}

// A caller must be able to count on free alone, without a second path for errors.
func TestAGivenRecordComesBackWhateverBecomesOfIt(t *testing.T) {
	for how, end := range map[string]func(*transport.Output, *transport.Input){
		"the producer aborts":     func(out *transport.Output, _ *transport.Input) { out.Abort(errReason) },
		"the consumer aborts":     func(_ *transport.Output, in *transport.Input) { in.Abort(errReason) },
		"the consumer has enough": func(_ *transport.Output, in *transport.Input) { in.Enough() },
	} {
		t.Run(how, func(t *testing.T) {
			onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
				out, in := n.Channel("x", a, b)
				back, given := make(chan struct{}, 1<<16), 0
				sent := n.Go(func() error {
					for record := make([]byte, 1<<20); out.Wanted(0); given++ {
						if err := out.Give(0, record, func() { back <- struct{}{} }); err != nil {
							return err
						}
					}
					return nil
				})
				next(t, in)
				end(out, in)
				_ = sent.Err()
				out.Close()
				in.Close()
				until(t, "all are back", func() bool { return len(back) == given })
			})
		})
	}
}

func TestLargeRecordsArriveAligned(t *testing.T) {
	for _, size := range []int{1 << 10, bufferSize} {
		onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
			for name, codec := range codecs {
				out := n.Output(a, transport.OutputConfig{Exchange: name, To: to(b, 1), Compression: codec})
				in := n.Input(b, transport.InputConfig{Exchange: name})
				all := records("r", 21, 3, size+1, size*5/4+1, size*3/2+1, 2*size+7, 3*size+1, 9*size-1)
				sent := n.Send(out, all)
				for _, want := range all {
					next(t, in)
					at := uintptr(unsafe.Pointer(unsafe.SliceData(in.Record())))
					if !bytes.Equal(in.Record(), want) || len(want) > size && at%64 != 0 {
						t.Fatalf("a record of %d bytes is damaged, or lies at %#x", len(want), at)
					}
				}
				expectEnd(t, n, in)
				sent.Wait()
			}
		}, func(c *transport.Config) { c.BufferSize = size })
	}
}

func TestADiscardedReservationSendsNothing(t *testing.T) {
	atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
		out := n.Output(a, transport.OutputConfig{To: to(b, width)})
		got := n.Receive(n.Input(b, transport.InputConfig{}))
		for i := 1; i < width; i++ {
			n.Receive(n.Input(b, transport.InputConfig{Subtask: i}))
		}
		all := records("r", 30, 0, 10, 200, bufferSize-2, bufferSize, 1<<20)
		for _, record := range all {
			space, err := out.Reserve(0, len(record))
			check(t, err)
			clear(space)
			out.Discard()
			out.Discard()
			fails(t, out.Commit(0), transport.ErrInvalid)
			check(t, out.Write(0, record))
		}
		check(t, out.Finish(n.Ctx))
		same(t, got.Wait(), all)
	})
}

func TestLargeRecordsOfAnySizesLeaveLittleGarbage(t *testing.T) {
	if checked.Enabled {
		t.Skip("the race detector has sync.Pool drop some of what it is given")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection empties the pools
	onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
		out, in := n.Channel("x", a, b)
		data, sizes, all := make([]byte, 256<<10), rand.New(rand.NewPCG(1, 2)), make([][]byte, 900)
		for i := range all {
			all[i] = data[:bufferSize+1+sizes.IntN(len(data)-bufferSize)]
		}
		sent := n.Send(out, all)
		var before, after runtime.MemStats
		moved := 0
		for i := 0; in.Next(); i++ {
			if moved += len(in.Record()); i == len(all)/3 {
				runtime.ReadMemStats(&before)
				moved = 0
			}
		}
		runtime.ReadMemStats(&after)
		sent.Wait()
		if ratio := float64(after.TotalAlloc-before.TotalAlloc) / float64(moved); ratio > 0.25 {
			t.Errorf("%.2f bytes were allocated for each that was moved", ratio)
		}
	})
}
