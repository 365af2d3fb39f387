package sorter

import "unsafe"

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
)

// A batch is the entries that are in memory. They fill one block from its start,
// and leave room at its end for their items, so that it is full whatever their size.
type batch struct {
	memory      []byte
	used, count int
	largest     int // entry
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
	if size -= size % itemSize; size != len(b.memory) {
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
	items, offset := index[:b.count], 0
	for i := range items {
		key, record, end := parseEntry(b.memory[offset:])
		items[i] = item{prefixAt(b.memory[offset+key:offset+record], 0), uint32(offset), uint32(end)}
		offset += end
	}
	b.sortItems(items, index[b.count:], 0)
	return items
}

func (b *batch) entry(it item) []byte { return b.memory[it.offset : it.offset+it.size] }

func (b *batch) key(it item) []byte {
	e := b.entry(it)
	key, record, _ := parseEntry(e)
	return e[key:record]
}

func (b *batch) record(it item) []byte {
	e := b.entry(it)
	_, record, _ := parseEntry(e)
	return e[record:]
}
