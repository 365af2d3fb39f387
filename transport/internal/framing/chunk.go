package framing

import (
	"encoding/binary"
	"sync/atomic"
)

// A Mark is a position in a chunk: a count of records above an offset, in one
// word so that both are published at once.
type Mark uint64

const oneRecord Mark = 1 << 32

// Offset returns the bytes before the mark.
func (m Mark) Offset() int { return int(uint32(m)) }

// Records returns the records before the mark.
func (m Mark) Records() int { return int(m >> 32) }

// A Chunk is the piece of a buffer that a producer is appending to. The producer
// appends without a lock and then publishes its mark; anyone may read the mark
// with Committed and send what lies before it. All else is the producer's.
//
// The zero value has no room.
type Chunk struct {
	buf    []byte
	mark   atomic.Uint64
	stop   Mark // appending ends at this many records
	resume Mark // stop, while a reservation holds it at zero
	bundle bool
	_      [8]byte // to a cache line, so that no two producers share one
}

// Reset starts a run in buf, with no records allowed yet.
func (c *Chunk) Reset(buf []byte) {
	c.buf, c.stop, c.bundle = buf, 0, false
	c.publish(0)
}

// ResetBundle is Reset for a bundle.
func (c *Chunk) ResetBundle(buf []byte) {
	c.Reset(buf[:min(len(buf), MaxBundle)])
	c.bundle = true
}

// Committed returns the last published mark. Any goroutine may call it.
func (c *Chunk) Committed() Mark { return Mark(c.mark.Load()) }

// Allow lets n more records be appended, as far as they fit.
func (c *Chunk) Allow(n int) { c.stop = Mark(c.Committed().Records()+min(n, len(c.buf))) * oneRecord }

// Fits reports whether there is space for a record of n bytes.
func (c *Chunk) Fits(n int) bool { return c.width(n)+n <= len(c.buf)-c.Committed().Offset() }

// width returns how many bytes go before a record of n bytes.
func (c *Chunk) width(n int) int {
	if c.bundle {
		return HeadSize
	}
	return prefixSize(n)
}

// Reserve returns space for a record of up to n bytes, or nil if one is not
// allowed or does not fit. Nothing more is allowed until Keep.
func (c *Chunk) Reserve(n int) []byte {
	if c.Committed() >= c.stop || !c.Fits(n) {
		return nil
	}
	c.resume, c.stop = c.stop, 0
	start := c.Committed().Offset() + c.width(n)
	return c.buf[start : start+n : start+n]
}

// Keep publishes the first n of the bytes just reserved as a record. Only a bundle has use for
// the slot.
func (c *Chunk) Keep(reserved, n int, slot uint16) {
	mark, width := c.Committed(), c.width(reserved)
	if before := c.buf[mark.Offset():][:width]; c.bundle {
		binary.LittleEndian.PutUint32(before, head(n, slot))
	} else {
		putPrefix(before, n)
	}
	c.stop = c.resume
	c.publish(mark + oneRecord + Mark(width+n))
}

// Abandon gives a reservation up.
func (c *Chunk) Abandon() { c.stop = c.resume }
