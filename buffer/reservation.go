package buffer

import (
	"context"
	"fmt"
	"slices"
)

// A Reservation is buffers that are set aside for the minimums of shares yet to open.
type Reservation struct {
	pool *Pool

	// Guarded by pool.mu.
	left    int
	granted chan struct{} // closed when it is
	closed  bool
}

// Reserve waits, in turn, until it can set n buffers aside. Shares borrow less meanwhile.
// If the pool is too small for that ever to happen, the error wraps [ErrMemory].
func (p *Pool) Reserve(ctx context.Context, n int) (*Reservation, error) {
	if n > p.total {
		return nil, p.refusal(n, n)
	}
	r := &Reservation{pool: p, left: max(n, 0), granted: make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, r)
	p.redistribute()
	p.mu.Unlock()
	select {
	case <-r.granted:
		return r, nil
	case <-ctx.Done():
		r.Close()
		return nil, fmt.Errorf("waiting for %d buffers: %w", n, context.Cause(ctx))
	}
}

// grant serves the reservations that wait, as far as there is room.
func (p *Pool) grant() {
	for len(p.waiting) > 0 && p.minimums+p.borrowed+p.waiting[0].left <= p.total {
		p.minimums += p.waiting[0].left
		close(p.waiting[0].granted)
		p.waiting[0], p.waiting = nil, p.waiting[1:]
	}
}

// Open is [Pool.Open] from the reservation. The minimum comes back to it when the share is
// closed. What the reservation lacks is taken from the pool, if that has it.
func (r *Reservation) Open(minimum int) (*Share, error) {
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	reserved := min(r.left, max(minimum, 1))
	s, err := p.open(minimum, reserved)
	if err == nil {
		s.from, s.fromReserved, r.left = r, reserved, r.left-reserved
	}
	return s, err
}

// Close gives back what is not in use, and the rest as its shares close.
func (r *Reservation) Close() {
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.waiting, r); i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	} else {
		p.minimums -= r.left
	}
	r.left, r.closed = 0, true
	p.redistribute()
}
