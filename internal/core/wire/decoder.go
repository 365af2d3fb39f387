package wire

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/shuffled/shuffled/internal/core/codec"
)

// Step says how far a Decoder has come.
type Step uint8

// The steps.
const (
	// NeedMore means that the input is used up.
	NeedMore Step = iota
	// DataHeader means that Frame holds a data frame but for its payload. The
	// caller may now name a place for it with Into; otherwise it is dropped.
	DataHeader
	// Complete means that Frame is whole. The payload of a frame other than
	// data is valid until the next call of Next.
	Complete
)

// A Decoder parses frames from bytes that arrive in pieces of any size.
type Decoder struct {
	Checksums bool
	MaxData   int // the buffer size
	Frame     Frame

	header  [headerSize + checksumSize]byte
	inBody  bool
	have    int // bytes so far of the header or the body
	length  int // of the body
	sum     uint32
	body    []byte // nil when dropping it
	scratch []byte
}

// Into names the place for the payload that follows a DataHeader. It must have
// Frame.Size bytes.
func (d *Decoder) Into(dst []byte) { d.body = dst[:d.length] }

// Missing returns how many bytes of a payload are yet to come.
func (d *Decoder) Missing() int {
	if !d.inBody {
		return 0
	}
	return d.length - d.have
}

// Next consumes input up to the next step and returns the rest. After an error
// the decoder is of no further use.
func (d *Decoder) Next(in []byte) (Step, []byte, error) {
	if !d.inBody {
		size := headerLen(d.Checksums)
		n := copy(d.header[d.have:size], in)
		in = in[n:]
		if d.have += n; d.have < size {
			return NeedMore, nil, nil
		}
		if err := d.parseHeader(); err != nil {
			return NeedMore, nil, err
		}
		d.inBody, d.have, d.sum, d.body = true, 0, 0, nil
		if d.Frame.Kind == KindData {
			return DataHeader, in, nil
		}
		if cap(d.scratch) < d.length {
			d.scratch = make([]byte, max(d.length, 128))
		}
		d.body = d.scratch[:d.length]
	}
	n := min(len(in), d.length-d.have)
	if d.body != nil {
		copy(d.body[d.have:], in[:n])
	}
	if d.Checksums {
		d.sum = crc32.Update(d.sum, castagnoli, in[:n])
	}
	if d.have += n; d.have < d.length {
		return NeedMore, nil, nil
	}
	d.inBody, d.have = false, 0
	if err := d.parseBody(); err != nil {
		return NeedMore, nil, err
	}
	return Complete, in[n:], nil
}

func (d *Decoder) parseHeader() error {
	le, h := binary.LittleEndian, d.header[:]
	if d.Checksums && le.Uint32(h[24:]) != crc32.Checksum(h[:24], castagnoli) {
		return ErrChecksum
	}
	f := &d.Frame
	*f = Frame{
		Kind: Kind(h[0]), Flags: Flags(h[1]), Codec: h[2],
		Channel: le.Uint32(h[4:]), Size: le.Uint32(h[12:]), Count: le.Uint32(h[16:]),
	}
	if f.Kind == 0 || f.Kind >= kindLimit {
		return fmt.Errorf("%w: unknown kind %d", ErrMalformed, f.Kind)
	}
	shape, length := shapes[f.Kind], le.Uint32(h[8:])
	if f.Flags&^shape.flags != 0 || h[3] != 0 {
		return fmt.Errorf("%w: unknown flags %#x on kind %d", ErrMalformed, h[1:4], f.Kind)
	}
	if limit := shape.args*binary.MaxVarintLen64 + shape.maxPayload; length > uint32(limit) {
		return fmt.Errorf("%w: %d bytes in kind %d, over the limit of %d", ErrMalformed, length, f.Kind, limit)
	}
	d.length = int(length)
	if f.Kind == KindData {
		return d.checkData()
	}
	if f.Codec != 0 || f.Size != 0 || f.Count != 0 {
		return fmt.Errorf("%w: data fields set on kind %d", ErrMalformed, f.Kind)
	}
	return nil
}

func (d *Decoder) checkData() error {
	f := &d.Frame
	fragment := f.Flags&FlagFragment != 0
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

func (d *Decoder) parseBody() error {
	if d.Checksums && d.sum != binary.LittleEndian.Uint32(d.header[20:]) {
		return ErrChecksum
	}
	f, body := &d.Frame, d.body
	shape := shapes[f.Kind]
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
