// Package codec compresses one frame's payload at a time. It decides whether
// that paid, and leaves to its callers where the work runs.
package codec

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// ID names a codec on the wire.
type ID uint8

// The codecs.
const (
	None ID = iota
	S2
	Zstd
)

const (
	// MinSize is the smallest payload worth trying.
	MinSize = 256
	// maxWindow is the largest buffer size, and so the most history that a
	// payload can need.
	maxWindow = 1 << 20
	maxRest   = 64
)

// EncodeAll and DecodeAll are safe for concurrent use and start no goroutines.
var (
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(maxWindow), zstd.WithLowerEncoderMem(true))
	})
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true),
			zstd.WithDecoderMaxMemory(maxWindow))
	})
)

// A Compressor packs payloads, and rests for longer and longer while that does
// not pay. It belongs to one goroutine at a time.
type Compressor struct {
	scratch    []byte
	rest, skip int
}

// Compress returns src packed, valid until the next call, or nil if it should
// travel as it is because packing would save less than an eighth.
func (c *Compressor) Compress(id ID, src []byte) []byte {
	if id == None || len(src) < MinSize {
		return nil
	}
	if c.skip > 0 {
		c.skip--
		return nil
	}
	if id == S2 {
		c.scratch = s2.Encode(c.scratch[:cap(c.scratch)], src) //nolint:staticcheck // s2 is part of the wire format
	} else {
		enc, err := zstdEncoder()
		if err != nil {
			return nil
		}
		c.scratch = enc.EncodeAll(src, c.scratch[:0])
	}
	if len(c.scratch) > len(src)-len(src)/8 {
		c.skip, c.rest = c.rest, min(2*c.rest+1, maxRest)
		return nil
	}
	c.rest = 0
	return c.scratch
}

// Decompress unpacks src, which must fill dst exactly. It never produces more
// than that, whatever src claims.
func Decompress(id ID, dst, src []byte) error {
	n, err := decompress(id, dst[:len(dst):len(dst)], src)
	if err != nil {
		return fmt.Errorf("decompressing: %w", err)
	}
	if n != len(dst) {
		return fmt.Errorf("decompressing: the payload holds %d bytes and its header says %d", n, len(dst))
	}
	return nil
}

func decompress(id ID, dst, src []byte) (int, error) {
	switch id {
	case S2:
		n, err := s2.DecodedLen(src)
		if err != nil || n != len(dst) {
			return n, err
		}
		_, err = s2.Decode(dst, src)
		return n, err
	case Zstd:
		dec, err := zstdDecoder()
		if err != nil {
			return 0, err
		}
		out, err := dec.DecodeAll(src, dst[:0])
		copy(dst, out) // a no-op unless the decoder outgrew dst on its way
		return len(out), err
	default:
		return 0, fmt.Errorf("unknown codec %d", id)
	}
}
