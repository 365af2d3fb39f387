package router

import (
	"encoding/binary"
	"errors"
)

// DefaultGroups is the number of key groups to use with [XXHash] at every
// parallelism. Up to 200 subtasks, none then owns over 1.05 times another's share.
const DefaultGroups = 4096

// ErrKeyType reports a key that is not of the type that its [Hash] takes.
var ErrKeyType = errors.New("key is not of the stated type")

// A Hash is the first step of a key's placement: from key to group. A [Table]
// is the second. To place keys your own way, fill in a Hash with a name of your own.
type Hash struct {
	// Name stands for Group when producers compare their placement, so it must
	// change whenever Group's results do.
	Name string

	// Group returns the key's group, from 0 to groups-1; groups is at least 1.
	// It runs once per record, possibly on several goroutines at a time. It must
	// give the same answer in every process, and neither keep nor change key.
	Group func(key []byte, groups int) (int, error)
}

// XXHash returns the default hash, named "xxhash". It takes any bytes. The group
// is the high 64 bits of groups times the key's XXH64 with seed 0.
func XXHash() Hash { return Hash{Name: "xxhash", Group: xxhashGroup} }

// Kafka returns the hash of Kafka's default partitioner, named "kafka". Given a
// serialised key and a topic's partition count, the group is the key's partition.
// A nil key is hashed as the empty key, whereas Kafka spreads null keys around.
func Kafka() Hash { return Hash{Name: "kafka", Group: kafkaGroup} }

func kafkaGroup(key []byte, groups int) (int, error) {
	return int(murmur2(key)&0x7fffffff) % groups, nil
}

// murmur2 is 32-bit MurmurHash2 with Kafka's seed.
func murmur2(b []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(b))
	for ; len(b) >= 4; b = b[4:] {
		k := binary.LittleEndian.Uint32(b) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(b) > 0 {
		for i, c := range b {
			h ^= uint32(c) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
