package link

import "time"

// reviewCost spaces the reviews of a wide input, for each of its channels.
const reviewCost = 750 * time.Microsecond

// review takes floating credit away from channels that no longer use it, and
// recalls what idle ones hold beyond their due.
func (in *Input) review() {
	n := in.node
	limit := in.share.Limit()
	if n.now < in.reviewAt || !in.stirred && limit == in.reviewedLimit {
		return
	}
	in.reviewAt = n.now + max(chorePeriod, 2*n.cfg.Latency) + 2*in.longestRTT() - soon + time.Duration(in.open)*reviewCost
	in.stirred, in.reviewedLimit = false, limit
	for _, ch := range in.channels {
		bytes, records := ch.released.Bytes-ch.reviewed.Bytes, ch.released.Records-ch.reviewed.Records
		queued := ch.ledger.Spent() != ch.released
		asked := ch.asked
		ch.reviewed, ch.asked = ch.released, false
		if m := ch.marks(); bytes == 0 && m.Confirmed != ch.told.Confirmed && !ch.detached {
			ch.sendMarks(&m)
		}
		if asked || queued || bytes > 0 {
			exclusive, _ := in.windows(ch.peer.rtt)
			ch.setHungry(ch.hungry && (asked || queued || bytes > exclusive.Bytes/2 || records > exclusive.Records/2))
			in.stirred = true
			continue
		}
		ch.setHungry(false)
		ch.resize()
		if have := ch.ledger.Available(); have.Bytes > ch.window.Bytes || have.Records > 2*ch.window.Records {
			ch.recall()
		}
	}
}

func (in *Input) longestRTT() (rtt time.Duration) {
	for _, ch := range in.channels {
		rtt = max(rtt, ch.peer.rtt)
	}
	return rtt
}

// noteStuck is called when a channel waits for memory. That is ordinary while
// the consumer has something to read. When it has not, the memory is tied up in
// credit that others are not using, or in frames that may not be read yet.
func (in *Input) noteStuck() {
	n := in.node
	if !in.starving || in.backed == 0 && in.rescue() {
		return
	}
	at := n.now + 2*soon + 2*(*in.waiting.Front()).peer.rtt
	if in.stuckAt == 0 {
		n.starved = append(n.starved, in)
	} else if in.stuckAt <= at {
		return
	}
	in.stuckAt, in.stuckFrames = at, in.frames
	n.wakeAt(at)
}

// unstick acts on an input that has stayed stuck, and reports whether to look
// at it again.
func (in *Input) unstick() bool {
	n := in.node
	if n.now < in.stuckAt {
		n.wakeAt(in.stuckAt)
		return true
	}
	if in.serve(); in.err != nil || in.waiting.Len() == 0 || !in.starving {
		in.stuckAt = 0
		return false
	}
	wait := 2*soon + 2*in.longestRTT()
	if in.frames == in.stuckFrames {
		// The first in line keeps its credit, since a recall would cost it its place.
		first, recalled := *in.waiting.Front(), false
		for _, ch := range in.channels {
			recalled = ch != first && ch.recall() || recalled
		}
		if !recalled && !in.rescue() {
			wait = max(wait, chorePeriod)
		}
	}
	in.stuckAt, in.stuckFrames = n.now+wait, in.frames
	n.wakeAt(in.stuckAt)
	return true
}

// rescue grants one waiting channel one frame outside the pool, so that paused
// channels, which keep their frames, can never starve the one that the consumer
// is waiting for. One rescue is under way at a time, and the consumer may hold one
// rescued frame while it waits for the next.
func (in *Input) rescue() bool {
	if last := in.rescued; in.heldOutside > 1 ||
		last != nil && !last.stopped() && !last.demands() && last.ledger.Available().Bytes > last.backed {
		return false
	}
	// A record that is half assembled goes first: the others may be waiting for
	// the budget that it holds.
	assembling := in.assembling()
	for i := range in.waiting.Len() {
		if ch := *in.waiting.At(i); ch.demands() && (ch.assembly != nil || !assembling || !in.anyOverBudget()) {
			in.rescued = ch
			limit := ch.ledger.Limit()
			limit.Bytes = ch.need
			ch.ledger.Grant(ch.ledger.Epoch(), limit)
			ch.report()
			return true
		}
	}
	return false
}
