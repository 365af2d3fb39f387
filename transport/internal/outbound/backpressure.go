package outbound

import (
	"cmp"
	"time"

	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/flow"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// A backlog may hold backlogBytes, and always admits at least minBacklog records, or
	// more on a wide output, where one channel's rate says little.
	backlogBytes = 256 << 10
	minBacklog   = 16
	// trunkBytes is what the outputs of one exchange have waiting for their turn on a link.
	trunkBytes = 512 << 10
	// maxQueuedEvents bounds the unsent events in one backlog.
	maxQueuedEvents = 64
)

// room returns how many records the lane may take, or the backlog that is full. ch is the
// channel that is being written to, if that needs looking at.
func (o *Output) room(l *lane, ch *channel) (room int, full *backlog) {
	room = 1 << 30
	try := func(q *backlog) int {
		records, bytes := o.budget(q)
		if q.records > records*3/4 || q.bytes >= bytes {
			full = q
		}
		return records - q.records
	}
	switch {
	case o.crammed():
		full = &o.shared
	case l == &o.anyLane:
		room = try(&o.shared)
	case l == &o.allLane:
		for _, t := range o.trunks {
			room = min(room, try(&t.queue))
			for ch := range t.sided {
				room = min(room, try(&ch.side.queue))
			}
		}
	case l.ch == nil:
		if room = try(&l.trunk.queue); ch != nil && ch.side != nil {
			try(&ch.side.queue)
		}
	default:
		if room = try(&ch.sideline().queue); l.trunk.queue.Len() > 0 {
			room = min(room, try(&l.trunk.queue))
		}
	}
	return room, full
}

func (o *Output) fullOfEvents(target *channel) (full *backlog) {
	try := func(q *backlog) {
		if q.events >= maxQueuedEvents {
			full = q
		}
	}
	switch {
	case o.policy != nil:
		try(&o.shared)
	case target == nil:
		for _, t := range o.trunks {
			try(&t.queue)
			for ch := range t.sided {
				try(&ch.side.queue)
			}
		}
	default:
		if try(&target.trunk.queue); target.side != nil {
			try(&target.side.queue)
		}
	}
	return full
}

// budget returns the most that a backlog should hold: two fifths of the latency at the rate
// that it has been draining. One of many outputs has a low rate of its own however fast its
// consumers are, so it may also go by its part of their credit.
func (o *Output) budget(q *backlog) (records, bytes int) {
	latency, memory := o.cfg.Latency, o.arena.Limit()*o.env.BufferSize/2
	least, bytes := minBacklog, max(flow.Scaled(backlogBytes, latency), o.env.BufferSize)
	var part, sharers uint64
	switch t := q.trunk; {
	case t != nil && t.open == 0:
		// None of it can be sent yet, so it waits here for all of the trunk's channels.
		least, bytes = minBacklog*max(len(t.channels), min(len(o.channels), 4)), bytes*len(t.channels)
	case t != nil:
		part, sharers = partOf(t.sample)
		// Waking a producer costs as much as many records, so it may fill a whole frame if that
		// drains well within the longest latency.
		least = min(max(4*minBacklog, int(q.rate.In(flow.MaxLatency/2))), 16*minBacklog)
		part, bytes = part*uint64(len(t.channels)), min(max(trunkBytes/int(sharers), o.bundleSize()/2), bytes)
	case q.channel != nil:
		part, _ = partOf(q.channel.account)
		// One consumer that has stopped may fill only a part of the output's memory.
		if least = min(max(least, len(o.channels)), 4*minBacklog); len(o.channels) > 1 {
			memory /= 2
		}
	}
	if slack := q.slack(); slack > 0 {
		return 2*q.records + 1<<28, slack + min(bytes, memory)
	}
	if bytes = min(bytes, memory); o.cfg.RunAhead > 0 {
		return 1 << 30, max(o.cfg.RunAhead, bytes)
	}
	drains := q.rate.In(cmp.Or(latency, flow.MinLatency) * 2 / 5)
	return max(int(min(max(drains, part*2/5), 1<<30)), flow.Scaled(least, latency)), bytes
}

// partOf returns the records of an account's window that fall to each of its channels.
func partOf(a *dispatch.Account) (records, channels uint64) {
	if a == nil {
		return 0, 1
	}
	_, slice := a.Offer()
	channels = uint64(max(a.Channels.Load(), 1))
	return uint64(max(slice-1, 0)) * dispatch.Slices / channels, channels
}

// block makes the producer wait until q has room.
func (o *Output) block(w *work.List, q *backlog) error {
	q.awaited, o.stalledOn = true, q
	o.stall.set(o.causeOf(q), w.Now)
	o.hurry(w, false)
	o.tend(w)
	return fault.ErrWouldBlock
}

func (o *Output) causeOf(q *backlog) cause {
	switch {
	case q.channel != nil:
		return q.channel.cause(q.channel.trunk.port.Gated())
	case q.trunk != nil:
		return q.trunk.cause(q.trunk.port.Gated())
	}
	for _, t := range o.trunks {
		if t.open > 0 && t.port.Gated() {
			return watermark
		}
	}
	return noCredit
}

// drained wakes the producer if it waits for q and q is half empty.
func (o *Output) drained(w *work.List, q *backlog) {
	if !q.awaited {
		return
	}
	if records, bytes := o.budget(q); (q.records <= records/2 && q.bytes <= bytes/2 || q.bytes <= q.slack()) && q.events <= maxQueuedEvents/2 {
		q.awaited = false
		o.wake(w)
	}
}

// A cause is what holds a producer or a channel up.
type cause uint8

const (
	notBlocked cause = iota
	noCredit
	watermark // or the link is down
	noMemory
)

// Blocked is time spent held up, by cause.
type Blocked struct {
	Credit, Watermark, Pool time.Duration
}

func (b Blocked) plus(c Blocked) Blocked {
	return Blocked{b.Credit + c.Credit, b.Watermark + c.Watermark, b.Pool + c.Pool}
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
	}
	return total
}
