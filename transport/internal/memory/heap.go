package memory

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// Heap pages come in four sizes for each power of two, so that one that has been
// released fits many records and wastes at most a quarter.
const (
	minClassBits = 8
	maxClassBits = 30
)

var classes [4*(maxClassBits-minClassBits) + 1]sync.Pool

func class(n int) (index, size int) {
	if n <= 1<<minClassBits {
		return 0, 1 << minClassBits
	}
	shift := bits.Len(uint(n-1)) - 3
	quarters := (n-1)>>shift + 1 // from 5 to 8
	return 4*(shift+2-minClassBits) + quarters - 4, quarters << shift
}

func classSize(n int) int {
	_, size := class(n)
	return size
}

// Loose returns a page of n bytes on the heap, which is reused once it is released.
func Loose(n int) *Page {
	index, _ := class(n)
	b, _ := classes[index].Get().(*block)
	if b == nil {
		b = new(block)
	}
	return b.whole(n)
}

// Copy returns data in a page of Loose.
func Copy(data []byte) ([]byte, *Page) {
	p := Loose(len(data))
	copy(p.Bytes(), data)
	return p.Bytes(), p
}

func (b *block) whole(n int) *Page {
	b.size, b.one.block = n, b
	b.one.refs.Store(1)
	return &b.one
}

func (b *block) freeHeap() {
	switch a := b.arena; {
	case b.large:
		a.budget.used.Add(int64(-b.size))
		if b.beyond {
			a.beyond.Add(int64(-b.size))
		}
	case a != nil:
		a.outside.Add(int64(-b.size))
	}
	if b.given != nil {
		b.given()
		return
	}
	b.arena, b.large, b.beyond = nil, false, false
	index, _ := class(b.size)
	classes[index].Put(b)
}

// A Budget bounds a node's records that are larger than a buffer, and what its inputs lend beyond
// their shares.
type Budget struct {
	Limit     int
	MaxRecord int
	used      atomic.Int64
}

// Used returns the bytes in such records.
func (b *Budget) Used() int { return int(b.used.Load()) }

// Take books bytes that have no page of Large, if there is room.
func (b *Budget) Take(bytes uint64) bool {
	fits := b.used.Add(int64(bytes)) <= int64(b.Limit)
	if !fits {
		b.Return(bytes)
	}
	return fits
}

// Return undoes Take.
func (b *Budget) Return(bytes uint64) { b.used.Add(-int64(bytes)) }

// Large returns a page for one record of n bytes, or nil if the node's budget is spent and
// the record may not go beyond it.
func (a *Arena) Large(n int, beyond bool) *Page {
	return a.book(n, beyond, func() *Page { return Loose(n) })
}

// Given is Large for a record that stays in its owner's memory. The last release calls
// back, perhaps under a lock.
func (a *Arena) Given(record []byte, beyond bool, back func()) *Page {
	return a.book(len(record), beyond, func() *Page { return (&block{data: record, given: back}).whole(len(record)) })
}

// Overdrawn returns the bytes of the arena's records that went beyond the budget.
func (a *Arena) Overdrawn() int { return int(a.beyond.Load()) }

func (a *Arena) book(n int, mayGoBeyond bool, page func() *Page) *Page {
	beyond := a.budget.used.Add(int64(n)) > int64(a.budget.Limit)
	if beyond && !mayGoBeyond {
		a.budget.used.Add(int64(-n))
		return nil
	}
	p := page()
	p.block.arena, p.block.large, p.block.beyond = a, true, beyond
	if beyond {
		a.beyond.Add(int64(n))
	}
	return p
}
