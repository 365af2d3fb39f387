package router

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// FlinkString returns the hash of Flink's keyBy for String keys, named
// "flink-string". A key is UTF-8 text; anything else is an [ErrKeyType].
// The number of groups is Flink's max parallelism.
func FlinkString() Hash { return Hash{Name: "flink-string", Group: flinkStringGroup} }

// FlinkInt is [FlinkString] for Integer keys, named "flink-int". A key is
// 4 bytes, big-endian two's complement.
func FlinkInt() Hash { return Hash{Name: "flink-int", Group: flinkIntGroup} }

// FlinkLong is [FlinkString] for Long keys, named "flink-long". A key is
// 8 bytes, big-endian two's complement.
func FlinkLong() Hash { return Hash{Name: "flink-long", Group: flinkLongGroup} }

// FlinkMaxParallelism returns the number of groups that Flink picks for an
// operator that starts at the given parallelism with no max parallelism set.
func FlinkMaxParallelism(parallelism int) int {
	const least, most = 128, 32768
	groups := least
	for groups < most && groups-parallelism/2 < parallelism {
		groups *= 2
	}
	return groups
}

// flinkStringGroup follows Java's String.hashCode, which runs over UTF-16 code units.
func flinkStringGroup(key []byte, groups int) (int, error) {
	var code uint32
	for i := 0; i < len(key); {
		r, size := utf8.DecodeRune(key[i:])
		if r == utf8.RuneError && size == 1 {
			return 0, fmt.Errorf("%w: a Flink String is UTF-8, but byte %d is %#02x", ErrKeyType, i+1, key[i])
		}
		if r > math.MaxUint16 {
			var high rune
			high, r = utf16.EncodeRune(r)
			code = 31*code + uint32(high)
		}
		code = 31*code + uint32(r)
		i += size
	}
	return flinkGroup(code, groups), nil
}

func flinkIntGroup(key []byte, groups int) (int, error) {
	if len(key) != 4 {
		return 0, fmt.Errorf("%w: a Flink Integer is 4 bytes, not %d", ErrKeyType, len(key))
	}
	return flinkGroup(binary.BigEndian.Uint32(key), groups), nil
}

func flinkLongGroup(key []byte, groups int) (int, error) {
	if len(key) != 8 {
		return 0, fmt.Errorf("%w: a Flink Long is 8 bytes, not %d", ErrKeyType, len(key))
	}
	return flinkGroup(binary.BigEndian.Uint32(key)^binary.BigEndian.Uint32(key[4:]), groups), nil
}

// flinkGroup takes the magnitude of a Java hash code's 32-bit MurmurHash3, modulo groups.
func flinkGroup(code uint32, groups int) int {
	h := bits.RotateLeft32(code*0xcc9e2d51, 15) * 0x1b873593
	h = bits.RotateLeft32(h, 13)*5 + 0xe6546b64
	h ^= 4
	h = (h ^ h>>16) * 0x85ebca6b
	h = (h ^ h>>13) * 0xc2b2ae35
	h ^= h >> 16
	if int32(h) < 0 {
		h = -h
	}
	// The mask matters only to the least int32, which has no magnitude and counts as 0.
	return int(h&math.MaxInt32) % groups
}
