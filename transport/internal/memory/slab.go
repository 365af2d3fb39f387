package memory

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/internal/huge"
)

// Slabs are the memory that a node's links are read into. Inputs are lent their records where
// those lie, so a slab is used again once all its records have been read or moved out. The
// methods are safe for concurrent use.
type Slabs struct {
	size, limit int
	inUse       atomic.Int32

	mu     sync.Mutex
	open   []*Slab // have room, and no borrower; the last was used last
	free   []*block
	source huge.Source
}

// NewSlabs returns up to so many slabs of the given size. They are allocated as they are used.
func NewSlabs(count, size int) *Slabs { return &Slabs{size: size, limit: count} }

// A Slab is memory that one borrower at a time appends to.
type Slab struct {
	page *Page
	fill int
}

// IsSlab reports whether the page is one of a node's slabs.
func (p *Page) IsSlab() bool { return p != nil && p.block.slabs != nil }

// Lendable reports whether an input may keep records in the page. A quarter of the slabs is not
// lent, so that stopped consumers cannot leave the links without any.
func (p *Page) Lendable() bool {
	return p.IsSlab() && 4*int(p.block.slabs.inUse.Load()) <= 3*p.block.slabs.limit
}

// Borrow returns a slab that ends in the given bytes, where they start, and that has room for at
// least so many more. They are copied unless they lie at the end of that slab already, in their
// page. If no slab will do, it returns a stand-in on the heap, whose page is not a slab.
func (s *Slabs) Borrow(begun []byte, page *Page, least int) (slab *Slab, start int) {
	slab = s.takeOpen()
	if slab != nil && slab.page == page && cap(begun)-len(begun) == len(slab.Free()) && len(slab.Free()) >= least {
		return slab, slab.fill - len(begun)
	}
	need := len(begun) + least
	if slab != nil && slab.page.Sole() {
		slab.rewind()
	}
	if slab != nil && len(slab.Free()) < need {
		slab.page.Release()
		slab = nil
	}
	if slab == nil {
		slab = &Slab{page: s.take(need)}
	}
	start = slab.fill
	slab.fill += copy(slab.Free(), begun)
	return slab, start
}

// Get returns n bytes in a slab or its stand-in, and a reference to their page.
func (s *Slabs) Get(n int) ([]byte, *Page) {
	slab, start := s.Borrow(nil, nil, n)
	return slab.Return(start, n)
}

// Free returns the room in the slab.
func (slab *Slab) Free() []byte { return slab.page.Bytes()[slab.fill:] }

// Return ends a loan in which n bytes were appended. It returns all from start on, with a capacity
// that reaches to the end of their page, and a reference to that.
func (slab *Slab) Return(start, n int) ([]byte, *Page) {
	slab.fill += n
	page := slab.page
	data := page.Bytes()[start:slab.fill]
	if s := page.block.slabs; s != nil {
		page.Retain()
		s.putOpen(slab).Release()
	}
	return data, page
}

// putOpen keeps a slab for the next borrower, and returns the page of one that is no longer kept, or nil.
// Open slabs count as in use, so those of a single burst of borrowers would otherwise end lending for good.
func (s *Slabs) putOpen(slab *Slab) *Page {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(s.open, slab)
	if len(s.open) <= max(s.limit/4, 1) {
		return nil
	}
	oldest := s.open[0]
	s.open = slices.Delete(s.open, 0, 1)
	return oldest.page
}

// rewind starts over in a slab that nobody refers to, whose start is still in the cache.
func (slab *Slab) rewind() {
	if checked.Enabled {
		checked.Poison(slab.page.Bytes()[:slab.fill])
	}
	slab.fill = 0
}

func (s *Slabs) takeOpen() *Slab {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.open) - 1
	if last < 0 {
		return nil
	}
	slab := s.open[last]
	s.open = s.open[:last]
	return slab
}

func (s *Slabs) take(need int) *Page {
	s.mu.Lock()
	defer s.mu.Unlock()
	if need > s.size || int(s.inUse.Load()) == s.limit {
		return Loose(need)
	}
	s.inUse.Add(1)
	if len(s.free) == 0 {
		return (&block{slabs: s, data: s.source.Take(s.size, (s.limit-int(s.inUse.Load())+1)*s.size)}).whole(s.size)
	}
	b := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return b.whole(s.size)
}

func (s *Slabs) recycle(b *block) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, b)
	s.inUse.Add(-1)
}

// Lent returns how many slabs hold anything that is still needed, while nobody is reading.
func (s *Slabs) Lent() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := int(s.inUse.Load())
	for _, slab := range s.open {
		if slab.page.Sole() {
			n--
		}
	}
	return n
}
