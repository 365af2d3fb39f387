package sorter

import (
	"encoding/binary"
	"math"
)

// MaxOverhead is the most bytes that an entry has beyond its key and record.
const MaxOverhead = 2 * binary.MaxVarintLen32

// AppendEntry appends a record with its key, as a Sorter takes and stores them:
// the two lengths as varints, then the key, then the record.
func AppendEntry(dst, key, record []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(key)))
	dst = binary.AppendUvarint(dst, uint64(len(record)))
	return append(append(dst, key...), record...)
}

// parseEntry returns where the key and the record of the entry that starts b
// start, and where it ends. The end is 0 if b does not hold a whole entry.
func parseEntry(b []byte) (key, record, end int) {
	if len(b) >= 2 && b[0]|b[1] < 0x80 {
		key, record = 2, 2+int(b[0])
		end = record + int(b[1])
	} else {
		keyLen, n := binary.Uvarint(b)
		recordLen, m := binary.Uvarint(b[max(n, 0):])
		if n <= 0 || m <= 0 || keyLen|recordLen > math.MaxInt32/4 {
			return 0, 0, 0
		}
		key, record = n+m, n+m+int(keyLen)
		end = record + int(recordLen)
	}
	if end > len(b) {
		return 0, 0, 0
	}
	return key, record, end
}
