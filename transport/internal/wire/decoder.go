package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/shuffled/shuffled/transport/internal/codec"
)

// A Decoder parses frames in place.
type Decoder struct {
	Checked bool // frames have checksums
	MaxData int  // the buffer size

	frame Frame
}

// Next returns the frame at the start of in, and the rest. It returns nil and all of in unless
// the frame is whole. The frame is valid until the next call, and its payload lies in the input,
// with all of the capacity that is left there.
func (d *Decoder) Next(in []byte) (f *Frame, rest []byte, err error) {
	if len(in) < HeaderSize {
		return nil, in, nil
	}
	length, err := d.parseHeader(in[:HeaderSize])
	end := HeaderSize + length
	if err != nil || len(in) < end {
		return nil, in, err
	}
	body := in[HeaderSize:end]
	if d.Checked && checksum(body) != binary.LittleEndian.Uint32(in[bodySumAt:]) {
		return nil, in, ErrChecksum
	}
	if err := d.parseBody(body); err != nil {
		return nil, in, err
	}
	return &d.frame, in[end:], nil
}

// parseHeader returns the length of the body.
func (d *Decoder) parseHeader(h []byte) (int, error) {
	le, f := binary.LittleEndian, &d.frame
	if d.Checked && le.Uint32(h[headerSumAt:]) != checksum(h[:headerSumAt]) {
		return 0, ErrChecksum
	}
	*f = Frame{
		Kind: Kind(h[0]), Flags: Flags(h[1]), Codec: h[2],
		ID: le.Uint32(h[4:]), Size: le.Uint32(h[12:]), Count: le.Uint32(h[16:]), Slot: le.Uint16(h[20:]),
	}
	if !f.Kind.known() {
		return 0, fmt.Errorf("%w: unknown %v", ErrMalformed, f.Kind)
	}
	shape, length := &shapes[f.Kind], le.Uint32(h[8:])
	limit := shape.args*binary.MaxVarintLen64 + shape.maxPayload
	switch {
	case f.Flags&^shape.flags != 0 || h[3]|h[22]|h[23] != 0:
		return 0, fmt.Errorf("%w: unknown flags %#x on %v", ErrMalformed, h[1:4], f.Kind)
	case length > uint32(limit):
		return 0, fmt.Errorf("%w: %d bytes in %v, over the limit of %d", ErrMalformed, length, f.Kind, limit)
	case f.Kind.HasRecords():
		return int(length), d.checkData(int(length))
	case f.Codec != 0 || f.Size != 0 || f.Count != 0:
		return 0, fmt.Errorf("%w: data fields set on %v", ErrMalformed, f.Kind)
	}
	return int(length), nil
}

func (d *Decoder) checkData(length int) error {
	f := &d.frame
	fragment := f.Kind == KindData && f.Flags&FlagFragment != 0
	switch {
	case f.Size == 0 || f.Size > uint32(d.MaxData):
		return fmt.Errorf("%w: %d bytes of data, where the buffer size is %d", ErrMalformed, f.Size, d.MaxData)
	case f.Codec > uint8(codec.Zstd):
		return fmt.Errorf("%w: unknown codec %d", ErrMalformed, f.Codec)
	case length > int(f.Size), f.Codec == 0 && length != int(f.Size):
		return fmt.Errorf("%w: a payload of %d bytes for %d bytes of data", ErrMalformed, length, f.Size)
	case fragment && f.Count < f.Size, !fragment && (f.Count == 0 || f.Count > f.Size):
		return fmt.Errorf("%w: a count of %d for %d bytes of data", ErrMalformed, f.Count, f.Size)
	}
	return nil
}

func (d *Decoder) parseBody(body []byte) error {
	f := &d.frame
	shape := &shapes[f.Kind]
	for i := range shape.args {
		v, n := binary.Uvarint(body)
		if n <= 0 {
			return fmt.Errorf("%w: field %d of %v", ErrMalformed, i+1, f.Kind)
		}
		f.Args[i], body = v, body[n:]
	}
	if len(body) > shape.maxPayload {
		return fmt.Errorf("%w: a payload of %d bytes on %v, over the limit of %d", ErrMalformed, len(body), f.Kind, shape.maxPayload)
	}
	f.Payload = body
	return nil
}
