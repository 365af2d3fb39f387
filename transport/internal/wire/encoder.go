package wire

import (
	"encoding/binary"
)

// copyBelow is the payload size under which a copy is cheaper than another
// slice in a vectored write.
const copyBelow = 512

// An Encoder turns frames into slices for one vectored write. It refers to large
// payloads instead of copying them.
type Encoder struct {
	Checked bool // frames have checksums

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

// Add encodes a frame. It refers to a large payload of records that are not compressed, which
// must then stay as it is until the slices have been written.
func (e *Encoder) Add(f *Frame) {
	le, start := binary.LittleEndian, len(e.scratch)
	b := e.scratch
	b = append(b, make([]byte, HeaderSize)...)
	body := f.Payload
	if f.Kind.HasRecords() && f.Codec == 0 && len(body) >= copyBelow {
		e.parts = append(e.parts, part{len(b), body})
	} else {
		for _, arg := range f.Args[:shapes[f.Kind].args] {
			b = binary.AppendUvarint(b, arg)
		}
		b = append(b, f.Payload...)
		body = b[start+HeaderSize:]
	}
	h := b[start:][:HeaderSize]
	h[0], h[1], h[2] = byte(f.Kind), byte(f.Flags), f.Codec
	le.PutUint32(h[4:], f.ID)
	le.PutUint32(h[8:], uint32(len(body)))
	le.PutUint32(h[12:], f.Size)
	le.PutUint32(h[16:], f.Count)
	le.PutUint16(h[20:], f.Slot)
	if e.Checked {
		le.PutUint32(h[bodySumAt:], checksum(body))
		le.PutUint32(h[headerSumAt:], checksum(h[:headerSumAt]))
	}
	e.scratch = b
}

// Slices returns the encoded frames, valid until Reset. The caller may change the outer slice.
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
