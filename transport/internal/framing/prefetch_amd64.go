package framing

import "unsafe"

// Prefetch starts to load the place of the next record. A producer that writes to
// many chunks in turn would otherwise wait for memory at every one.
func (c *Chunk) Prefetch() {
	prefetch(uintptr(unsafe.Pointer(unsafe.SliceData(c.buf))) + uintptr(c.mark.Offset()) + 64)
}

// Prefetch starts to load the beginning of the record.
func (p Place) Prefetch(pages [][]byte) {
	prefetch(uintptr(unsafe.Pointer(unsafe.SliceData(pages[p.Page()]))) + uintptr(p.Offset()))
}

// prefetch asks for the two cache lines from the address on. It cannot fault.
func prefetch(at uintptr)

// Warm starts to load a table that is about to be used all over.
func Warm[T any](table []T) {
	var zero T
	start := uintptr(unsafe.Pointer(unsafe.SliceData(table)))
	for at := uintptr(0); at < uintptr(len(table))*unsafe.Sizeof(zero); at += 128 {
		prefetch(start + at)
	}
}
