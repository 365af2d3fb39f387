package framing

import "sync/atomic"

// A Table is what the producer needs in order to append a record without a lock.
type Table struct {
	Ways   []Way // for All, Any and each channel, in that order
	Chunks []*Chunk
	// Eager is set while the producer must call Flush after it publishes a record. While
	// it is clear, the node's timer looks for them.
	Eager atomic.Bool
}

// A Way leads to a chunk. The zero value leads to one that never has room.
type Way struct {
	Chunk uint16
	Slot  uint16 // plus one, if the chunk is a bundle; otherwise zero
}
