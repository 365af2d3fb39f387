// Package pool is a node's bounded memory: fixed-size buffers, and each subtask's share of
// them. Package buffer makes it public and states the rules of lending. Two things are for the
// core alone: the shares of one exchange borrow as a group (group.go), and minimums can be set
// aside before their shares open (reservation.go).
//
// One lock guards a pool and all of its shares. It is taken when a share grows or shrinks.
package pool

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// DefaultSize is the size of a buffer unless another is asked for.
const DefaultSize = 32 << 10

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
	slab      []byte // is yet to be cut into buffers
	weight    int64  // of the groups, and of the open shares that are in none
	groups    map[string]*group
	minimums  int // sum of the open shares' minimums, and what is reserved for others
	borrowed  int // held or reserved beyond the minimums
	waiting   []*Reservation
	changed   chan struct{} // closed when a waiter may succeed; nil without waiters
}

// New returns a pool of as many buffers of the given size as fit in memory
// bytes. A size of zero or less means [DefaultSize].
func New(memory int64, size int) *Pool {
	if size <= 0 {
		size = DefaultSize
	}
	return &Pool{size: size, total: int(max(memory, 0) / int64(size)), groups: map[string]*group{}}
}

// Stats is a snapshot of a pool. Package buffer documents the fields.
type Stats struct{ Size, Total, Allocated, InUse, Guaranteed, Borrowed int }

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

// allocate returns the memory of a new buffer. A pool that has grown beyond a huge page goes
// on in those: a wide exchange writes to hundreds of buffers in turn, and would otherwise
// spend much of its time on address translation.
func (p *Pool) allocate() []byte {
	if len(p.slab) < p.size {
		if p.size > slabSize || p.allocated*p.size < slabSize/2 || (p.total-p.allocated)*p.size < slabSize {
			return make([]byte, p.size)
		}
		p.slab = newSlab()
	}
	data := p.slab[:p.size:p.size]
	p.slab = p.slab[p.size:]
	return data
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
	if p.grant(); p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}
