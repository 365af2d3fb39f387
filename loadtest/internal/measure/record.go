package measure

import (
	"encoding/binary"
	"math/rand/v2"
	"time"
)

// A record starts with two little-endian words: its producer and its number
// among that producer's records, and then its stamp. The rest is filler.
const (
	// HeaderSize is the size of the smallest record.
	HeaderSize = 16
	// Unstamped is the stamp of a record whose latency is not sampled.
	Unstamped time.Duration = 0

	seqBits = 48
)

// An ID names a record. Adding one gives the same producer's next.
type ID uint64

// FirstID returns the ID of a producer's first record.
func FirstID(producer int) ID { return ID(producer) << seqBits }

// Producer returns who wrote the record.
func (id ID) Producer() int { return int(id >> seqBits) }

// Seq counts the producer's earlier records.
func (id ID) Seq() uint64 { return uint64(id) & (1<<seqBits - 1) }

// NewRecord returns a record of the given size. The filler is the same in every
// process, and a shorter record's is a prefix of a longer one's.
func NewRecord(size int) []byte {
	record := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(record) // never fails
	return record
}

// PutHeader names a record, and stamps it with when its latency starts.
func PutHeader(record []byte, id ID, stamp time.Duration) {
	_ = record[HeaderSize-1]
	binary.LittleEndian.PutUint64(record, uint64(id))
	binary.LittleEndian.PutUint64(record[8:], uint64(stamp))
}

// Header reads what PutHeader wrote.
func Header(record []byte) (ID, time.Duration) {
	_ = record[HeaderSize-1]
	return ID(binary.LittleEndian.Uint64(record)), time.Duration(binary.LittleEndian.Uint64(record[8:]))
}
