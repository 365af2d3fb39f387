package sorter

import (
	"bytes"
	"slices"
	"unsafe"
)

// An item stands for an entry while it is sorted.
type item struct {
	prefix uint64 // see prefixAt
	offset uint32
	size   uint32
}

const (
	itemSize = int(unsafe.Sizeof(item{}))
	// indexCost is what sorting needs for each entry: an item, and room to move it.
	indexCost = 2 * itemSize
	// touchAhead is how many entries are fetched from memory at once.
	touchAhead = 64
)

// A batch is the entries that are in memory. They fill one block from its start,
// and leave room at its end for their items, so that it is full whatever their size.
type batch struct {
	memory      []byte
	used, count int
	largest     int  // entry
	touched     byte // keeps the loads of touch from being optimised away
}

// fill takes as many entries as fit in size bytes, and at least one if it is
// empty. It returns their length.
func (b *batch) fill(entries []byte, size int) (n int, err error) {
	count, largest := b.count, b.largest
	for n < len(entries) {
		_, _, end := parseEntry(entries[n:])
		if end == 0 {
			return 0, errMalformed
		}
		if count == 0 {
			if _, err := b.lend(max(size, end+indexCost+itemSize)); err != nil {
				return 0, err
			}
		} else if b.used+n+end+(count+1)*indexCost > min(size, len(b.memory)) {
			break
		}
		n, count, largest = n+end, count+1, max(largest, end)
	}
	b.count, b.largest = count, largest
	b.used += copy(b.memory[b.used:], entries[:n])
	return n, nil
}

// lend returns the memory of an empty batch, made to have about size bytes.
func (b *batch) lend(size int) (memory []byte, err error) {
	size -= size % itemSize
	if size != len(b.memory) {
		b.free()
		b.memory, err = allocate(size)
	}
	return b.memory, err
}

func (b *batch) reset() { *b = batch{memory: b.memory} }

func (b *batch) free() {
	release(b.memory)
	b.memory = nil
}

// sort returns the items in order. They are valid until reset.
func (b *batch) sort() []item {
	if b.count == 0 {
		return nil
	}
	// The memory starts on a page and is a whole number of items long, so its end is aligned.
	index := unsafe.Slice((*item)(unsafe.Pointer(&b.memory[len(b.memory)-b.count*indexCost])), 2*b.count)
	items := index[:b.count]
	depth := b.index(items, b.guessCommon())
	b.sortItems(items, index[b.count:], depth)
	return items
}

// guessCommon returns the start that the first few keys share.
func (b *batch) guessCommon() (common []byte) {
	for i, rest := 0, b.memory; i < min(b.count, 64); i++ {
		key, record, end := parseEntry(rest)
		if i == 0 {
			common = rest[key:record]
		}
		common, rest = commonStart(common, rest[key:record]), rest[end:]
	}
	return common
}

func commonStart(a, b []byte) []byte {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// index fills in the items, and returns the depth of their prefixes. Those start
// after what all keys have in common, such as "user-", if the guess at that holds.
func (b *batch) index(items []item, common []byte) (depth int) {
	offset := 0
	for i := range items {
		start, record, end := parseEntry(b.memory[offset:])
		key := b.memory[offset+start : offset+record]
		if !bytes.HasPrefix(key, common) {
			return b.index(items, nil)
		}
		items[i] = item{prefixAt(key, len(common)), uint32(offset), uint32(end)}
		offset += end
	}
	return len(common)
}

// touch loads the ends of the entries. Sorted items point all over the memory,
// and only in a loop as short as this do the waits for it overlap.
func (b *batch) touch(items []item) {
	var sum byte
	for _, it := range items {
		sum += b.memory[it.offset] + b.memory[it.offset+it.size/2] + b.memory[it.offset+it.size-1]
	}
	b.touched = sum
}

// write passes on the entries in order.
func (b *batch) write(w *pieceWriter) error {
	for items := range slices.Chunk(b.sort(), touchAhead) {
		b.touch(items)
		for _, it := range items {
			entry := b.entry(it)
			key, record, _ := parseEntry(entry)
			if err := w.add(entry, entry[key:record], record); err != nil {
				return err
			}
		}
	}
	return w.flush()
}

func (b *batch) entry(it item) []byte { return b.memory[it.offset : it.offset+it.size] }

func (b *batch) key(it item) []byte {
	e := b.entry(it)
	key, record, _ := parseEntry(e)
	return e[key:record]
}
