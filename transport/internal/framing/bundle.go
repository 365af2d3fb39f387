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
func RunSize(size int) uint32 {
	n := uint32(size)
	return n + 1 + (n+MaxBundle-1<<7)/MaxBundle + (n+MaxBundle-1<<14)/MaxBundle
}

func head(size int, slot uint16) uint32 { return uint32(size) | uint32(slot)<<16 }

// A Place says where a record of a bundle lies, among up to MaxPages pieces of memory, and which
// of an input's channels it came on. It is one word, so that listing it is one store. From the
// low end it has the offset, the page, the size and the tag.
type Place uint64

// The limits of a [Place].
const (
	MaxPages   = 1 << (32 - offsetBits)
	offsetBits = 24
)

// NewPlace returns the place of a record at an offset below 16 MiB.
func NewPlace(page, offset, size int, tag uint16) Place {
	return Place(offset) | Place(page)<<offsetBits | Place(size)<<32 | Place(tag)<<48
}

// Page returns which piece of memory the record is in.
func (p Place) Page() int { return int(uint32(p) >> offsetBits) }

// Offset returns where in its page the record starts.
func (p Place) Offset() int { return int(p & (1<<offsetBits - 1)) }

// Size returns the record's length.
func (p Place) Size() int { return int(uint16(p >> 32)) }

// Tag returns the number of the record's channel.
func (p Place) Tag() uint16 { return uint16(p >> 48) }

// In returns the record.
func (p Place) In(pages [][]byte) []byte {
	start := p.Offset()
	end := start + p.Size()
	return pages[p.Page()][start:end:end]
}
