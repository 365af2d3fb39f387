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
	buf       []byte
	mark      Mark
	stop      Mark // appending ends at this many records
	resume    Mark // stop, while a reservation holds it at zero
	committed atomic.Uint64
	bundle    bool // with it, the chunk is a cache line
}

// Reset starts a run in buf, with no records allowed yet.
func (c *Chunk) Reset(buf []byte) {
	c.buf, c.mark, c.stop, c.bundle = buf, 0, 0, false
	c.committed.Store(0)
}

// ResetBundle is Reset for a bundle.
func (c *Chunk) ResetBundle(buf []byte) {
	c.Reset(buf[:min(len(buf), MaxBundle)])
	c.bundle = true
}

// Allow lets n more records be appended, as far as they fit.
func (c *Chunk) Allow(n int) { c.stop = Mark(c.mark.Records()+min(n, len(c.buf))) * oneRecord }

// Fits reports whether there is space for a record of n bytes.
func (c *Chunk) Fits(n int) bool { return c.width(n)+n <= len(c.buf)-c.mark.Offset() }

// width returns how many bytes go before a record of n bytes.
func (c *Chunk) width(n int) int {
	if c.bundle {
		return HeadSize
	}
	return prefixSize(n)
}

// AppendShort is Append for records under 128 bytes, and reports false for any
// other. It is small enough to be inlined.
func (c *Chunk) AppendShort(record []byte) bool {
	n, at := len(record), c.mark.Offset()
	if n >= 0x80 || at+n >= len(c.buf) || c.mark >= c.stop {
		return false
	}
	c.buf[at] = byte(n)
	c.mark += oneRecord + Mark(n+1)
	copy(c.buf[at+1:], record)
	return true
}

// Append adds a record to a run without publishing it, if it is allowed and fits.
func (c *Chunk) Append(record []byte) bool {
	size, free := Size(len(record)), c.buf[c.mark.Offset():]
	if c.mark >= c.stop || size > len(free) {
		return false
	}
	c.mark += oneRecord + Mark(size)
	Put(free[:size], record)
	return true
}

// AppendFor is Append for a bundle. It is small enough to be inlined.
func (c *Chunk) AppendFor(slot uint16, record []byte) bool {
	n, free := len(record), c.buf[uint32(c.mark):]
	if len(free) < n+HeadSize || c.mark >= c.stop {
		return false
	}
	binary.LittleEndian.PutUint32(free, uint32(n)|uint32(slot)<<16)
	c.mark += oneRecord + HeadSize + Mark(copy(free[HeadSize:], record))
	return true
}

// Reserve returns space for a record of up to n bytes, or nil if one is not
// allowed or does not fit. Nothing more is allowed until Keep.
func (c *Chunk) Reserve(n int) []byte {
	if c.mark >= c.stop || !c.Fits(n) {
		return nil
	}
	c.resume, c.stop = c.stop, 0
	start := c.mark.Offset() + c.width(n)
	return c.buf[start : start+n : start+n]
}

// Keep turns the first n of the bytes just reserved into a record, without
// publishing it. Only a bundle has use for the slot.
func (c *Chunk) Keep(reserved, n int, slot uint16) {
	start, width := c.mark.Offset(), c.width(reserved)
	if c.bundle {
		binary.LittleEndian.PutUint32(c.buf[start:], head(n, slot))
	} else {
		putPrefix(c.buf[start:start+width], n)
	}
	c.stop = c.resume
	c.mark += oneRecord + Mark(width+n)
}

// Abandon gives a reservation up.
func (c *Chunk) Abandon() { c.stop = c.resume }

// Committed returns the last published mark. Any goroutine may call it.
func (c *Chunk) Committed() Mark { return Mark(c.committed.Load()) }
