package dispatch

import (
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A line is the trunks to one set of consumers that have frames for several of them at once.
// They go strictly in turn. One that waits for credit keeps the others waiting, which
// costs little, since they need the same accounts.
type line struct {
	ports     fifo.Queue[*Port]
	accounts  []*Account // by slot; its trunks keep the entries, and never replace one
	users     int
	ringed    bool
	listed    bool          // is in Sender.blocked
	blockedAt time.Duration // since when no frame has gone whole; zero if the last did
	behind    uint64        // frames had been sent by then
	triedAt   time.Duration
}

// Pulled is what came of a trunk's turn in its line.
type Pulled struct {
	More    bool // it wants another turn
	Blocked bool // nothing was done, and it stays at the head
	Forced  bool // a frame was split because it could wait no longer
	Yields  bool // it is blocked, and lets the next try in its place
	Held    bool // nothing was done, and it leaves the line until it is attended to
}

// Line has the trunk pulled when its turn comes.
func (b *Batch) Line(p *Port) {
	s := b.s
	if p.line == nil {
		if p.line = s.lines[p.consumers]; p.line == nil {
			p.line = new(line)
			s.lines[p.consumers] = p.line
		}
		p.line.users++
	}
	if !p.lined {
		p.lined = true
		p.line.ports.Push(p)
	}
	if *p.line.ports.Front() == p {
		p.line.ring(s)
	}
}

// Accounts returns a table by slot that the trunks of a line share, so that it stays in the cache.
func (b *Batch) Accounts(p *Port) []*Account {
	if p.line.accounts == nil {
		p.line.accounts = make([]*Account, p.slots)
	}
	return p.line.accounts
}

// Waited returns for how long consumers have kept the trunk's line blocked. Until their node
// has received what was sent before, it is not their doing.
func (b *Batch) Waited(p *Port) time.Duration {
	l := p.line
	if l.blockedAt == 0 {
		return 0
	}
	if b.state.Acked < l.behind && !b.s.peer.local {
		l.blockedAt = b.W.Now
	}
	return b.W.Now - l.blockedAt
}

func (l *line) ring(s *Sender) {
	if l != nil && !l.ringed && l.ports.Len() > 0 {
		l.ringed = true
		s.ring.Push(l)
	}
}

func (l *line) take(b *Batch) {
	s, p := b.s, *l.ports.Front()
	l.ringed = false
	var r Pulled
	if !p.removed {
		r = p.Source.Pull(b, p)
	}
	if r.Blocked {
		if l.triedAt = b.W.Now; l.blockedAt == 0 {
			l.blockedAt, l.behind = b.W.Now, b.state.Sent+uint64(len(b.entries))
		}
		if r.Yields {
			l.ports.Push(l.ports.Pop())
		}
		if !l.listed {
			l.listed, s.blocked = true, append(s.blocked, l)
		}
		s.alarm.Set(b.W, b.W.Now+work.Soon)
		b.Hurry()
		return
	}
	if l.ports.Pop(); r.More {
		l.ports.Push(p)
	}
	if p.lined = r.More; !r.Forced && !r.Held || l.ports.Len() == 0 {
		l.blockedAt = 0
	}
	l.ring(s)
}

// unblock lets the lines that have been blocked for a while think again.
func (s *Sender) unblock(b *Batch) {
	still := s.blocked[:0]
	for _, l := range s.blocked {
		if l.listed = l.blockedAt != 0 && b.W.Now < l.triedAt+work.Soon; l.listed {
			still = append(still, l)
			s.alarm.Set(b.W, l.triedAt+work.Soon)
		} else {
			l.ring(s)
		}
	}
	clear(s.blocked[len(still):])
	s.blocked = still
}
