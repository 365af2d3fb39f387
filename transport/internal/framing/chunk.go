package framing

import "sync/atomic"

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
	_         [8]byte // a cache line to itself
}

// Reset starts over in buf, with no records allowed yet.
func (c *Chunk) Reset(buf []byte) {
	c.buf, c.mark, c.stop = buf, 0, 0
	c.committed.Store(0)
}

// Allow lets n more records be appended, as far as they fit.
func (c *Chunk) Allow(n int) { c.stop = Mark(c.mark.Records()+min(n, len(c.buf))) * oneRecord }

// Fits reports whether there is space for a record of n bytes.
func (c *Chunk) Fits(n int) bool { return Size(n) <= len(c.buf)-c.mark.Offset() }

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

// Append adds a record without publishing it, if it is allowed and fits.
func (c *Chunk) Append(record []byte) bool {
	n := len(record)
	if c.mark >= c.stop || !c.Fits(n) {
		return false
	}
	width, free := prefixSize(n), c.buf[c.mark.Offset():]
	putPrefix(free[:width], n)
	c.mark += oneRecord + Mark(width+n)
	copy(free[width:], record)
	return true
}

// Reserve returns space for a record of up to n bytes, or nil if one is not
// allowed or does not fit. Nothing more is allowed until Keep.
func (c *Chunk) Reserve(n int) []byte {
	if c.mark >= c.stop || !c.Fits(n) {
		return nil
	}
	c.resume, c.stop = c.stop, 0
	start := c.mark.Offset() + prefixSize(n)
	return c.buf[start : start+n : start+n]
}

// Keep turns the first n of the bytes just reserved into a record, without
// publishing it.
func (c *Chunk) Keep(reserved, n int) {
	start, width := c.mark.Offset(), prefixSize(reserved)
	putPrefix(c.buf[start:start+width], n)
	c.stop = c.resume
	c.mark += oneRecord + Mark(width+n)
}

// Tag follows the record just added with a tag. A chunk for tagged records is Reset to
// all but the last TagSize bytes of its memory, so there is always room.
func (c *Chunk) Tag(tag uint16) {
	PutTag(c.buf[:cap(c.buf)], c.mark.Offset(), tag)
	c.mark += TagSize
}

// Abandon gives a reservation up.
func (c *Chunk) Abandon() { c.stop = c.resume }

// Committed returns the last published mark. Any goroutine may call it.
func (c *Chunk) Committed() Mark { return Mark(c.committed.Load()) }
