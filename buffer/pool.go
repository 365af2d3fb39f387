// Package buffer provides a bounded pool of fixed-size buffers and each
// subtask's share of it. It knows nothing of frames or credit. It is the pool that a
// node of package transport uses, for an engine that wants the same for its own memory.
//
// A [Share] has a minimum that is reserved when it opens and never lent. Three
// quarters of what the minimums leave is lent in equal parts, worked out anew
// as shares open and close. The last quarter stays free, so that a new share
// can open while the others are stuck holding all that they may.
//
// The shares of one exchange can borrow as a group ([Share.Join]), and minimums can be
// set aside before their shares open ([Pool.Reserve]).
//
// Buffers are allocated on first use and reused most recent first, so a pool
// takes only as much memory as it has had in use at once.
//
// Under the race detector, or with the build tag shuffled_checked, released
// buffers are filled with 0xDB, and a write to one panics when it is reused.
//
// All methods are safe for concurrent use. One lock guards a pool and all of its
// shares, and is taken when a share grows or shrinks.
package buffer

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/huge"
)

// DefaultSize is the size of a buffer unless another is asked for.
const DefaultSize = 32 << 10

// No machine has a pool of these sizes, and sums of them cannot overflow.
const (
	mostMemory  = 1 << 50
	mostBuffers = 1 << 40
)

var (
	// ErrMemory means that the pool cannot guarantee a new share's minimum.
	ErrMemory = errors.New("not enough memory")
	// ErrClosed means that the share has been closed.
	ErrClosed = errors.New("share is closed")
)

// A Pool is a fixed number of buffers of one size.
type Pool struct {
	size, total int
	fair        atomic.Int64 // what a share may borrow, times its group's weight; written under mu

	mu        sync.Mutex // guards the rest, and the counts of every Share
	free      []*Buffer
	allocated int
	source    huge.Source
	weight    int64 // of the groups, and of the open shares that are in none
	groups    map[string]*group
	minimums  int // sum of the open shares' minimums, and what is reserved for others
	borrowed  int // held or reserved beyond the minimums
	waiting   []*Reservation
	changed   chan struct{} // closed when a waiter may succeed; nil without waiters
}

// NewPool returns a pool of as many buffers of the given size as fit in memory
// bytes. A size of zero or less means [DefaultSize].
func NewPool(memory int64, size int) *Pool {
	if size <= 0 {
		size = DefaultSize
	}
	total := min(max(memory, 0), mostMemory) / int64(size)
	return &Pool{size: size, total: int(min(total, mostBuffers)), groups: map[string]*group{}}
}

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
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{
		Size: p.size, Total: p.total, Allocated: p.allocated,
		InUse: p.allocated - len(p.free), Guaranteed: p.minimums, Borrowed: p.borrowed,
	}
}

// Open reserves a minimum of buffers, at least one, for a new share. It never
// waits: if they are not there, the error wraps [ErrMemory] and names a pool
// size that would do.
func (p *Pool) Open(minimum int) (*Share, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open(minimum, 0)
}

// open opens a share, of whose minimum so much has been counted already.
func (p *Pool) open(minimum, reserved int) (*Share, error) {
	minimum = max(minimum, 1)
	if need := p.minimums + p.borrowed + minimum - reserved; need > p.total && minimum > reserved {
		return nil, p.refusal(minimum, need)
	}
	p.weight += unitWeight
	p.minimums += minimum - reserved
	p.redistribute()
	return &Share{pool: p, minimum: minimum}, nil
}

func (p *Pool) refusal(asked, need int) error {
	return fmt.Errorf("%w: %d buffers are needed and %d of %d are free; memory must be at least %d KiB",
		ErrMemory, asked, max(p.total-need+asked, 0), p.total, (int64(need)*int64(p.size)+1023)/1024)
}

func (p *Pool) lendable() int {
	free := p.total - p.minimums
	if len(p.waiting) > 0 {
		free -= p.waiting[0].left
	}
	return max(free, 0) * 3 / 4
}

func (p *Pool) redistribute() {
	p.wake()
	p.fair.Store(int64(p.lendable()) * unitWeight * unitWeight / max(p.weight, unitWeight))
}

// watch returns a channel that is closed at the next change that may help a waiter.
func (p *Pool) watch() <-chan struct{} {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return p.changed
}

func (p *Pool) wake() {
	p.grant()
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}
