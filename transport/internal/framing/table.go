package framing

import (
	"sync/atomic"
	"unsafe"
)

const cacheLine = 64

// Dense reports whether so many random visits to a table are worth a call of Warm. Loading cache lines
// in order costs a fraction of missing them.
func Dense[T any](table []T, visits int) bool {
	var zero T
	return 4*visits*cacheLine >= len(table)*int(unsafe.Sizeof(zero))
}

// A Table is what the producer needs in order to append a record without a lock.
type Table struct {
	Ways   []Way // for All, Any and each channel, in that order
	Chunks []*Chunk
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
