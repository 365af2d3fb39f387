package send

import (
	"iter"
	"math"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A backlog is what waits for one channel, for one trunk, or for whichever channel will take it.
type backlog struct {
	queue.Queue
	channel *channel
	trunk   *trunk
	owed    credit.Amount // has left it on loan, and still counts
	excess  int           // bytes that it may hold beyond its budget, having been behind
	awaited bool          // the producer waits for room in it
}

// backlogsOf yields those that something for one channel goes through, or with nil for all channels.
func (o *Output) backlogsOf(ch *channel) iter.Seq[*backlog] {
	return func(yield func(*backlog) bool) {
		if ch != nil {
			_ = yield(&ch.trunk.queue) && ch.side != nil && yield(&ch.side.queue)
			return
		}
		for _, t := range o.trunks {
			if !yield(&t.queue) {
				return
			}
			for ch := range t.sided {
				if !yield(&ch.side.queue) {
					return
				}
			}
		}
	}
}

// room returns how many records the lane may take, or the backlog that is full. ch is the channel that
// is being written to, if that needs looking at.
func (o *Output) room(l *lane, ch *channel) (room int, full *backlog) {
	room = math.MaxInt32
	try := func(q *backlog) int {
		most := o.budget(q)
		if q.full(most) {
			full = q
		}
		return int(most.Records) - int(q.load().Records)
	}
	switch {
	case o.crammed():
		full = &o.spill.memory
	case l == &o.anyLane:
		room = try(l.into)
	case l == &o.allLane:
		for q := range o.backlogsOf(nil) {
			room = min(room, try(q))
		}
	case l.bundles():
		room = try(&l.trunk.queue)
		if ch != nil && ch.side != nil {
			try(&ch.side.queue)
		}
	default:
		room = try(&ch.sideline().queue)
		if l.trunk.queue.Len() > 0 {
			room = min(room, try(&l.trunk.queue))
		}
	}
	return room, full
}

// budget returns the most that a backlog should hold.
func (o *Output) budget(q *backlog) (most credit.Amount) {
	b := credit.Backlog{Latency: o.cfg.Latency, BufferSize: o.env.BufferSize, Memory: o.memory() / 2, RunAhead: o.cfg.RunAhead, Channels: len(o.channels)}
	slack := q.slack()
	switch t := q.trunk; {
	case q.channel != nil:
		if slack > 0 {
			b.RunAhead = 0
		}
		most = b.Channel(q.Drain, q.channel.account.share())
	case t == nil:
		most = b.Unbound(q.Drain)
	default:
		b.RunAhead += b.RunAhead / (framing.HeadSize - 1) // a head is a byte more than RunAhead counts
		if t.open == 0 {
			return b.Unopened(q.Drain, len(t.channels))
		}
		most = b.Trunk(q.Drain, t.sample.share(), len(t.channels), o.bundleSize())
	}
	if slack > 0 {
		return credit.Amount{Bytes: most.Bytes + uint64(slack), Records: 2*uint64(q.Records) + boundless/4}
	}
	return most
}

func (q *backlog) load() credit.Amount { return q.Amount().Plus(q.owed) }

// full reports whether a backlog has too little room left to be worth a chunk.
func (q *backlog) full(most credit.Amount) bool {
	load := q.load()
	return load.Records > most.Records*3/4 || load.Bytes >= most.Bytes
}

// roomy reports whether a backlog has room enough to be worth waking its producer for.
func (q *backlog) roomy(most credit.Amount) bool {
	load := q.load()
	halfEmpty := load.Records <= most.Records/2 && load.Bytes <= most.Bytes/2
	return (halfEmpty || load.Bytes <= uint64(q.slack())) && q.Events <= resumeEvents
}

// block makes the producer wait until q has room.
func (o *Output) block(w *work.List, q *backlog) error {
	q.awaited, o.stalledOn = true, q
	o.stall.set(o.causeOf(q), w.Now)
	o.hurry(w, false)
	o.tend(w)
	return fault.ErrWouldBlock
}

// relieve wakes the producer if it waits for q, and q has room.
func (o *Output) relieve(w *work.List, q *backlog) {
	if q.awaited && q.roomy(o.budget(q)) {
		q.awaited = false
		o.wake(w)
	}
}
