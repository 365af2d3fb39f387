package sorter

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	// prefixLen is how many bytes of a key one prefix holds.
	prefixLen = 7
	// goesOn is the last byte of a prefix whose key has more.
	goesOn = prefixLen + 1
	// fewItems are sorted faster by insertion than by a pass over 256 buckets.
	fewItems = 32
)

// prefixAt returns a number that orders keys which agree before depth: their next
// seven bytes, and then how many are left, up to goesOn.
func prefixAt(key []byte, depth int) uint64 {
	key = key[depth:]
	if len(key) >= goesOn {
		return binary.BigEndian.Uint64(key)&^0xff | goesOn
	}
	prefix := uint64(len(key))
	for i, c := range key {
		prefix |= uint64(c) << (56 - 8*i)
	}
	return prefix
}

// sortItems is a stable radix sort, from the most significant byte, of items whose
// keys agree before depth. It touches an entry only once for each seven bytes
// that it must look at. spare is at least as long as items.
func (b *batch) sortItems(items, spare []item, depth int) {
	for len(items) > 1 {
		var differ uint64
		for i := range items {
			differ |= items[i].prefix ^ items[0].prefix
		}
		switch {
		case differ == 0 && byte(items[0].prefix) != goesOn:
			return
		case differ == 0:
			depth += prefixLen
			b.deepen(items, depth)
		case len(items) <= fewItems:
			insertionSort(items)
			items = b.sortGroups(items, spare, depth, 0)
		default:
			shift := uint(max(bits.Len64(differ)-8, 0))
			distribute(items, spare, shift)
			items = b.sortGroups(items, spare, depth, shift)
		}
	}
}

// deepen gives items the prefixes at depth.
func (b *batch) deepen(items []item, depth int) {
	for items := range slices.Chunk(items, touchAhead) {
		b.touch(items)
		for i := range items {
			items[i].prefix = prefixAt(b.key(items[i]), depth)
		}
	}
}

// sortGroups sorts each stretch of items whose prefixes agree above shift, but
// for the longest, which it returns. That keeps the recursion shallow.
func (b *batch) sortGroups(items, spare []item, depth int, shift uint) (longest []item) {
	for len(items) > 0 {
		n := 1
		for n < len(items) && items[n].prefix>>shift == items[0].prefix>>shift {
			n++
		}
		group := items[:n]
		items = items[n:]
		if n > len(longest) {
			group, longest = longest, group
		}
		if len(group) > 1 {
			b.sortItems(group, spare, depth)
		}
	}
	return longest
}

// distribute orders items by the eight bits of their prefixes from shift up.
func distribute(items, spare []item, shift uint) {
	var next [256]uint32
	for i := range items {
		next[byte(items[i].prefix>>shift)]++
	}
	var sum uint32
	for bucket, count := range &next {
		next[bucket], sum = sum, sum+count
	}
	for _, it := range items {
		bucket := byte(it.prefix >> shift)
		spare[next[bucket]] = it
		next[bucket]++
	}
	copy(items, spare)
}

func insertionSort(items []item) {
	for i := 1; i < len(items); i++ {
		it, j := items[i], i
		for ; j > 0 && items[j-1].prefix > it.prefix; j-- {
			items[j] = items[j-1]
		}
		items[j] = it
	}
}
