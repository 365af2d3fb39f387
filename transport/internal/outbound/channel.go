package outbound

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

type state uint8

const (
	closed  state = iota
	opening       // no record has been sent
	open
)

type flags uint16

const (
	// What its consumer has said.
	held     flags = 1 << iota
	barred         // it has sent a barrier that is not yet passed
	leaving        // it wants no more unbound records
	unwanted       // it has had enough

	// How far its end has come.
	removed // it is no longer one of the output's
	stopped // the producer has ended it
	ending  // an end is on its way to it, or has been sent
	sealed  // the end has left the trunk's queue
	endSent

	due      // it is in trunk.due
	waiting  // it is in its account's queue
	crowding // it is in Output.crowded
	watching // it has asked for a mark, and has yet to get one
	behind   // its queue may grow, and go to disk
)

// A channel is the producer's end of the lane to one consumer. A wide exchange has a million,
// so whatever only a few need at a time is in their sides.
type channel struct {
	account        *dispatch.Account
	side           *side
	records, bytes uint64 // sent
	flags          flags
	state          state
	slot           uint16
	index          int32 // among the output's channels, or -1

	eventsSent, eventsTaken, barrierAt uint32 // costs, which wrap around
	confirmed                          uint64
	trunk                              *trunk
}

// A side is a channel's own queue.
type side struct {
	queue  backlog
	stall  stall
	frames uint64
	tail   *memory.Page // that records are being set aside in
	tailAt int
	keeper *keeper // nil unless the output reroutes

	parking *parking // nil unless it has used the log
}

func (ch *channel) is(f flags) bool { return ch.flags&f != 0 }

func (ch *channel) to() fault.Endpoint {
	return fault.Endpoint{Node: ch.trunk.node, Subtask: int(ch.trunk.consumers[ch.slot])}
}

func (ch *channel) maySend() bool { return ch.state == open && !ch.is(held|barred) }

func (ch *channel) queued() int {
	if ch.side == nil {
		return 0
	}
	return ch.side.queue.Len()
}

func (ch *channel) sideline() *side {
	if o := ch.trunk.out; ch.side == nil {
		if ch.side, o.spare = o.spare, nil; ch.side == nil {
			ch.side = new(side)
		}
		ch.side.queue.channel, ch.side.queue.total = ch, &o.queued
		ch.trunk.sides++
	}
	return ch.side
}

// tidy lets go of what an empty side holds, and of the side itself if it has no lasting use.
func (ch *channel) tidy() {
	t, s := ch.trunk, ch.side
	if s == nil || s.queue.Len() > 0 {
		return
	}
	s.tail.Keep(s.tailAt)
	if s.tail = nil; s.keeper != nil || s.parking != nil || len(t.channels) <= maxOwn || t.out.policy != nil || s.queue.awaited {
		return
	}
	if t.tallies == nil {
		t.tallies = make([]tally, len(t.channels))
	}
	sum := &t.tallies[ch.slot]
	sum.frames, sum.blocked = sum.frames+s.frames, sum.blocked.plus(s.stall.total)
	*s = side{queue: backlog{Queue: s.queue.Queue}}
	ch.side, t.out.spare = nil, s
	t.sides--
}

// enqueue takes a segment over.
func (ch *channel) enqueue(s segment) {
	if s.target = nil; s.kind == anEnd {
		if ch.is(sealed) && ch.queued() > 0 || ch.is(endSent) {
			return
		}
		ch.flags |= sealed
	}
	if ch.state == closed {
		ch.trunk.out.discard(&s, 1)
	} else {
		ch.fold()
		ch.sideline().queue.push(s)
	}
}

// enqueueCopy sets a record aside. They are packed, so that the memory of a stopped
// consumer's records is in proportion to their size.
func (ch *channel) enqueueCopy(record []byte) {
	ch.fold()
	o, s := ch.trunk.out, ch.sideline()
	if s.tail == nil || len(s.tail.Bytes())-s.tailAt < len(record) {
		s.tail.Keep(s.tailAt)
		s.tail, s.tailAt = o.arena.Must(max(len(record), min(s.queue.bytes, o.env.BufferSize/4))), 0
	}
	data := s.tail.Bytes()[s.tailAt : s.tailAt+len(record)]
	s.tailAt += copy(data, record)
	s.queue.push(segment{data: data, page: s.tail.Retain(), records: 1})
}

// attend has the channel pumped when its link's turn is next free.
func (ch *channel) attend(w *work.List) {
	if t := ch.trunk; !ch.is(due) {
		ch.flags |= due
		t.due.Push(ch)
		t.post(w)
	}
}

// Serve implements [dispatch.Source].
func (t *trunk) Serve(b *dispatch.Batch, p *dispatch.Port, slot uint16) {
	o := t.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if ch := &t.channels[slot]; t.port == p {
		ch.flags &^= waiting
		ch.pump(b, true)
		o.advance(b.W)
	}
}

