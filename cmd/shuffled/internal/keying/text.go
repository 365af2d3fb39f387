package keying

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/shuffled/shuffled/router"
)

// textHash returns the named hash for keys given as text. Its name includes a
// numeric key type, so that producers that disagree on the type are refused.
func textHash(name, keyType string) router.Hash {
	var hash router.Hash
	switch {
	case name == "xxhash":
		hash = router.XXHash()
	case name == "kafka":
		hash = router.Kafka()
	case keyType == "int":
		hash = router.FlinkInt()
	case keyType == "long":
		hash = router.FlinkLong()
	default:
		hash = router.FlinkString()
	}
	if keyType == "string" {
		return hash
	}
	return router.Hash{Name: name + "-" + keyType, Group: decimal(hash, keyType)}
}

// scratch spares an allocation per key: bytes passed to a func value escape.
var scratch = sync.Pool{New: func() any { return new([8]byte) }}

// decimal hashes a number's big-endian bytes, as Java's serialisers write them,
// in place of its text.
func decimal(hash router.Hash, keyType string) func([]byte, int) (int, error) {
	bits := 64
	if keyType == "int" {
		bits = 32
	}
	return func(key []byte, groups int) (int, error) {
		n, err := strconv.ParseInt(string(key), 10, bits)
		if errors.Is(err, strconv.ErrRange) {
			return 0, fmt.Errorf("%w: %.64q does not fit the %d bits of key-type %s", router.ErrKeyType, key, bits, keyType)
		}
		if err != nil {
			return 0, fmt.Errorf("%w: %.64q is not a decimal integer, as key-type %s needs", router.ErrKeyType, key, keyType)
		}
		b := scratch.Get().(*[8]byte)
		defer scratch.Put(b)
		binary.BigEndian.PutUint64(b[:], uint64(n))
		return hash.Group(b[8-bits/8:], groups)
	}
}
