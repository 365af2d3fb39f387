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
	left      int
	returning int           // is in buffers that its closed shares still hold
	granted   chan struct{} // closed when it is
	closed    bool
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

// Open is [Pool.Open] from the reservation, and from the pool for what that lacks. The minimum
// comes back when the share is closed and its buffers are released. Open waits for that only
// if it would otherwise be refused.
func (r *Reservation) Open(ctx context.Context, minimum int) (*Share, error) {
	for {
		s, changed, err := r.openOrWatch(max(minimum, 1))
		if changed == nil {
			return s, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the reserved memory of closed subtasks: %w", context.Cause(ctx))
		}
	}
}

func (r *Reservation) openOrWatch(minimum int) (*Share, <-chan struct{}, error) {
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	reserved := min(r.left, minimum)
	s, err := p.open(minimum, reserved)
	switch {
	case err == nil:
		s.from, s.owed, r.left = r, reserved, r.left-reserved
	case !r.closed && r.left+r.returning >= minimum:
		return nil, p.watch(), nil
	}
	return s, nil, err
}

// repay gives a closed share's reservation back as much as the share no longer holds.
func (s *Share) repay() {
	back, r := s.owed-s.held, s.from
	if !s.closed || back <= 0 {
		return
	}
	s.owed, r.returning = s.held, r.returning-back
	if r.closed {
		s.pool.minimums -= back
	} else {
		r.left += back
	}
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
