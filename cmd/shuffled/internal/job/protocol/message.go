package protocol

import (
	"encoding/binary"
	"errors"
	"math"
)

// Last is the Value of the custom event with which a producer says that it has
// no more records of its own, so that a process which buffers can be made to flush.
const Last = 1

var errMessage = errors.New("a producer sent a malformed message")

// A Record is a message for a worker under Ack.
type Record struct {
	ID         uint64 // counts up from 0 at each producer
	File, Line uint64 // where the producer read it, in its own numbering
	Data       []byte
}

// Append appends the record's message to b.
func (r Record) Append(b []byte) []byte {
	return append(AppendNumbers(b, r.ID, r.File, r.Line), r.Data...)
}

// ParseRecord reads a message for a worker under Ack. Data points into b.
func ParseRecord(b []byte) (Record, error) {
	var fields [3]uint64
	b, err := ParseNumbers(b, fields[:])
	if err != nil || len(b) == 0 || b[len(b)-1] != '\n' {
		return Record{}, errMessage
	}
	return Record{fields[0], fields[1], fields[2], b}, nil
}

// BlockPrefix is the size of the count that starts a block.
const BlockPrefix = 4

// AppendBlock appends to b the message for count whole records.
func AppendBlock(b, records []byte, count int) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(count)), records...)
}

// ParseBlock reads a message from AppendBlock.
func ParseBlock(b []byte) (records []byte, count int, err error) {
	if len(b) <= BlockPrefix {
		return nil, 0, errMessage
	}
	n, records := binary.BigEndian.Uint32(b), b[BlockPrefix:]
	if n == 0 || n > math.MaxInt32 || int(n) > len(records) {
		return nil, 0, errMessage
	}
	return records, int(n), nil
}
