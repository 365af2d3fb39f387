package sim

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"sync"
)

const (
	idSize       = 4
	largestSize  = 256 << 10
	patternShift = 4093
)

// pattern is noise in its first half, and in its second what compresses.
var pattern = sync.OnceValue(func() []byte {
	b := make([]byte, 2*(largestSize+patternShift))
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it cannot fail
	for i := len(b) / 2; i < len(b); i++ {
		b[i] = b[i&^31]
	}
	return b
})

// body returns what follows the id in a producer's record.
func body(producer, id, size int) []byte {
	b := pattern()
	return b[(producer+id/16)%2*len(b)/2+(id*61+producer*977)%patternShift:][:max(size-idSize, 0)]
}

// fill writes a record that starts with as much of its id as fits.
func fill(record []byte, producer, id int) {
	var head [idSize]byte
	binary.LittleEndian.PutUint32(head[:], uint32(id))
	copy(record[copy(record, head[:]):], body(producer, id, len(record)))
}

func intact(record []byte, producer, id, size int) bool {
	var head [idSize]byte
	binary.LittleEndian.PutUint32(head[:], uint32(id))
	n := min(size, idSize)
	return len(record) == size && bytes.Equal(record[:n], head[:n]) && bytes.Equal(record[n:], body(producer, id, size))
}
