// Package buffer provides a bounded pool of fixed-size buffers and each
// subtask's share of it. It knows nothing of frames or credit. It is the pool that a
// node of package transport uses, for an engine that wants the same for its own memory.
//
// A [Share] has a minimum that is reserved when it opens and never lent. Three
// quarters of what the minimums leave is lent in equal parts, worked out anew
// as shares open and close. The last quarter stays free, so that a new share
// can open while the others are stuck holding all that they may.
//
// Buffers are allocated on first use and reused most recent first, so a pool
// takes only as much memory as it has had in use at once.
//
// Under the race detector, or with the build tag shuffled_checked, released
// buffers are filled with 0xDB, and a write to one panics when it is reused.
//
// All methods are safe for concurrent use.
package buffer

import (
	"context"

	"github.com/shuffled/shuffled/internal/core/pool"
)

// DefaultSize is the size of a buffer unless another is asked for.
const DefaultSize = pool.DefaultSize

var (
	// ErrMemory means that the pool cannot guarantee a new share's minimum.
	ErrMemory = pool.ErrMemory
	// ErrClosed means that the share has been closed.
	ErrClosed = pool.ErrClosed
)

// A Pool is a fixed number of buffers of one size.
type Pool pool.Pool

// NewPool returns a pool of as many buffers of the given size as fit in memory
// bytes. A size of zero or less means [DefaultSize].
func NewPool(memory int64, size int) *Pool { return (*Pool)(pool.New(memory, size)) }

// Stats is a snapshot of a pool. All but Size count buffers.
type Stats struct {
	Size       int // bytes in each buffer
	Total      int // the bound
	Allocated  int // ever touched
	InUse      int // taken and not yet released
	Guaranteed int // the minimums of the open shares, and what is reserved for others
	Borrowed   int // taken or reserved beyond the minimums
}

// Stats returns the pool's present state.
func (p *Pool) Stats() Stats { return Stats((*pool.Pool)(p).Stats()) }

// Open reserves a minimum of buffers, at least one, for a new share. It never
// waits: if they are not there, the error wraps [ErrMemory] and names a pool
// size that would do.
func (p *Pool) Open(minimum int) (*Share, error) {
	s, err := (*pool.Pool)(p).Open(minimum)
	return (*Share)(s), err
}

// A Share is one subtask's part of a [Pool].
type Share pool.Share

// Limit returns how many buffers the share may hold and reserve at present.
// After other shares have opened it may hold more than that, and then gets no
// new ones until it is back under the limit.
func (s *Share) Limit() int { return (*pool.Share)(s).Limit() }

// Held returns how many buffers the share has taken and not yet released.
func (s *Share) Held() int { return (*pool.Share)(s).Held() }

// Reserve asks that the next n calls of TryGet succeed, in place of any earlier
// reservation, and returns how many will. It touches no memory.
func (s *Share) Reserve(n int) int { return (*pool.Share)(s).Reserve(n) }

// TryGet returns a buffer, or nil if the share may have no more just now.
func (s *Share) TryGet() *Buffer { return (*Buffer)((*pool.Share)(s).TryGet()) }

// Get waits for a buffer until ctx ends or the share is closed.
func (s *Share) Get(ctx context.Context) (*Buffer, error) {
	b, err := (*pool.Share)(s).Get(ctx)
	return (*Buffer)(b), err
}

// Close gives up the minimum and any reservation. Buffers that the share still
// holds stay valid, and count as borrowed until they are released.
func (s *Share) Close() { (*pool.Share)(s).Close() }

// A Buffer is a piece of a pool's memory. It starts with one owner, and goes
// back to the pool when its last owner releases it.
type Buffer pool.Buffer

// Bytes returns the whole buffer, with whatever its last user left in it.
func (b *Buffer) Bytes() []byte { return (*pool.Buffer)(b).Bytes() }

// Retain adds an owner. Only an owner may call it.
func (b *Buffer) Retain() { (*pool.Buffer)(b).Retain() }

// Release removes an owner and returns how many remain. It panics if there was
// none.
func (b *Buffer) Release() int { return (*pool.Buffer)(b).Release() }
