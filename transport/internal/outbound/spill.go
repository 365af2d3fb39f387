package outbound

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// Use is what an output does with its log.
type Use uint8

// The uses of a log.
const (
	Spill  Use = iota + 1 // it takes what slow consumers cannot
	Keep                  // it takes everything, and no channel is ever opened
	Replay                // it is finished, and channels come and go by Serve
)

const (
	// diskBuffers is what an output with a log is guaranteed beyond any other.
	diskBuffers = 4
	// maxResident bounds the records that wait in memory however large the pool is.
	maxResident = 32 << 20
	// keepRegion is large enough to be read well, and leaves the producer room meanwhile.
	keepRegion = 4 << 20
	// leastKeptChunk is the smallest chunk that a channel of a kept output has to itself.
	leastKeptChunk = 1 << 10
	// patience is how long, beyond a round trip, a producer waits for a consumer that was
	// fast and has gone quiet. Most such pauses are the scheduler's.
	patience = 10 * time.Millisecond
	// boundless is the slack of a channel that is behind.
	boundless = 1 << 30
)

// A disk is the part of an Output that has a log.
//
// Backpressure is as ever until a consumer shows itself to be the cause: by being short of
// credit in records, which is granted by its speed, or by outlasting the producer's patience.
// Its channel is then behind, and its queue has no bound of its own. When such queues fill the
// output's memory they go to the log (region.go), and come back as credit allows (load.go).
//
// One goroutine at a time writes and one reads. Neither holds the lock during I/O, and both end
// when they have nothing to do.
type disk struct {
	log    *store.Log
	alarm  work.Alarm
	rtt    time.Duration
	region region // is being written, or else is kept for its memory

	stored   int // bytes that the queues count, and that are not in memory
	inFlight int // bytes that are being written
	loaded   int // weight of what has been read back and not sent
	spilled  uint64
	ids      int
	wanting  []*parking
	round    int // so many of those are in order
	evictAt  time.Duration

	// Since when the producer has waited, and for the quota, without getting anywhere.
	waitedAt, stuckAt time.Duration
	written           uint64
	refusedAt         time.Duration // when the quota last had no room

	writing, reading, begun, closed bool
}

// diskMemory returns how many bytes may wait in the queues. As much again is for the lanes.
func (o *Output) diskMemory() int {
	most := maxResident
	if o.cfg.Use == Keep {
		most = 3 * keepRegion // more would only wait for the disk
	}
	return min(o.arena.Limit()*o.env.BufferSize/2, most)
}

func (o *Output) resident() int { return int(o.queued.Bytes) - o.disk.stored + o.disk.inFlight }

// spills reports whether records may go to the log. Unbound ones wait for any consumer, so one
// that is slow holds nobody up as it is.
func (o *Output) spills() bool { return o.disk != nil && o.policy == nil && o.cfg.Use != Replay }

// crammed reports whether the producer must wait for memory to be sent or written. It then
// waits on Output.shared, which has no other use without a policy.
func (o *Output) crammed() bool { return o.spills() && o.resident() >= o.diskMemory() }

// slack returns by how many bytes a queue may exceed its budget. One that is catching up may
// not grow, so the producer goes on at half of that consumer's speed.
func (q *backlog) slack() int {
	if q.channel != nil && q.channel.is(behind) {
		return q.bytes + boundless
	}
	return q.excess
}

// review follows each pump of a channel, which sent so many bytes.
func (ch *channel) review(b *dispatch.Batch, sent int) {
	o, q := ch.trunk.out, &ch.side.queue
	o.disk.rtt = b.RTT()
	if p := ch.side.parking; p != nil {
		p.weigh(b.W.Now, sent > 0)
	}
	switch down := ch.trunk.down(); {
	case !o.spills():
	case !down && ch.state == open && q.Len() > 0 && ch.account.Dry && ch.account.Slow():
		ch.flags |= behind
	case (down || sent > 0) && ch.is(behind):
		ch.flags, q.excess = ch.flags&^behind, q.bytes
	default:
		q.excess = max(min(q.excess-sent/2, q.bytes), 0)
	}
}

// down reports whether consumers that were there are out of reach, and so are not the cause.
func (t *trunk) down() bool { return t.open > 0 && t.port.Trouble() != nil }

// excuse puts behind every channel that waits for its consumer, and not for its link.
func (o *Output) excuse(w *work.List) {
	for _, t := range o.trunks {
		if t.down() {
			continue
		}
		gated := t.open > 0 && t.port.Gated()
		if !gated && (t.open == 0 || t.queue.Len() > 0) {
			t.apart = true
			t.post(w)
		}
		for i := range t.channels {
			ch := &t.channels[i]
			if ch.state == closed || gated && ch.maySend() || !t.apart && ch.queued() == 0 {
				continue
			}
			if ch.flags |= behind; ch.side != nil {
				o.drained(w, &ch.side.queue)
			}
		}
	}
}

// tend does what the disk should after any change.
func (o *Output) tend(w *work.List) {
	d := o.disk
	switch {
	case d == nil:
		return
	case o.Over():
		if !d.writing && !d.reading && !d.closed {
			d.closed = true
			w.Go(work.Func(o.closeLog))
		}
		return
	case o.cfg.Use == Replay && d.begun && o.live == 0:
		o.finishing, o.ended = true, true
		o.wrapUp(w)
		return
	case o.cfg.Use == Keep && !d.begun && o.live > 0:
		d.begun = true
		o.excuse(w)
	}
	if o.spills() {
		if o.stalledOn == &o.shared && !o.crammed() {
			o.shared.awaited = false
			o.wake(w)
		}
		o.watchProducer(w)
		o.flushToDisk(w)
	}
	if !o.Over() {
		o.load(w)
	}
}

// watchProducer ends the producer's patience, with its consumers or with the quota.
func (o *Output) watchProducer(w *work.List) {
	d := o.disk
	if o.stall.cause == notBlocked || o.written != d.written {
		d.waitedAt, d.stuckAt, d.written = 0, 0, o.written
	}
	switch {
	case o.stall.cause == notBlocked:
		return
	case d.stuckAt != 0 && w.Overdue(d.stuckAt, o.cfg.SpillTimeout):
		o.fail(w, fault.Errorf(d.log.OverQuota(), "the output has waited %v for its consumers to make room", o.cfg.SpillTimeout), "")
		return
	case d.waitedAt == 0:
		d.waitedAt = w.Now
	case w.Overdue(d.waitedAt, patience+d.rtt):
		d.waitedAt = w.Now
		o.excuse(w)
	}
	d.alarm.Set(w, d.waitedAt+patience+d.rtt)
}

func (o *Output) closeLog(*work.List) {
	if err := o.disk.log.Close(); err != nil {
		o.env.Logger.Warn("files of an output were left behind", "exchange", o.cfg.Exchange, "producer", o.cfg.Subtask, "cause", err)
	}
}
