// Package framing lays records out in buffers. In a run, which is for one channel, each is a
// varint length and then its bytes. In a bundle, each has a head with its length and its
// channel's slot. The package owns the per-record path at both ends, and leaves where the
// buffers come from and go to the caller.
package framing

import (
	"encoding/binary"
	"math/bits"
)

// Size returns how many bytes a record of n bytes takes with its length.
func Size(n int) int { return n + prefixSize(n) }

func prefixSize(n int) int { return (9*bits.Len(uint(n)|1) + 64) >> 6 } // a seventh of the bits, rounded up

// Put writes a record behind its length, to memory of exactly its [Size].
func Put(dst, record []byte) {
	width := len(dst) - len(record)
	putPrefix(dst[:width], len(record))
	copy(dst[width:], record)
}

// putPrefix fills all of dst with n as a varint, padding it if it is short.
func putPrefix(dst []byte, n int) {
	last := len(dst) - 1
	for i := range last {
		dst[i] = byte(n) | 0x80
		n >>= 7
	}
	dst[last] = byte(n)
}

// Next splits the first record off data. It reports false if data does not
// start with a whole record.
func Next(data []byte) (record, rest []byte, ok bool) {
	n, width := binary.Uvarint(data)
	if width <= 0 || n > uint64(len(data)-width) {
		return nil, nil, false
	}
	end := width + int(n)
	return data[width:end:end], data[end:], true
}

// Short returns the bounds of the record at the given offset, if its length takes
// one or two bytes. Otherwise end lies beyond data, and Next has to decide. It is
// small enough to be inlined.
func Short(data []byte, at int) (start, end int) {
	if uint(at+1) < uint(len(data)) {
		n := int(data[at])
		if n < 0x80 {
			return at + 1, at + 1 + n
		}
		if high := int(data[at+1]); high < 0x80 {
			return at + 2, at + 2 + n&0x7f + high<<7
		}
	}
	return 0, len(data) + 1
}

// End returns where the record at the given offset ends, which is beyond data if it is
// not whole. Hot loops try Short first.
func End(data []byte, at int) int {
	if _, end := Short(data, at); end <= len(data) {
		return end
	}
	if _, rest, ok := Next(data[at:]); ok {
		return len(data) - len(rest)
	}
	return len(data) + 1
}

// Cut returns the size and count of the longest run of whole records at the
// start of data that stays within both limits.
func Cut(data []byte, maxBytes, maxRecords int) (size, records int) {
	data = data[:min(len(data), maxBytes)]
	for ; records < maxRecords && size < len(data); records++ {
		end := End(data, size)
		if end > len(data) {
			break
		}
		size = end
	}
	return size, records
}
