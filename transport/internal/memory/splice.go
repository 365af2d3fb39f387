package memory

import (
	"math/bits"
	"os"
	"unsafe"
)

// MinSpliced is the least that a page must hold for its bytes to be spliced. Such a page is
// trimmed only by whole pages of the system's, so it stays spliceable.
const MinSpliced = 8 << 10

var systemPage = os.Getpagesize()

// Spliceable reports whether the kernel may be given references to the page: it is ours, and
// shares no page of the system's with another, so it can be exposed. It belongs to the holder of
// the arena.
func (p *Page) Spliceable() bool {
	if p == nil || p.block.given != nil || p.block.buf != nil && bits.OnesCount(uint(len(p.block.data))) != 1 {
		return false
	}
	all := p.extent()
	return (uintptr(unsafe.Pointer(unsafe.SliceData(all)))|uintptr(len(all)))%uintptr(systemPage) == 0
}

// Expose notes that the kernel may refer to a spliceable page for ever. When it is released, its
// addresses get new memory, so what is next written there cannot reach a socket.
func (p *Page) Expose() { p.exposed.Store(true) }

// Disown is what gives those addresses their new memory. A simulated kernel puts its own in place.
var Disown = disown

// extent returns all the memory that is the page's alone.
func (p *Page) extent() []byte {
	if b := p.block; b.buf == nil {
		return b.data
	}
	return p.Bytes()
}
