package buffer

import (
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/checked"
)

// A Buffer is a piece of a pool's memory. It starts with one owner, and goes
// back to the pool when its last owner releases it.
type Buffer struct {
	data   []byte
	share  *Share // charged for the buffer while it has owners
	owners atomic.Int32
}

// Bytes returns the whole buffer, with whatever its last user left in it.
func (b *Buffer) Bytes() []byte {
	if checked.Enabled && b.owners.Load() <= 0 {
		panic("buffer: used after its release")
	}
	return b.data
}

// Retain adds an owner. Only an owner may call it.
func (b *Buffer) Retain() {
	if b.owners.Add(1) <= 1 {
		panic("buffer: retained after its release")
	}
}

// Release removes an owner and returns how many remain. It panics if there was
// none.
func (b *Buffer) Release() int {
	left := int(b.owners.Add(-1))
	if left < 0 {
		panic("buffer: released twice")
	}
	if left > 0 {
		return left
	}
	if checked.Enabled {
		checked.Poison(b.data)
	}
	s := b.share
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	b.share = nil
	s.pool.free = append(s.pool.free, b)
	s.set(s.held-1, s.reserved)
	return 0
}
