//go:build !race

package framing

import "unsafe"

// publish makes the records before the mark visible through Committed.
//
// It needs a store with release order, which Go does not offer: an atomic store
// is a full fence, and waiting at it for the record's cache misses would take a
// third of a producer's time. On amd64 every store has release order, and the
// compiler keeps stores in program order. A load that follows may be done first.
func (c *Chunk) publish(m Mark) { *(*Mark)(unsafe.Pointer(&c.mark)) = m }
