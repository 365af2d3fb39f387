package buffer

import (
	"context"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/checked"
)

// A Share is one subtask's part of a [Pool].
type Share struct {
	pool    *Pool
	minimum int
	from    *Reservation          // nil unless it gave some of the minimum
	group   atomic.Pointer[group] // written under pool.mu

	// Guarded by pool.mu.
	held, reserved int
	owed           int // to from
	closed         bool
}

// Limit returns how many buffers the share may hold and reserve at present.
// After other shares have opened it may hold more than that, and then gets no
// new ones until it is back under the limit.
func (s *Share) Limit() int { return s.minimum + s.fair() }

// Held returns how many buffers the share has taken and not yet released.
func (s *Share) Held() int {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.held
}

// Reserve asks that the next n calls of TryGet succeed, in place of any earlier
// reservation, and returns how many will. It touches no memory.
func (s *Share) Reserve(n int) int {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.set(s.held, max(0, min(n, s.reserved+s.room())))
	return s.reserved
}

// TryGet returns a buffer, or nil if the share may have no more just now.
func (s *Share) TryGet() *Buffer {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.take()
}

// Get waits for a buffer until ctx ends or the share is closed.
func (s *Share) Get(ctx context.Context) (*Buffer, error) {
	for {
		b, changed, err := s.takeOrWatch()
		if changed == nil {
			return b, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Close gives up the minimum and any reservation. Buffers that the share still
// holds stay valid until they are released. They count as borrowed, or as the reservation's
// if they came from one.
func (s *Share) Close() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.closed {
		return
	}
	p.borrowed -= s.debt()
	s.reserved, s.closed = 0, true
	p.borrowed += s.debt()
	p.minimums -= s.minimum - s.owed
	if s.from != nil {
		s.from.returning += s.owed
	}
	s.repay()
	s.leave()
	p.redistribute()
}

func (s *Share) takeOrWatch() (*Buffer, <-chan struct{}, error) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.closed {
		return nil, nil, ErrClosed
	}
	if b := s.take(); b != nil {
		return b, nil, nil
	}
	return nil, p.watch(), nil
}

func (s *Share) take() *Buffer {
	if s.reserved == 0 && s.room() == 0 {
		return nil
	}
	s.set(s.held+1, max(s.reserved-1, 0))
	p := s.pool
	var b *Buffer
	if last := len(p.free) - 1; last >= 0 {
		b, p.free = p.free[last], p.free[:last]
		if checked.Enabled && !checked.Poisoned(b.data) {
			panic("buffer: written to after its release")
		}
	} else {
		b = &Buffer{data: p.source.Take(p.size, (p.total-p.allocated)*p.size)}
		p.allocated++
	}
	b.share = s
	b.owners.Store(1)
	return b
}

// room returns how many more buffers the share may hold or reserve.
func (s *Share) room() int {
	if s.closed {
		return 0
	}
	p := s.pool
	own := max(0, s.minimum-s.held-s.reserved)
	return own + max(0, min(s.fair()-s.debt(), p.lendable()-p.borrowed))
}

// debt returns the share's part of pool.borrowed.
func (s *Share) debt() int {
	if s.closed {
		return max(0, s.held-s.owed)
	}
	return max(0, s.held+s.reserved-s.minimum)
}

func (s *Share) set(held, reserved int) {
	fewer := held+reserved < s.held+s.reserved
	s.pool.borrowed -= s.debt()
	s.held, s.reserved = held, reserved
	s.pool.borrowed += s.debt()
	if fewer {
		s.repay()
		s.pool.redistribute()
	}
}
