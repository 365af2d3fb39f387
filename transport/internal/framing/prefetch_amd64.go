package framing

import "unsafe"

// prefetch starts to load the place of the next record. A producer that writes to
// many chunks in turn would otherwise wait for memory at every one.
func (c *Chunk) prefetch() {
	prefetchLines(uintptr(unsafe.Pointer(unsafe.SliceData(c.buf)))+uintptr(c.Committed().Offset())+cacheLine, 2)
}

// Prefetch starts to load the records, or the first two cache lines of those that are longer.
//
//go:noescape
func Prefetch(places []Place, pages [][]byte)

// prefetchLines asks for so many cache lines from the address on, and at least one. It cannot fault.
func prefetchLines(at, lines uintptr)

// Warm starts to load a table that is about to be used all over.
func Warm[T any](table []T) {
	var zero T
	prefetchLines(uintptr(unsafe.Pointer(unsafe.SliceData(table))), uintptr(len(table))*unsafe.Sizeof(zero)/cacheLine+1)
}

// WarmAt starts to load one entry.
func WarmAt[T any](entry *T) { prefetchLines(uintptr(unsafe.Pointer(entry)), 1) }
