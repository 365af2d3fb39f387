package link

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/core/framing"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// Slices is the number of frames that a consumer's window is cut into. The
// consumer returns credit for one while it still has the others to work on.
const Slices = 8

// pump sends as much of the queue as credit and the watermark allow.
func (ch *outChan) pump() {
	if ch.state == closed {
		return
	}
	q, now := &ch.queue, ch.out.node.now
	cause, sent := NotBlocked, 0
	for q.Len() > 0 && cause == NotBlocked {
		before := q.records
		if s := q.Front(); s.event != nil {
			cause = ch.sendEvent(s.event)
		} else {
			cause = ch.sendData(s)
		}
		sent += before - q.records
	}
	if sent > 0 {
		q.observe(sent, now)
	}
	ch.stall.set(cause, now)
	ch.out.drained(q)
	// A consumer that grants frame by frame may sit on its marks unless it is asked
	// for something.
	if o := ch.out; (o.syncing || o.cfg.Reroute) && ch.window.Bytes == 0 && ch.confirmed < ch.ledger.Spent().Records {
		ch.ask(1)
	}
	if ch.ending && !ch.endSent && q.Len() == 0 {
		ch.endSent = true
		ch.sendInOrder(wire.End(ch.id, ch.ledger.Spent().Records), nil)
		ch.endEpoch()
		ch.peer.flushNow()
	}
}

func (ch *outChan) sendInOrder(f wire.Frame, b *block) {
	p := ch.peer
	p.enqueue(&f, b)
	ch.lastFrame = p.acked + uint64(p.log.Len())
}

func (ch *outChan) sendEvent(e *wire.Event) Cause {
	cost, inFlight := wire.EventCost(len(e.Data)), ch.eventsSent-ch.eventsReleased
	if ch.state != open || inFlight > 0 && inFlight+cost > wire.EventWindow {
		return NoCredit
	}
	ch.queue.pop()
	ch.eventsSent += cost
	ch.sendInOrder(e.Frame(ch.id), nil)
	ch.peer.flushNow()
	if e.Type == wire.EventBarrier {
		// The consumer will not read past it for a while. Its credit is better
		// used by the channels that still owe theirs.
		ch.endEpoch()
	}
	return NotBlocked
}

func (ch *outChan) sendData(s *segment) Cause {
	size, records, cause := ch.fit(s)
	if cause != NotBlocked {
		return cause
	}
	p, n := ch.peer, ch.out.node
	f := wire.Frame{Kind: wire.KindData, Channel: ch.id, Size: uint32(size), Count: uint32(records)}
	if !p.local {
		f.Codec = uint8(ch.out.cfg.Codec)
	}
	if s.rerouted {
		f.Flags = wire.FlagRerouted
	}
	var b *block
	if s.bare {
		f.Flags, f.Count = f.Flags|wire.FlagFragment, uint32(len(s.data))
		f.Payload, b = s.data[s.offset:s.offset+size], s.block.retain()
		if s.offset += size; s.offset == len(s.data) {
			ch.queue.pop().block.release()
		}
	} else {
		head := ch.queue.cut(size, records)
		f.Payload, b = head.data, head.block
	}
	if err := ch.ledger.Spend(credit.Amount{Bytes: wire.DataCost(size), Records: uint64(records)}); err != nil {
		panic("link: " + err.Error())
	}
	ch.need = 0
	ch.total.records += uint64(records)
	ch.total.bytes += uint64(size)
	ch.total.frames++
	ch.sendInOrder(f, b)
	if p.conn != nil {
		p.conn.records.Add(int64(records))
	}
	if p.queued < n.batching && ch.canHoldBack() {
		p.flushSoon()
	} else {
		p.flushNow()
	}
	return NotBlocked
}

// canHoldBack reports whether the frames that wait for a batch are too small a part
// of the window to leave the consumer idle: most of the credit is unused, or they
// are less than it returns at a time.
func (ch *outChan) canHoldBack() bool {
	left, window, p := ch.ledger.Available(), ch.window, ch.peer
	if left.Bytes > window.Bytes/2 && left.Records > window.Records/2 {
		return true
	}
	return p.conn != nil && uint64(p.queued) < window.Bytes/byteStep && uint64(p.conn.Records()) < window.Records/(2*byteStep)
}

// fit returns the size of the next frame from s and the records that begin in
// it, or what stands in the way. It asks for what is missing.
func (ch *outChan) fit(s *segment) (size, records int, cause Cause) {
	if cause := ch.blockedBy(s.offset == 0); cause != NotBlocked {
		return 0, 0, cause
	}
	have := ch.ledger.Available()
	if s.bare {
		size = min(len(s.data)-s.offset, ch.out.node.bufferSize)
		if s.offset == 0 {
			records = 1
		}
	} else {
		size, records = len(s.data), s.records
		if most := min(have.Records, ch.sliceRecords()); uint64(records) > most {
			size, records = framing.Cut(s.data, size, int(most))
		}
	}
	cost := wire.DataCost(size)
	if cost <= have.Bytes {
		return size, records, NotBlocked
	}
	// A frame is cut to the credit only if it has grown since that was asked for.
	if !s.bare && ch.need >= wire.DataCost(0) && have.Bytes >= ch.need {
		if size, records = framing.Cut(s.data, int(have.Bytes), records); records > 0 {
			return size, records, NotBlocked
		}
	}
	ch.ask(cost)
	return 0, 0, NoCredit
}

// blockedBy returns what keeps the channel from sending any data at all.
func (ch *outChan) blockedBy(newRecord bool) Cause {
	p := ch.peer
	if ch.state != open {
		if !p.local && p.conn == nil {
			return Watermark
		}
		return NoCredit
	}
	if !p.writable() {
		if ch.gatedOn == nil {
			ch.gatedOn = p
			p.gated.Push(ch)
		}
		p.flushNow()
		return Watermark
	}
	if newRecord && ch.ledger.Available().Records == 0 {
		ch.ask(wire.DataCost(0))
		return NoCredit
	}
	return NotBlocked
}

// sliceRecords returns the most records in one frame: the size that the consumer
// advertises.
func (ch *outChan) sliceRecords() uint64 {
	if ch.out.policy == nil { // there is no choice to be made between frames
		return ch.window.Records/3 + 1
	}
	return ch.window.Records/Slices + 1
}

// ask announces a backlog, once for each frame that has to wait.
func (ch *outChan) ask(need uint64) {
	if need <= ch.need {
		return
	}
	ch.need = need
	if !ch.backlogDue {
		ch.backlogDue = true
		ch.peer.backlogs = append(ch.peer.backlogs, ch)
	}
	ch.peer.flushNow()
}

func (ch *outChan) tellBacklog(p *peer) {
	if !ch.backlogDue || ch.peer != p {
		return
	}
	ch.backlogDue = false
	if ch.need != 0 && !ch.endSent {
		f := wire.Backlog{Need: ch.need, Want: max(ch.need, uint64(ch.queue.bytes+ch.out.shared.bytes))}.Frame(ch.id)
		p.enqueue(&f, nil)
	}
}

func (ch *outChan) endEpoch() {
	ch.ledger.EndEpoch()
	ch.need = 0
}

// lend reports whether a local consumer may hold a frame in b. Between them the
// consumers never hold more than half of the output's buffers.
func (ch *outChan) lend(b *block) bool {
	o := ch.out
	if b.keeper == nil && ch.lent >= o.share.Limit()/(2*max(len(o.channels), 1)) {
		return false
	}
	ch.lent++
	return true
}
