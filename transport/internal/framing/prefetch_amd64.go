package framing

import "unsafe"

// Prefetch starts to load the place of the next record. A producer that writes to
// many chunks in turn would otherwise wait for memory at every one.
func (c *Chunk) Prefetch() { PrefetchAt(c.buf, c.mark.Offset()) }

// PrefetchAt is Prefetch for any memory that is filled from the given offset on.
func PrefetchAt(buf []byte, at int) {
	prefetch(uintptr(unsafe.Pointer(unsafe.SliceData(buf))) + uintptr(at))
}

// prefetch asks for the two cache lines after the address. It cannot fault.
func prefetch(at uintptr)

// Warm starts to load a table that is about to be used all over.
func Warm[T any](table []T) {
	var zero T
	start := uintptr(unsafe.Pointer(unsafe.SliceData(table)))
	for at := uintptr(0); at < uintptr(len(table))*unsafe.Sizeof(zero); at += 128 {
		prefetch(start + at - 64)
	}
}

// WarmOne starts to load a value of up to two cache lines. It may be nil.
func WarmOne[T any](p *T) { prefetch(uintptr(unsafe.Pointer(p)) - 64) }