// pump sends what the channel can. If it is its turn at the account, that is one frame of
// records. Otherwise it is as many as there is room for, provided that nobody else waits.
func (ch *channel) pump(b *dispatch.Batch, turn bool) {
	t, o := ch.trunk, ch.trunk.out
	if ch.state == closed {
		return
	}
	free := turn || ch.account != nil && !ch.account.Awaited() && !ch.is(waiting)
	if o.policy != nil {
		ch.takeUnbound(b, free, turn)
	}
	if ch.side == nil {
		return
	}
	q := &ch.side.queue
	before, bytes, unpaced := q.records, q.bytes, ch.headStart(b) > 0
	for q.Len() > 0 {
		if s := q.Front(); !s.hasRecords() {
			if s.kind == onDisk && ch.side.parking.reached() {
				continue
			}
			if !ch.mayShare(s) {
				break
			}
			marker := q.pop()
			t.sendMarker(b, ch.alone(b), &marker)
			continue
		}
		size, records := ch.fit(b, q, free)
		if size == 0 {
			break
		}
		ch.send(b, q.cut(size, records))
		free = !turn
	}
	if unpaced { // only the wait that follows says anything of the consumer's speed
		q.sentAt, q.busy = b.W.Now, true
	} else if q.records < before {
		q.observe(before-q.records, b.W.Now)
	}
	if o.disk != nil {
		ch.review(b, bytes-q.bytes)
	}
	if q.Len() > 0 || !ch.is(waiting) {
		ch.side.stall.set(ch.cause(b.Room <= 0), b.W.Now)
	}
	if t.watch {
		t.post(b.W)
	}
	o.drained(b.W, q)
	ch.tidy()
}

func (ch *channel) alone(b *dispatch.Batch) []uint16 {
	s := scratchOf(b)
	s.slots = append(s.slots[:0], ch.slot)
	return s.slots
}

func (ch *channel) cause(gated bool) cause {
	switch {
	case ch.queued() == 0:
		return notBlocked
	case ch.maySend() && gated || ch.state == opening && ch.trunk.port.Trouble() != nil:
		return watermark
	}
	return noCredit
}

// mayShare reports whether an event or an end can be sent now.
func (ch *channel) mayShare(s *segment) bool {
	t := ch.trunk
	if s.kind == anEnd {
		// An end waits to be accepted, or the input of a later run could take it for its
		// own. Only an output that has succeeded leaves one behind, for a latecomer.
		return ch.state == open || t.announced && t.out.done
	}
	if ch.state != open || s.kind == onDisk {
		return false
	}
	inFlight := ch.eventsSent - ch.eventsTaken
	if inFlight == 0 || inFlight+wire.EventCost(len(s.event.Data)) <= wire.EventWindow {
		return true
	}
	if !ch.is(watching) {
		ch.flags, t.watch = ch.flags|watching, true
	}
	return false
}

// awaitsMark reports whether the producer is waiting for the consumer's word.
func (ch *channel) awaitsMark() bool {
	ch.fold()
	return ch.state == open && !ch.is(endSent) && (ch.confirmed < ch.records || ch.is(watching))
}

// slice returns the most records in one frame.
func (ch *channel) slice() uint64 {
	if ch.trunk.out.policy == nil { // there is no choice to be made between frames
		return ch.account.Window.Records/3 + 1
	}
	return ch.account.Window.Records/dispatch.Slices + 1
}

// headStart returns how many more records the channel may send before it needs credit for them.
func (ch *channel) headStart(b *dispatch.Batch) uint64 {
	if ch.state != open || ch.trunk.out.policy != nil {
		return 0
	}
	return b.HeadStart(ch.account)
}

// fit returns the next frame of q if the channel may send it now. Otherwise it returns a size
// of zero, and sees to it that the channel is pumped again.
func (ch *channel) fit(b *dispatch.Batch, q *backlog, free bool) (size, records int) {
	t, a, s := ch.trunk, ch.account, q.Front()
	if !ch.maySend() || ch.is(waiting) {
		return 0, 0
	}
	ch.flags |= waiting
	slice := max(ch.slice(), ch.headStart(b))
	have := a.Available()
	size, records = q.frame(t.out.env.BufferSize, max(min(have.Records, slice), 1))
	need := wire.DataCost(size)
	if need > have.Bytes && s.kind == aRun && have.Bytes >= max(need/4, wire.DataCost(0)) {
		// Credit may have been asked for before the frame grew.
		if part, n := framing.Cut(s.data, int(have.Bytes), records); n > 0 {
			size, records = part, n
		}
	}
	switch {
	case !free || b.Room <= 0:
		b.Wait(a, t.port, ch.slot)
	case s.kind == aPiece && int(s.total) > size && !a.MayFragment(t.port, ch.slot):
		a.WaitToFragment(t.port, ch.slot)
	case wire.DataCost(size) > have.Bytes || uint64(records) > have.Records:
		b.Starve(a, t.port, ch.slot, need, uint64(q.bytes))
	default:
		ch.flags &^= waiting
		return size, records
	}
	return 0, 0
}

func (ch *channel) send(b *dispatch.Batch, s segment) {
	a := ch.account
	b.Spend(a, credit.Amount{Bytes: wire.DataCost(len(s.data)), Records: uint64(s.records)})
	if a.Show(); s.kind == aPiece && int(s.total) > len(s.data) {
		b.Fragmenting(a, ch.trunk.port, ch.slot, s.midRecord(len(s.data)))
	}
	ch.records += uint64(s.records)
	ch.bytes += uint64(len(s.data))
	ch.side.frames++
	ch.trunk.sendRecords(b, ch.alone(b), &s, a.Window)
}
