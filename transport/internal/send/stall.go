package send

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/work"
)

// A cause is what holds a producer or a channel up.
type cause uint8

const (
	notBlocked cause = iota
	noCredit
	watermark // or the link is down
	noMemory
	alignment
)

// waitsFor returns the cause for something that has to wait, for its link or else for its consumer.
func waitsFor(link bool) cause {
	if link {
		return watermark
	}
	return noCredit
}

// reviewStall looks again at why the producer waits for a backlog, if it does.
func (o *Output) reviewStall(w *work.List) {
	if o.stalledOn != nil {
		o.stall.set(o.causeOf(o.stalledOn), w.Now)
	}
}

func (o *Output) causeOf(q *backlog) cause {
	switch {
	case q.channel != nil:
		return q.channel.cause(q.channel.trunk.port.gated())
	case q.trunk != nil:
		return q.trunk.cause(q.trunk.port.gated())
	case !slices.ContainsFunc(o.channels, func(ch *channel) bool { return ch.state == open && ch.flags&aligning == 0 }) && o.live > o.opening:
		return alignment
	}
	return waitsFor(slices.ContainsFunc(o.trunks, func(t *trunk) bool { return t.open > 0 && t.port.gated() }))
}

func (ch *channel) cause(gated bool) cause {
	if ch.queued() == 0 {
		return notBlocked
	}
	if ch.flags&aligning != 0 {
		return alignment
	}
	return waitsFor(ch.maySend() && gated || ch.state == opening && ch.trunk.port.trouble() != nil)
}

func (t *trunk) cause(gated bool) cause {
	if t.queue.Len() == 0 {
		return notBlocked
	}
	return waitsFor(t.open > 0 && gated || t.open == 0 && t.port.trouble() != nil)
}

// Blocked is time spent held up, by cause.
type Blocked struct {
	Credit, Watermark, Pool, Alignment time.Duration
}

// Plus returns the sum.
func (b Blocked) Plus(c Blocked) Blocked {
	return Blocked{b.Credit + c.Credit, b.Watermark + c.Watermark, b.Pool + c.Pool, b.Alignment + c.Alignment}
}

// A stall adds up the time that something is held up.
type stall struct {
	cause cause
	since time.Duration
	total Blocked
}

func (s *stall) set(cause cause, now time.Duration) {
	if cause != s.cause {
		s.total, s.cause, s.since = s.read(now), cause, max(now, s.since)
	}
}

// read includes the stall that is going on.
func (s *stall) read(now time.Duration) Blocked {
	total, d := s.total, max(now-s.since, 0)
	switch s.cause {
	case noCredit:
		total.Credit += d
	case watermark:
		total.Watermark += d
	case noMemory:
		total.Pool += d
	case alignment:
		total.Alignment += d
	}
	return total
}
