package buffer

import (
	"math"
	"sync/atomic"
)

// unitWeight is the weight of a share that is in no group.
const unitWeight = 1 << 10

// A group is the shares that have joined under one name.
type group struct {
	name   string
	shares int          // guarded by pool.mu
	weight atomic.Int64 // written under pool.mu
}

// Join puts the share in the named group, and does nothing if it is in one or closed.
//
// A group of n shares may borrow as much as the square root of n shares that are in
// none, in equal parts. So a crowd does not starve a few beside it, and they in turn
// take little from the crowd.
func (s *Share) Join(name string) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.closed || s.group.Load() != nil {
		return
	}
	g := p.groups[name]
	if g == nil {
		g = &group{name: name}
		p.groups[name] = g
	}
	p.weight -= unitWeight
	p.resize(g, 1)
	s.group.Store(g)
	p.redistribute()
}

// leave takes the share's weight off the pool.
func (s *Share) leave() {
	g := s.group.Swap(nil)
	if g != nil {
		s.pool.resize(g, -1)
	} else {
		s.pool.weight -= unitWeight
	}
}

func (p *Pool) resize(g *group, by int) {
	g.shares += by
	if g.shares == 0 {
		delete(p.groups, g.name)
	}
	weight := int64(math.Sqrt(float64(g.shares)) * unitWeight)
	p.weight += weight - g.weight.Load()
	g.weight.Store(max(weight, 1))
}

// fair returns how many buffers the share may borrow.
func (s *Share) fair() int {
	weight := int64(unitWeight)
	if g := s.group.Load(); g != nil {
		weight = g.weight.Load()
	}
	return int(s.pool.fair.Load() / weight)
}
