package wire

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/codec"
)

// A Decoder parses frames from bytes that arrive in pieces of any size.
type Decoder struct {
	Format
	MaxData int // the buffer size

	frame  Frame
	head   [maxHeader]byte
	have   int // bytes so far of the header
	length int // of the body, once the header is whole
	body   []byte
}

// Next returns the next whole frame and the rest of the input, or nil once that is used
// up. The frame is valid until the next call. Its payload lies in the input, unless it
// came in pieces. After an error the decoder is of no further use.
func (d *Decoder) Next(in []byte) (*Frame, []byte, error) {
	if size := d.header(); d.have < size {
		n := copy(d.head[d.have:size], in)
		if in, d.have = in[n:], d.have+n; d.have < size {
			return nil, nil, nil
		}
		if err := d.parseHeader(); err != nil {
			return nil, nil, err
		}
	}
	n := min(len(in), d.length-len(d.body))
	body := in[:n:n]
	if n < d.length {
		if d.body = append(slices.Grow(d.body, d.length-len(d.body)), body...); len(d.body) < d.length {
			return nil, nil, nil
		}
		body, d.body = d.body, d.body[:0]
	}
	d.have = 0
	if err := d.parseBody(body); err != nil {
		return nil, nil, err
	}
	return &d.frame, in[n:], nil
}

func (d *Decoder) parseHeader() error {
	le, h, sums := binary.LittleEndian, d.head[:], d.fields()
	if d.Checksums && le.Uint32(h[sums+4:]) != crc32.Checksum(h[:sums+4], castagnoli) {
		return ErrChecksum
	}
	f := &d.frame
	*f = Frame{
		Kind: Kind(h[0]), Flags: Flags(h[1]), Codec: h[2],
		ID: le.Uint32(h[4:]), Size: le.Uint32(h[12:]), Count: le.Uint32(h[16:]),
	}
	zero := h[3]
	if d.Version >= V2 {
		f.Slot, zero = le.Uint16(h[20:]), zero|h[22]|h[23]
	}
	if f.Kind >= KindLimit || !shapes[d.Version][f.Kind].known {
		return fmt.Errorf("%w: unknown kind %d", ErrMalformed, f.Kind)
	}
	shape, length := &shapes[d.Version][f.Kind], le.Uint32(h[8:])
	if f.Flags&^shape.flags != 0 || zero != 0 {
		return fmt.Errorf("%w: unknown flags %#x on kind %d", ErrMalformed, h[1:4], f.Kind)
	}
	if limit := shape.args*binary.MaxVarintLen64 + shape.maxPayload; length > uint32(limit) {
		return fmt.Errorf("%w: %d bytes in kind %d, over the limit of %d", ErrMalformed, length, f.Kind, limit)
	}
	d.length = int(length)
	if f.Kind.HasRecords() {
		return d.checkData()
	}
	if f.Codec != 0 || f.Size != 0 || f.Count != 0 {
		return fmt.Errorf("%w: data fields set on kind %d", ErrMalformed, f.Kind)
	}
	return nil
}

func (d *Decoder) checkData() error {
	f := &d.frame
	fragment := f.Kind == KindData && f.Flags&FlagFragment != 0
	switch {
	case f.Size == 0 || f.Size > uint32(d.MaxData):
		return fmt.Errorf("%w: %d bytes of data, where the buffer size is %d", ErrMalformed, f.Size, d.MaxData)
	case f.Codec > uint8(codec.Zstd):
		return fmt.Errorf("%w: unknown codec %d", ErrMalformed, f.Codec)
	case d.length > int(f.Size), f.Codec == 0 && d.length != int(f.Size):
		return fmt.Errorf("%w: a payload of %d bytes for %d bytes of data", ErrMalformed, d.length, f.Size)
	case fragment && f.Count < f.Size, !fragment && (f.Count == 0 || f.Count > f.Size):
		return fmt.Errorf("%w: a count of %d for %d bytes of data", ErrMalformed, f.Count, f.Size)
	}
	return nil
}

func (d *Decoder) parseBody(body []byte) error {
	if d.Checksums && crc32.Checksum(body, castagnoli) != binary.LittleEndian.Uint32(d.head[d.fields():]) {
		return ErrChecksum
	}
	f := &d.frame
	shape := &shapes[d.Version][f.Kind]
	for i := range shape.args {
		v, n := binary.Uvarint(body)
		if n <= 0 {
			return fmt.Errorf("%w: field %d of kind %d", ErrMalformed, i+1, f.Kind)
		}
		f.Args[i], body = v, body[n:]
	}
	if len(body) > shape.maxPayload {
		return fmt.Errorf("%w: a payload of %d bytes on kind %d, over the limit of %d", ErrMalformed, len(body), f.Kind, shape.maxPayload)
	}
	f.Payload = body
	return nil
}
