package send

import (
	"iter"
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Disk takes the queues that an output's memory cannot hold, and gives them back as they can be sent.
// Its methods, and those of its lanes, are called under the output's lock, and must not wait.
type Disk interface {
	// Start comes first.
	Start(Host)
	// Tend follows any change in the output.
	Tend(*work.List, Pressure)
	Stats() DiskStats
}

// A Spiller is the [Disk] of an output that has a producer.
type Spiller interface {
	Disk
	// Lane returns a channel's part of the disk.
	Lane(Channel) Lane
}

// A Lane is one channel's part of a [Disk]. While it has anything, a segment of kind [queue.OnDisk] stands
// for that in the channel's queue.
type Lane interface {
	// Reach says that this segment is the first, and whether the channel could send more. It reports
	// whether the segment has gone.
	Reach(w *work.List, ready bool) (gone bool)
	// Pumped follows each time that the channel has been looked at, and says whether it sent anything.
	Pumped(w *work.List, sent bool)
	// Close follows the closing of the channel, and is followed by Tend.
	Close()
}

// A Host is what a [Disk] has of its output. Only the lock may be used without the lock.
type Host struct {
	sync.Locker
	Arena   *memory.Arena
	Changed func(*work.List) // has Tend called
	Fail    func(*work.List, error)
	// Behind yields the lanes of the channels whose queues may go to the disk.
	Behind iter.Seq[Lane]
}

// A Channel is what a [Lane] has of its channel.
type Channel interface {
	Queue() *queue.Queue
	// Welcome reports whether the consumer takes what comes next, as far as it has credit.
	Welcome() bool
	// Attend has the channel look at its queue again.
	Attend(*work.List)
	// Stowed says that segments have left the queue for the disk.
	Stowed(*work.List)
	// Fail says that what is on the disk cannot be read.
	Fail(*work.List, error)
}

// Pressure is the state of an output, as far as its [Disk] is concerned.
type Pressure struct {
	Over     bool
	Memory   int    // bytes that may wait in the queues
	Resident int    // and that do
	Urgent   bool   // the producer waits for something to be written
	Written  uint64 // records so far
	Channels int    // that are not closed
}

// DiskStats is a snapshot of a [Disk].
type DiskStats struct {
	Away    int    // bytes that the queues count, less those that it has in memory
	Spilled uint64 // bytes written so far
	OnDisk  int64
	Fed     uint64 // records that it has added to the queues, and that no producer wrote
}

// spill is the part of an Output that has a disk.
//
// Backpressure is as ever until a consumer shows itself to be the cause: by being short of credit in
// records, which is granted by its speed, or by outlasting the producer's patience. Its channel is then
// behind, and its queue has no bound of its own. When such queues fill the output's memory they go to the
// disk, and come back as credit allows.
type spill struct {
	memory   backlog // is empty, and what the producer waits on when the queues together are full
	alarm    work.Alarm
	rtt      time.Duration
	waitedAt time.Duration // since when the producer has waited,
	written  uint64        // having written so many records
}

func (o *Output) startSpill() {
	o.spill, o.arena.Spills = new(spill), true
	o.spill.alarm.Task = o.locked(o.advance)
	o.cfg.Disk.Start(Host{
		Locker: &o.mu, Arena: o.arena, Changed: o.advance, Behind: o.behind,
		Fail: func(w *work.List, err error) { o.fail(w, err, "") },
	})
}

func (o *Output) behind(yield func(Lane) bool) {
	for _, t := range o.trunks {
		for ch := range t.sided {
			s := ch.side
			if s.queue.slack() == 0 || s.queue.Len() == 0 {
				continue
			}
			if s.lane == nil {
				s.lane = o.cfg.Disk.(Spiller).Lane(ch)
			}
			if !yield(s.lane) {
				return
			}
		}
	}
}

// Queue implements [Channel].
func (ch *channel) Queue() *queue.Queue { return &ch.sideline().queue.Queue }

// Welcome implements [Channel].
func (ch *channel) Welcome() bool { return ch.maySend() && ch.flags&watching == 0 }

// Stowed implements [Channel].
func (ch *channel) Stowed(w *work.List) {
	ch.side.tail.Drop()
	ch.trunk.out.relieve(w, &ch.side.queue)
}

// Fail implements [Channel].
func (ch *channel) Fail(w *work.List, err error) { ch.trunk.out.route.giveUp(w, ch, err, "") }

// queueMemory returns how many bytes may wait in the queues. As much again is for the lanes.
func (o *Output) queueMemory() int { return min(o.memory()/2, maxResident) }

func (o *Output) resident() int { return int(o.queued.Bytes) - o.cfg.Disk.Stats().Away }

// spills reports whether records may go to the disk. Unbound ones wait for any consumer, so one that is
// slow holds nobody up as it is.
func (o *Output) spills() bool {
	if o.spill == nil {
		return false
	}
	_, replays := o.route.(*replay)
	return o.route.binds() && !replays
}

// crammed reports whether the producer must wait for memory to be sent or written.
func (o *Output) crammed() bool { return o.spills() && o.resident() >= o.queueMemory() }

// slack returns by how many bytes a queue may exceed its budget. One that is catching up may not grow, so
// the producer goes on at half of that consumer's speed.
func (q *backlog) slack() int {
	if q.channel != nil && q.channel.flags&behind != 0 {
		return q.Bytes + boundless
	}
	return q.excess
}

// review follows each pump of a channel, which sent so many bytes.
func (ch *channel) review(b *batch, sent int) {
	o, q := ch.trunk.out, &ch.side.queue
	o.spill.rtt = b.sender.link.RTT()
	if l := ch.side.lane; l != nil {
		l.Pumped(b.w, sent > 0)
	}
	switch down := ch.trunk.down(); {
	case !o.spills():
	case !down && ch.state == open && q.Len() > 0 && ch.account.dry && ch.account.slow:
		ch.flags |= behind
	case (down || sent > 0) && ch.flags&behind != 0:
		ch.flags, q.excess = ch.flags&^behind, q.Bytes
	default:
		q.excess = max(min(q.excess-sent/2, q.Bytes), 0)
	}
}

// down reports whether consumers that were there are out of reach, and so are not the cause.
func (t *trunk) down() bool { return t.open > 0 && t.port.trouble() != nil }

// excuse puts behind every channel that waits for its consumer, and not for its link.
func (o *Output) excuse(w *work.List) {
	for _, t := range o.trunks {
		if t.down() {
			continue
		}
		gated := t.open > 0 && t.port.gated()
		if !gated && (t.open == 0 || t.queue.Len() > 0) {
			t.apart = true
			t.post(w)
		}
		for i := range t.channels {
			ch := &t.channels[i]
			if ch.state == closed || gated && ch.maySend() || !t.apart && ch.queued() == 0 {
				continue
			}
			ch.flags |= behind
			if ch.side != nil {
				o.relieve(w, &ch.side.queue)
			}
		}
	}
}

// tend does what the disk should after any change.
func (o *Output) tend(w *work.List) {
	if o.spill == nil {
		return
	}
	if o.spills() && !o.Over() {
		if o.stalledOn == &o.spill.memory && !o.crammed() {
			o.wake(w)
		}
		o.watchProducer(w)
	}
	q := o.stalledOn
	o.cfg.Disk.Tend(w, Pressure{
		Over: o.Over(), Memory: o.queueMemory(), Resident: o.resident(), Written: o.written, Channels: o.live,
		Urgent: q == &o.spill.memory || o.stall.cause == noMemory || q != nil && q.Events > resumeEvents,
	})
}

// watchProducer ends the producer's patience with its consumers.
func (o *Output) watchProducer(w *work.List) {
	s := o.spill
	if o.stall.cause == notBlocked || o.written != s.written {
		s.waitedAt, s.written = 0, o.written
	}
	switch {
	case o.stall.cause == notBlocked:
		return
	case s.waitedAt == 0:
		s.waitedAt = w.Now
	case w.Overdue(s.waitedAt, Patience+s.rtt):
		s.waitedAt = w.Now
		o.excuse(w)
	}
	s.alarm.Set(w, s.waitedAt+Patience+s.rtt)
}
