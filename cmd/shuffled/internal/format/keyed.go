package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// A Keyed says where in a run one record ends, and where its key lies.
type Keyed struct{ Key, KeyEnd, End int }

// NextKeyed is Next and Key for a run of adjacent rows that need no care: they have
// arrived, have no quotes, and their keys are one column as it stands. It describes up
// to len(rows) of them, and returns how many. After 0, call Next.
//
// A loop of Next and Key waits for each row's work before it starts the next. This lets
// the processor overlap them, and so can the caller.
func (r *Reader) NextKeyed(rows []Keyed) (run []byte, count int) {
	k := &r.keys
	if r.start >= r.plainEnd || r.failed != nil || !r.table || r.spaced || len(k.key.parts) != 1 {
		return nil, 0
	}
	plain, at := r.buf[r.start:r.plainEnd], 0
	delimiters, index := uint64(k.syntax.delimiter)*lowBits, k.key.parts[0].index
	for ; count < len(rows) && at < len(plain); count++ {
		end := at + bytes.IndexByte(plain[at:], '\n') + 1
		if row := plain[at:end]; r.suspects[row[0]] && r.mayBePadding(row) || r.guarded && !r.keyIsSafe(row) {
			break
		}
		from, to := findColumn(plain, at, end, delimiters, index)
		if to == end {
			to = from + len(chompRow(plain[from:end]))
		}
		if to < 0 {
			break
		}
		rows[count], at = Keyed{from, to, end}, end
	}
	r.nextLine += int64(count)
	return r.take(at), count
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x80 * lowBits
)

// findColumn returns the bounds of a column of the row b[start:end], which for the last
// includes the line ending. Delimiters has the delimiter in each byte, since it looks at
// eight at a time. To is -1 if the row is too short, or too close to the end of b for that.
func findColumn(b []byte, start, end int, delimiters uint64, index int) (from, to int) {
	from = start
	for at := start; at < end; at += 8 {
		if at+8 > len(b) {
			return 0, -1
		}
		word := binary.LittleEndian.Uint64(b[at:])
		other := word ^ delimiters
		for found := ^(other&^highBits + ^uint64(highBits) | other) & highBits; found != 0; found &= found - 1 {
			to = at + bits.TrailingZeros64(found)/8
			if to >= end {
				break
			}
			if index == 0 {
				return from, to
			}
			from, index = to+1, index-1
		}
	}
	if index > 0 {
		return 0, -1
	}
	return from, end
}
