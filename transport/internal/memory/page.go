// Package memory cuts a subtask's share of the pool into pages of the sizes that it
// needs, so that a queue takes memory in proportion to its length. It also owns the
// memory of records that are larger than a buffer, and the slabs that links are read into.
//
// An [Arena] belongs to whoever holds its subtask's lock. A [Page] can be released
// from anywhere without a lock, and that calls nobody back: at most it signals the
// subtask's ready channel.
package memory

import (
	"sync/atomic"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// units is how many parts a buffer is cut into: one for each bit of a word.
const units = 64

// A Page is a counted reference to some memory. Its methods accept nil, which stands
// for memory that the garbage collector looks after.
type Page struct {
	block       *block
	refs        atomic.Int32
	first, span uint8 // in units, if the block is a pooled buffer
}

// A block is a pooled buffer with its pages, or one page: a slab, or else on the heap.
type block struct {
	arena *Arena // nil for a page of Loose
	data  []byte
	pins  int // the arena's

	buf     *buffer.Buffer
	used    atomic.Uint64 // a bit for each unit; all of them once the buffer is given back
	pages   []Page        // by first unit
	touched bool          // since the last Trim; the arena's

	one    Page
	size   int    // that was asked for, on the heap
	large  bool   // it counts against the budget for large records
	beyond bool   // and went beyond that
	slabs  *Slabs // that it is one of
	given  func() // hands data back to the engine that it belongs to
}

func mask(first, span uint8) uint64 { return (1<<span - 1) << first }

// Bytes returns the page's memory. The first call for a page on the heap may
// allocate, so whoever fills a large one makes that call without a lock.
func (p *Page) Bytes() []byte {
	b := p.block
	if b.buf == nil {
		if b.data == nil {
			b.data = make([]byte, classSize(b.size))
		}
		return b.data[:b.size:b.size]
	}
	unit := len(b.data) / units
	start, end := int(p.first)*unit, int(p.first+p.span)*unit
	if p.first+p.span == units {
		end = len(b.data)
	}
	return b.data[start:end:end]
}

// Offset returns where data starts in the page. Its capacity must reach to the page's end.
func (p *Page) Offset(data []byte) int { return len(p.Bytes()) - cap(data) }

// Large reports whether the page holds one record and nothing else.
func (p *Page) Large() bool { return p != nil && p.block.large }

// Sole reports whether the caller's reference is the only one.
func (p *Page) Sole() bool { return p.refs.Load() == 1 }

// Retain adds a reference.
func (p *Page) Retain() *Page {
	if p != nil && p.refs.Add(1) <= 1 {
		panic("memory: a page was retained after its release")
	}
	return p
}

// Release drops a reference.
func (p *Page) Release() {
	if p == nil {
		return
	}
	left := p.refs.Add(-1)
	if left < 0 {
		panic("memory: a page was released twice")
	}
	if left == 0 {
		p.free()
	}
}

func (p *Page) free() {
	b := p.block
	a := b.arena
	if checked.Enabled && b.given == nil && b.data != nil {
		checked.Poison(p.Bytes())
	}
	switch {
	case b.slabs != nil:
		b.slabs.recycle(b)
	case b.buf == nil:
		b.freeHeap()
	default:
		mine := mask(p.first, p.span)
		used := b.used.And(^mine)
		if used == mine && a.closed.Load() {
			b.retire()
		}
	}
	if a != nil && a.awaited.Load() && a.awaited.Swap(false) {
		work.Signal(a.ready)
	}
}

// Keep drops the reference of whoever filled the page, and frees what lies beyond its
// first n bytes. It belongs to the holder of the arena.
func (p *Page) Keep(n int) {
	if p != nil && p.block.buf != nil {
		span := max(p.block.spanOf(n), 1)
		if span < p.span {
			p.block.used.And(^mask(p.first+span, p.span-span))
			p.span = span
		}
	}
	p.Release()
}

// Lend adds a reference for a consumer on the same node, unless such consumers already hold
// half of the producer's memory, or the page is the one large record that the producer is sure
// of. A slow consumer then gets copies, and so cannot stop the producer's other channels.
func (p *Page) Lend() bool {
	b := p.block
	if b.beyond || b.large && b.arena.Spills {
		return false
	}
	if a := b.arena; !b.large {
		lent := a.lent.Add(1)
		if int(lent) > a.share.Limit()/2 {
			a.lent.Add(-1)
			return false
		}
	}
	p.Retain()
	return true
}

// Return undoes Lend.
func (p *Page) Return() {
	if !p.block.large {
		p.block.arena.lent.Add(-1)
	}
	p.Release()
}

func (b *block) spanOf(n int) uint8 {
	unit := len(b.data) / units
	return uint8(min((n+unit-1)/unit, units))
}

// retire gives an empty buffer back to the pool, and reports whether it was empty.
func (b *block) retire() bool {
	if !b.used.CompareAndSwap(0, ^uint64(0)) {
		return false
	}
	b.buf.Release()
	return true
}
