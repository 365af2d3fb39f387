package framing

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"
)

const (
	// firstWay is the destination that Table.Ways begins with.
	firstWay = -2
	// manyChunks is about as many chunks as a processor's own prefetcher can follow.
	manyChunks = 11
	// A record of one to eight words is copied by the word. A call of memmove would have all registers
	// saved and loaded again, which takes longer than such a copy.
	wordSize  = 16
	mostWords = 8
)

// A Table is what the producer needs in order to append a record without a lock.
type Table struct {
	Ways   []Way // for All, Any and each channel, in that order
	Chunks []Chunk
	// MaxRecord is the size of the largest record that may be appended.
	MaxRecord int
	// Eager is set while the producer must call Flush after it publishes a record. While
	// it is clear, the node's timer looks for them.
	Eager atomic.Bool
	// Available is set while the output has its whole overdraft.
	Available bool
}

// A Way leads to a chunk. The zero value leads to one that never has room.
type Way struct {
	Chunk uint16
	Slot  uint16 // plus one, if the chunk is a bundle; otherwise zero
}

// Find returns where a record of n bytes for the destination may go, or nil.
func (t *Table) Find(destination, n int) (c *Chunk, slot uint16) {
	i := uint(destination - firstWay)
	if i >= uint(len(t.Ways)) || uint(n) > uint(t.MaxRecord) {
		return nil, 0
	}
	way := t.Ways[i]
	return &t.Chunks[way.Chunk], way.Slot - 1
}

// Append publishes a record for the destination, if its chunk allows one and has room.
//
// This is all that most records cost their producer. Where a processor lets no load pass a store whose
// address is unknown, as in many virtual machines, its time is the length of the chain of loads that
// leads to each store. So nothing is read twice, and a short record makes no call.
func (t *Table) Append(destination int, record []byte) bool {
	n := len(record)
	c, slot := t.Find(destination, n)
	if c == nil {
		return false
	}
	mark := c.Committed()
	at, width := mark.Offset(), 1
	switch {
	case c.bundle:
		width = HeadSize
	case n >= 1<<7:
		width = prefixSize(n)
	}
	if mark >= c.stop || at+width+n > len(c.buf) {
		return false
	}
	to := unsafe.Add(unsafe.Pointer(unsafe.SliceData(c.buf)), at)
	switch {
	case c.bundle:
		binary.LittleEndian.PutUint32((*[HeadSize]byte)(to)[:], head(n, slot))
	case width == 1:
		*(*byte)(to) = byte(n)
	default:
		putPrefix(unsafe.Slice((*byte)(to), width), n)
	}
	if n >= wordSize && n <= mostWords*wordSize {
		copyWords(unsafe.Add(to, width), record)
	} else {
		copy(c.buf[at+width:], record)
	}
	c.publish(mark + oneRecord + Mark(width+n))
	if len(t.Chunks) > manyChunks {
		c.prefetch()
	}
	return true
}

// copyWords copies a record of at least a word. Its last word may overlap the one before.
func copyWords(to unsafe.Pointer, record []byte) {
	type word = [wordSize]byte
	from, last := unsafe.Pointer(unsafe.SliceData(record)), len(record)-wordSize
	for i := 0; i < last; i += wordSize {
		*(*word)(unsafe.Add(to, i)) = *(*word)(unsafe.Add(from, i))
	}
	*(*word)(unsafe.Add(to, last)) = *(*word)(unsafe.Add(from, last))
}
