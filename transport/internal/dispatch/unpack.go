package dispatch

import (
	"cmp"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// maxPacked bounds the frames that wait to be unpacked. Beyond it the reader does the work,
// which is the only way to hold up a socket that cannot be paused.
const maxPacked = 8 << 20

// unpacker is the part of a Receiver that takes codecs off the event loop. A compressed
// bundle must be unpacked before it can be dealt, so it and all that follows it wait for a
// goroutine of their own.
type unpacker struct {
	packed      fifo.Queue[stream.Entry]
	packedBytes int
	unpacked    uint64 // frames that have left packed
	working     bool
}

func (r *Receiver) putOff(w *work.List, f *wire.Frame) {
	e := stream.Entry{Frame: *f}
	e.Frame.Payload, e.Page = memory.Copy(f.Payload)
	r.packed.Push(e)
	for r.packedBytes += packedCost(f); r.packedBytes > maxPacked; {
		r.unpackFirst(w)
	}
	if !r.working {
		r.working = true
		w.Do(work.Func(func(w *work.List) { w.Go(work.Func(r.unpackAll)) }))
	}
}

func packedCost(f *wire.Frame) int { return 512 + len(f.Payload) }

// unpackAll runs the codec without the lock.
func (r *Receiver) unpackAll(w *work.List) {
	r.mu.Lock()
	for r.packed.Len() > 0 {
		e, number := *r.packed.Front(), r.unpacked
		e.Page.Retain()
		r.mu.Unlock()
		w.Drain()
		w.Refresh()
		plain, err := unpack(&e.Frame)
		e.Page.Release()
		if r.mu.Lock(); number == r.unpacked {
			r.handleFirst(w, plain, err)
		} else {
			plain.Release()
		}
	}
	r.working = false
	err := r.finishRead(w)
	r.mu.Unlock()
	if err != nil {
		r.peer.link.Violate(w, err)
	}
}

func (r *Receiver) unpackFirst(w *work.List) {
	plain, err := unpack(&r.packed.Front().Frame)
	r.handleFirst(w, plain, err)
}

// unpack returns a compressed bundle's records, and nil for any other frame.
func unpack(f *wire.Frame) (*memory.Page, error) {
	if f.Kind != wire.KindBundle || f.Codec == 0 {
		return nil, nil
	}
	plain := memory.Loose(int(f.Size))
	return plain, codec.Decompress(codec.ID(f.Codec), plain.Bytes(), f.Payload)
}

func (r *Receiver) handleFirst(w *work.List, plain *memory.Page, err error) {
	f := r.packed.Front()
	r.packedBytes -= packedCost(&f.Frame)
	if plain != nil {
		f.Frame.Payload = plain.Bytes()
	}
	if err == nil && r.broken == nil {
		err = r.handle(w, &f.Frame, nil)
	}
	r.broken = cmp.Or(r.broken, err)
	r.packed.Pop().Page.Release()
	r.unpacked++
	plain.Release()
}
