package link

import "time"

const (
	// At the default latency a backlog may hold backlogBytes, and always admits
	// at least minBacklog records, or more on a wide output, where one channel's
	// rate says little.
	defaultLatency = 50 * time.Millisecond
	backlogBytes   = 256 << 10
	minBacklog     = 16
)

// room returns how many records the lane may take, or the backlog that is full.
func (o *Output) room(l *lane) (room int, full *backlog) {
	room = 1 << 30
	try := func(q *backlog) {
		records, bytes := o.budget(q)
		if q.records > records*3/4 || q.bytes >= bytes {
			full = q
		}
		room = min(room, records-q.records)
	}
	switch {
	case l.ch != nil:
		try(&l.ch.queue)
	case l == &o.anyLane:
		try(&o.shared)
	default:
		for _, ch := range o.channels {
			try(&ch.queue)
		}
	}
	return room, full
}

func (o *Output) backlogTime() time.Duration { return o.node.cfg.Latency * 2 / 5 }

// budget returns the most that a backlog should hold.
func (o *Output) budget(q *backlog) (records, bytes int) {
	n := o.node
	least := minBacklog
	if q != &o.shared {
		least = min(max(least, len(o.channels)), 4*minBacklog)
	}
	records = max(int(min(q.rate.In(o.backlogTime()), 1<<30)), n.scaled(least))
	return records, min(max(n.scaled(backlogBytes), n.bufferSize), o.share.Limit()*n.bufferSize/2)
}

// scaled adjusts a size that suits the default latency to the node's.
func (n *Node) scaled(size int) int {
	return int(max(1, min(float64(size)*float64(n.cfg.Latency)/float64(defaultLatency), 1<<30)))
}

// block makes the producer wait until q has room.
func (o *Output) block(q *backlog) error {
	q.awaited, o.stalledOn = true, q
	cause := o.causeOf(q)
	o.saturated = o.saturated || cause == Watermark
	o.stall.set(cause, o.node.now)
	o.node.hurry(false)
	return ErrWouldBlock
}

func (o *Output) causeOf(q *backlog) Cause {
	if q != &o.shared {
		return q.owner.stall.causeOr(NoCredit)
	}
	for _, ch := range o.channels {
		if ch.gatedOn != nil {
			return Watermark
		}
	}
	return NoCredit
}

// drained wakes the producer if it waits for q and q is half empty.
func (o *Output) drained(q *backlog) {
	if !q.awaited {
		return
	}
	if records, bytes := o.budget(q); q.records <= records/2 && q.bytes <= bytes/2 && q.events <= maxQueuedEvents/2 {
		q.awaited = false
		o.wake()
	}
}

func (o *Output) blockOnMemory() error {
	o.awaitsMemory, o.saturated = true, true
	o.stall.set(NoMemory, o.node.now)
	o.node.hurry(true)
	return ErrWouldBlock
}

func (o *Output) freed(b *block) {
	if b.buf == nil {
		o.larges--
		o.awaitsLarge = false
	}
	if o.awaitsMemory {
		o.awaitsMemory = false
		o.wake()
	}
}
