package router

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// The constants of XXH64.
const (
	xxPrime1 = 0x9E3779B185EBCA87
	xxPrime2 = 0xC2B2AE3D27D4EB4F
	xxPrime3 = 0x165667B19E3779F9
	xxPrime4 = 0x85EBCA77C2B2AE63
	xxPrime5 = 0x27D4EB2F165667C5
	xxStripe = 32
)

// xxhashGroup hashes keys under a stripe itself. The library is in assembly, and so takes its arguments
// through memory, which for such a key costs more than the hash.
func xxhashGroup(key []byte, groups int) (int, error) {
	if len(key) >= xxStripe {
		group, _ := bits.Mul64(xxhash.Sum64(key), uint64(groups))
		return int(group), nil
	}
	h := xxPrime5 + uint64(len(key))
	for ; len(key) >= 8; key = key[8:] {
		h ^= bits.RotateLeft64(binary.LittleEndian.Uint64(key)*xxPrime2, 31) * xxPrime1
		h = bits.RotateLeft64(h, 27)*xxPrime1 + xxPrime4
	}
	if len(key) >= 4 {
		h ^= uint64(binary.LittleEndian.Uint32(key)) * xxPrime1
		h = bits.RotateLeft64(h, 23)*xxPrime2 + xxPrime3
		key = key[4:]
	}
	for _, b := range key {
		h ^= uint64(b) * xxPrime5
		h = bits.RotateLeft64(h, 11) * xxPrime1
	}
	h = (h ^ h>>33) * xxPrime2
	h = (h ^ h>>29) * xxPrime3
	group, _ := bits.Mul64(h^h>>32, uint64(groups))
	return int(group), nil
}
