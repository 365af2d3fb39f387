package framing

import "encoding/binary"

const (
	// HeadSize is the size of a bundled record's head.
	HeadSize = 4
	// MaxBundle is the size of the largest bundle, whose records' lengths all fit a head.
	MaxBundle = 1 << 16
)

// Head returns the length and the slot of the record whose head is at the given offset.
func Head(bundle []byte, at int) (size int, slot uint16) {
	head := binary.LittleEndian.Uint32(bundle[at : at+HeadSize : at+HeadSize])
	return int(head & 0xFFFF), uint16(head >> 16)
}

// RunSize is [Size] for a bundled record, without a branch or a division.
func RunSize(size uint16) uint32 {
	n := uint32(size)
	return n + 1 + (n+MaxBundle-1<<7)/MaxBundle + (n+MaxBundle-1<<14)/MaxBundle
}

func head(size int, slot uint16) uint32 { return uint32(size) | uint32(slot)<<16 }

// A Place says where a record of a bundle lies, among up to MaxPages pieces of memory, and which
// of an input's channels it came on.
type Place struct {
	at        uint32 // the page, above the offset
	Size, Tag uint16
}

// The limits of a [Place].
const (
	MaxPages   = 1 << (32 - offsetBits)
	offsetBits = 24
)

// NewPlace returns the place of a record at an offset below 16 MiB.
func NewPlace(page, offset, size int, tag uint16) Place {
	return Place{uint32(page<<offsetBits | offset), uint16(size), tag}
}

// Page returns which piece of memory the record is in.
func (p Place) Page() int { return int(p.at >> offsetBits) }

// Offset returns where in its page the record starts.
func (p Place) Offset() int { return int(p.at & (1<<offsetBits - 1)) }

// In returns the record.
func (p Place) In(pages [][]byte) []byte {
	start := p.Offset()
	end := start + int(p.Size)
	return pages[p.Page()][start:end:end]
}
