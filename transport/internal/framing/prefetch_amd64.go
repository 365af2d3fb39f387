package framing

import "unsafe"

// prefetch starts to load the place of the next record. A producer that writes to
// many chunks in turn would otherwise wait for memory at every one.
func (c *Chunk) prefetch() {
	prefetch(uintptr(unsafe.Pointer(unsafe.SliceData(c.buf))) + uintptr(c.Committed().Offset()) + 64)
}

// Prefetch starts to load the beginning of the record.
func (p Place) Prefetch(pages [][]byte) {
	prefetch(uintptr(unsafe.Pointer(unsafe.SliceData(pages[p.Page()]))) + uintptr(p.Offset()))
}

// prefetch asks for the two cache lines from the address on. It cannot fault.
func prefetch(at uintptr)

// prefetchLines is prefetch for so many lines, and at least one.
func prefetchLines(at, lines uintptr)

// Warm starts to load a table that is about to be used all over.
func Warm[T any](table []T) {
	var zero T
	prefetchLines(uintptr(unsafe.Pointer(unsafe.SliceData(table))), uintptr(len(table))*unsafe.Sizeof(zero)/cacheLine+1)
}

// WarmAt starts to load one entry.
func WarmAt[T any](entry *T) { prefetchLines(uintptr(unsafe.Pointer(entry)), 1) }
