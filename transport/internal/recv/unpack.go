package recv

import (
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
	"github.com/valyala/bytebufferpool"
)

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
	r.packedBytes += packedCost(f)
	for r.packedBytes > maxPacked {
		r.unpackFirst(w)
	}
	if !r.working {
		r.working = true
		w.Go(work.Func(r.unpackAll))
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
		plain, err := r.unpack(e)
		e.Page.Release()
		r.mu.Lock()
		if number == r.unpacked {
			r.handleFirst(w, plain, err)
		} else {
			plain.Page.Release()
		}
	}
	r.working = false
	r.unlock(w)
}

func (r *Receiver) unpackFirst(w *work.List) {
	plain, err := r.unpack(*r.packed.Front())
	r.handleFirst(w, plain, err)
}

// unpack returns a frame with a reference of its own, and not as a compressed bundle.
func (r *Receiver) unpack(e stream.Entry) (stream.Entry, error) {
	f := e.Frame
	if f.Kind != wire.KindBundle || f.Codec == 0 {
		e.Page.Retain()
		return e, nil
	}
	e.Frame.Payload, e.Page = r.env.Slabs.Get(int(f.Size))
	return e, codec.Decompress(codec.ID(f.Codec), e.Frame.Payload, f.Payload)
}

func (r *Receiver) handleFirst(w *work.List, plain stream.Entry, err error) {
	r.breach(err)
	if r.broken == nil {
		r.handle(w, &plain.Frame, plain.Page)
	}
	plain.Page.Release()
	first := r.packed.Pop()
	first.Page.Release()
	r.packedBytes -= packedCost(&first.Frame)
	r.unpacked++
}

// unpackInPlace fills data from the compressed form at its start. A consumer unpacks its own runs.
func unpackInPlace(id codec.ID, data []byte, packed int) error {
	scratch := bytebufferpool.Get()
	defer bytebufferpool.Put(scratch)
	scratch.Set(data[:packed])
	return codec.Decompress(id, data, scratch.B)
}
