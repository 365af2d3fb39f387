package send

import (
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A line is the trunks to one set of consumers that have frames for several of them at once. They go
// strictly in turn. One that waits for credit keeps the others waiting, which costs little, since they
// need the same accounts. It belongs to the holder of the link's turn.
type line struct {
	ports     fifo.Queue[*port]
	users     int
	ringed    bool
	listed    bool          // is in Sender.blocked
	blockedAt time.Duration // since when no frame has gone whole; zero if the last did
	behind    uint64        // frames had been sent by then
	triedAt   time.Duration
}

// queueUp has the trunk pulled when its turn comes.
func (p *port) queueUp(b *batch) {
	s := b.sender
	if p.line == nil {
		if s.lines[p.consumers] == nil {
			s.lines[p.consumers] = new(line)
		}
		p.line = s.lines[p.consumers]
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

// waited returns for how long consumers have kept the line blocked.
func (l *line) waited(b *batch) time.Duration {
	if l.blockedAt == 0 {
		return 0
	}
	return b.w.Now - l.blockedAt
}

func (l *line) ring(s *Sender) {
	if l != nil && !l.ringed && l.ports.Len() > 0 {
		l.ringed = true
		s.ring.Push(l)
	}
}

func (l *line) take(b *batch) {
	s, p := b.sender, *l.ports.Front()
	l.ringed = false
	// Until their node has received what was sent before, the wait is not the consumers' doing.
	if l.blockedAt != 0 && b.state.Acked < l.behind && !s.local {
		l.blockedAt = b.w.Now
	}
	o, more := went, false
	if !p.removed {
		o, more = p.pull(b)
	}
	if o == blocked || o == yields {
		l.block(b)
		if o == yields {
			l.ports.Push(l.ports.Pop())
		}
		return
	}
	l.ports.Pop()
	p.lined = more
	if more {
		l.ports.Push(p)
	}
	if o == went || l.ports.Len() == 0 {
		l.blockedAt = 0
	}
	l.ring(s)
}

func (l *line) block(b *batch) {
	s := b.sender
	l.triedAt = b.w.Now
	if l.blockedAt == 0 {
		l.blockedAt, l.behind = b.w.Now, b.state.Sent+uint64(len(b.entries))
	}
	if !l.listed {
		l.listed, s.blocked = true, append(s.blocked, l)
	}
	s.alarm.Set(b.w, b.w.Now+work.Soon)
	b.hurry()
}

// unblock lets the lines that have been blocked for a while think again.
func (s *Sender) unblock(w *work.List) {
	still := s.blocked[:0]
	for _, l := range s.blocked {
		l.listed = l.blockedAt != 0 && w.Now < l.triedAt+work.Soon
		if l.listed {
			still = append(still, l)
			s.alarm.Set(w, l.triedAt+work.Soon)
		} else {
			l.ring(s)
		}
	}
	clear(s.blocked[len(still):])
	s.blocked = still
}
