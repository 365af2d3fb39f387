package memory

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/shuffled/shuffled/buffer"
)

// An Arena is one subtask's memory. It keeps the buffers that it has used lately, so
// that the pool's lock is not taken for a frame, and always hands out the lowest
// free page, which is the likeliest to be in the cache.
type Arena struct {
	// Spills is set before any use if a part of a large record may come back from disk. Such
	// records are then never lent, since a consumer takes one whole or assembles all of it.
	Spills bool

	share  *buffer.Share
	size   int // of a buffer
	budget *Budget
	ready  chan<- struct{}
	blocks []*block
	pinned int

	// Pages change these when they are released.
	outside, beyond, lent atomic.Int64
	awaited, closed       atomic.Bool
}

// NewArena takes a share over. The ready channel is signalled after [Arena.Await].
func NewArena(share *buffer.Share, size int, budget *Budget, ready chan<- struct{}) *Arena {
	return &Arena{share: share, size: size, budget: budget, ready: ready}
}

// Limit returns how many buffers the arena may have at present.
func (a *Arena) Limit() int { return a.share.Limit() }

// Held returns how many buffers have anything in them.
func (a *Arena) Held() (n int) {
	for _, b := range a.blocks {
		if b.used.Load() != 0 {
			n++
		}
	}
	return n
}

// Outside returns the bytes that are on the heap, because its buffers had no room for them.
func (a *Arena) Outside() int { return int(a.outside.Load()) }

// Get returns a page of at least n bytes, up to a buffer, or nil if the arena is full.
func (a *Arena) Get(n int) *Page {
	outside := a.Outside()
	if outside > a.Limit()*a.size/2 {
		return nil
	}
	if p := a.pooled(n); p != nil {
		return p
	}
	// A few small pages that stay may lie so that no buffer has room in one piece.
	free := 0
	for _, b := range a.blocks {
		free += bits.OnesCount64(^b.used.Load()) * (a.size / units)
	}
	if free-outside < max(n, len(a.blocks)*a.size/2) {
		return nil
	}
	return a.overflow(n)
}

// Must is Get for bytes that something else has bounded, and that cannot wait. They
// go on the heap if the arena is full, and count against it while they are there.
func (a *Arena) Must(n int) *Page {
	if p := a.pooled(n); p != nil {
		return p
	}
	return a.overflow(n)
}

func (a *Arena) overflow(n int) *Page {
	p := Loose(n)
	p.block.arena = a
	a.outside.Add(int64(n))
	return p
}

func (a *Arena) pooled(n int) *Page {
	for _, b := range a.blocks[:min(len(a.blocks), a.Limit())] {
		if p := b.cut(n); p != nil {
			return p
		}
	}
	buf := a.share.TryGet()
	if buf == nil {
		return nil
	}
	b := &block{arena: a, buf: buf, data: buf.Bytes(), pages: make([]Page, units)}
	a.blocks = append(a.blocks, b)
	return b.cut(n)
}

// cut takes the first run of free units that holds n bytes.
func (b *block) cut(n int) *Page {
	starts := ^b.used.Load()
	if starts == 0 {
		return nil
	}
	span := max(b.spanOf(n), 1)
	for found := uint8(1); found < span && starts != 0; {
		step := min(found, span-found)
		starts &= starts >> step
		found += step
	}
	if starts == 0 {
		return nil
	}
	first := uint8(bits.TrailingZeros64(starts))
	b.used.Or(mask(first, span))
	b.touched = true
	p := &b.pages[first]
	p.block, p.first, p.span = b, first, span
	p.refs.Store(1)
	return p
}

// Await has the ready channel signalled when a page is next released. The caller then
// tries once more, in case that has just happened.
func (a *Arena) Await() { a.awaited.Store(true) }

// Reserve makes sure of up to n buffers in all, and returns how many it is sure of.
func (a *Arena) Reserve(n int) int {
	return min(len(a.blocks)+a.share.Reserve(max(n-len(a.blocks), 0)), a.Limit())
}

// Pin notes that a consumer keeps the page for as long as it likes, or with -1 that it
// has stopped.
func (a *Arena) Pin(p *Page, by int) {
	if b := p.block; b.arena == a && !b.large {
		a.pinned -= min(b.pins, 1)
		b.pins += by
		a.pinned += min(b.pins, 1)
	}
}

// Pinned returns how many buffers have a pinned page.
func (a *Arena) Pinned() int { return a.pinned }

// Trim gives back the empty buffers that are over the limit, or have not been used
// since the last call.
func (a *Arena) Trim() {
	over := len(a.blocks) - a.Limit()
	a.blocks = slices.DeleteFunc(a.blocks, func(b *block) bool {
		touched := b.touched
		b.touched = false
		if touched && over <= 0 || !b.retire() {
			return false
		}
		over--
		return true
	})
}

// Close gives the share up. Each buffer goes back with its last page.
func (a *Arena) Close() {
	a.closed.Store(true)
	a.share.Close()
	for _, b := range a.blocks {
		b.retire()
	}
	a.blocks = nil
}
