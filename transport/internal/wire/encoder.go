package wire

import (
	"encoding/binary"
	"hash/crc32"
)

// copyBelow is the payload size under which a copy is cheaper than another
// slice in a vectored write.
const copyBelow = 512

// An Encoder turns frames into slices for one vectored write. It refers to large
// payloads instead of copying them.
type Encoder struct {
	Format

	scratch []byte
	parts   []part
	slices  [][]byte
}

// A part is scratch up to end, and then a payload.
type part struct {
	end     int
	payload []byte
}

// Reset forgets the frames added so far.
func (e *Encoder) Reset() {
	clear(e.parts)
	clear(e.slices)
	e.scratch, e.parts, e.slices = e.scratch[:0], e.parts[:0], e.slices[:0]
}

// Add encodes a frame. A compressed payload is copied; any other must stay as it
// is until the slices have been written.
func (e *Encoder) Add(f *Frame) {
	le := binary.LittleEndian
	start := len(e.scratch)
	b := e.scratch
	b = append(b, make([]byte, e.header())...)
	body := len(b)
	for _, arg := range f.Args[:shapes[e.Version][f.Kind].args] {
		b = binary.AppendUvarint(b, arg)
	}
	h := b[start:body]
	h[0], h[1], h[2] = byte(f.Kind), byte(f.Flags), f.Codec
	le.PutUint32(h[4:], f.ID)
	le.PutUint32(h[8:], uint32(len(b)-body+len(f.Payload)))
	le.PutUint32(h[12:], f.Size)
	le.PutUint32(h[16:], f.Count)
	if e.Version >= V2 {
		le.PutUint16(h[20:], f.Slot)
	}
	if sums := e.fields(); e.Checksums {
		le.PutUint32(h[sums:], crc32.Update(crc32.Checksum(b[body:], castagnoli), castagnoli, f.Payload))
		le.PutUint32(h[sums+4:], crc32.Checksum(h[:sums+4], castagnoli))
	}
	if len(f.Payload) < copyBelow || f.Codec != 0 {
		b = append(b, f.Payload...)
	} else {
		e.parts = append(e.parts, part{len(b), f.Payload})
	}
	e.scratch = b
}

// Slices returns the encoded frames, valid until Reset. The caller may change
// the outer slice.
func (e *Encoder) Slices() [][]byte {
	e.slices = e.slices[:0]
	start := 0
	for _, p := range e.parts {
		e.slices = append(e.slices, e.scratch[start:p.end], p.payload)
		start = p.end
	}
	if start < len(e.scratch) {
		e.slices = append(e.slices, e.scratch[start:])
	}
	return e.slices
}
