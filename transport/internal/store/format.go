package store

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
)

// Version is that of the stored format, which docs/stored.md describes.
const Version = 1

const (
	regionHeader = 20 // length, first channel, channels, checksum
	indexEntry   = 28 // start, size, records, checksum
	blockHeader  = 16 // kind and size, two numbers, checksum

	// MaxBlock is the most data in a block.
	MaxBlock = 1 << 20
)

// Kind says what a [Block] holds.
type Kind uint8

// The kinds of block.
const (
	Run   Kind = iota + 1 // whole records, each behind its length
	Piece                 // all or part of one record, without a length
	Event                 // which the store does not look into
)

// A Block is the unit that is checked, and so the least that is read.
type Block struct {
	Kind Kind
	// Joined makes a run be written as the rest of the run before it, and not as a block of its own.
	Joined        bool
	Records       int // that begin in it
	Offset, Total int // a piece's place in its record, and the record's length
	Data          []byte
}

// A Part is one channel's blocks in a region.
type Part struct {
	Channel int
	Blocks  []Block
}

func (p *Part) size() (size, records int64) {
	for i := range p.Blocks {
		b := &p.Blocks[i]
		size, records = size+int64(len(b.Data)), records+int64(b.Records)
		if !b.Joined {
			size += blockHeader
		}
	}
	return size, records
}

// Size returns the bytes that parts take as a region. They are in order of channel.
func Size(parts []Part) int64 {
	total := int64(regionHeader + indexEntry*span(parts))
	for i := range parts {
		size, _ := parts[i].size()
		total += size
	}
	return total
}

func span(parts []Part) int { return parts[len(parts)-1].Channel - parts[0].Channel + 1 }

// A place is a position in a log.
type place struct {
	segment int
	offset  int64
}

func (p place) compare(q place) int {
	return cmp.Or(cmp.Compare(p.segment, q.segment), cmp.Compare(p.offset, q.offset))
}

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// checksum covers where the bytes lie too, so that good ones in the wrong place are caught.
func checksum(salt uint32, at place, head, data []byte) uint32 {
	seed := salt + uint32(at.segment)*0x9E3779B1 + uint32(at.offset)
	return crc32.Update(crc32.Update(seed, castagnoli, head), castagnoli, data)
}

// firstBlock returns those that are written as one block, at the start of a list.
func firstBlock(blocks []Block) []Block {
	n := 1
	for n < len(blocks) && blocks[n].Joined {
		n++
	}
	return blocks[:n]
}

// appendHeader appends all but the checksum, for what firstBlock has returned.
func appendHeader(to []byte, joined []Block) []byte {
	var size, first int
	for i := range joined {
		size, first = size+len(joined[i].Data), first+joined[i].Records
	}
	b := &joined[0]
	if b.Kind == Piece {
		first = b.Offset
	}
	to = le.AppendUint32(to, uint32(b.Kind)<<24|uint32(size))
	return le.AppendUint32(le.AppendUint32(to, uint32(first)), uint32(b.Total))
}

func blockSize(header []byte) int { return int(le.Uint32(header) & (1<<24 - 1)) }

// parseBlock reports false for numbers that no writer would have given.
func parseBlock(header, data []byte) (Block, bool) {
	b := Block{Kind: Kind(header[3]), Data: data}
	first, second, size := int64(le.Uint32(header[4:])), int64(le.Uint32(header[8:])), int64(len(data))
	switch b.Kind {
	case Run:
		b.Records = int(first)
		return b, first > 0 && first <= size
	case Piece:
		b.Offset, b.Total = int(first), int(second)
		if first == 0 {
			b.Records = 1
		}
		return b, size > 0 && first+size <= second && second <= 1<<30
	}
	return b, b.Kind == Event
}
