package format

import (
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
	text, at := r.buf[r.start:], 0
	delimiters, index := uint64(r.delimiter)*lowBits, k.key.parts[0].index
	for ; count < len(rows) && r.start+at < r.plainEnd; count++ {
		row, fields := splitRow(text, at, delimiters, index)
		if fields <= index || r.guarded && fields > r.layout.width || r.suspects[text[at]] && r.mayBePadding(text[at:row.End]) {
			break
		}
		rows[count], at = row, row.End
	}
	r.nextLine += int64(count)
	return r.take(at), count
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x80 * lowBits
)

// splitRow finds, in one pass, the end of the row at text[at], one of its columns, and how
// many it has. That is 0 if the row is too close to the end of text.
func splitRow(text []byte, at int, delimiters uint64, index int) (row Keyed, fields int) {
	row.Key = at
	for ; at+64 <= len(text); at += 64 {
		ends, marks := masks((*[64]byte)(text[at:]), '\n'*lowBits, delimiters)
		for marks &= (ends - 1) &^ ends; marks != 0 && fields <= index; marks &= marks - 1 {
			row.KeyEnd = at + bits.TrailingZeros64(marks)
			if fields < index {
				row.Key = row.KeyEnd + 1
			}
			fields++
		}
		fields += bits.OnesCount64(marks)
		if ends != 0 {
			row.End = at + bits.TrailingZeros64(ends) + 1
			if fields == index {
				row.KeyEnd = row.Key + len(chompRow(text[row.Key:row.End]))
			}
			return row, fields + 1
		}
	}
	return row, 0
}

// portableMasks returns a bit for each byte of text that is a, and for each that is b.
// Those have their value in all of their eight bytes.
func portableMasks(text *[64]byte, a, b uint64) (isA, isB uint64) {
	zeros := func(word uint64) uint64 {
		const gather = 0x0002040810204081 // moves the high bit of each byte to the top byte
		return ^(word&^highBits + ^uint64(highBits) | word) & highBits * gather >> 56
	}
	for i := 0; i < len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		isA |= zeros(word^a) << i
		isB |= zeros(word^b) << i
	}
	return isA, isB
}
