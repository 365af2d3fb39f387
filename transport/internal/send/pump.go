package send

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// serve is a channel's turn at its account.
func (p *port) serve(b *batch, slot uint16) {
	t, o := p.trunk, p.trunk.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if ch := &t.channels[slot]; t.port == p {
		ch.flags &^= inAccount
		ch.pump(b, true)
		o.advance(b.w)
	}
}

// pump sends what the channel can. If it is its turn at the account and others wait there too, that is
// one frame of records. Otherwise it is as many as there is room for, provided that nobody else waits.
func (ch *channel) pump(b *batch, turn bool) {
	t, o := ch.trunk, ch.trunk.out
	if ch.state == closed {
		return
	}
	free := turn || ch.account != nil && !ch.account.awaited() && ch.flags&inAccount == 0
	o.route.refill(b, ch, free, turn)
	if ch.side == nil {
		return
	}
	q := &ch.side.queue
	records, bytes, unpaced := q.Records, q.Bytes, ch.headStart() > 0
	ch.sendQueue(b, free, turn)
	if unpaced { // only the wait that follows says anything of the consumer's speed
		q.StartClock(b.w.Now)
	} else if q.Records < records {
		q.Observe(records-q.Records, b.w.Now)
	}
	if q.MayOvertake() {
		ch.hasten(b)
	}
	if ch.worthReclaiming() {
		ch.reclaim(b)
	}
	if q.Bytes < bytes {
		ch.account.show()
	}
	if o.spill != nil {
		ch.review(b, bytes-q.Bytes)
	}
	if q.Len() > 0 || ch.flags&inAccount == 0 {
		ch.side.stall.set(ch.cause(b.room <= 0), b.w.Now)
	}
	o.relieve(b.w, q)
	ch.tidy()
	if t.wants != 0 {
		t.post(b.w)
	}
}

func (ch *channel) sendQueue(b *batch, free, turn bool) {
	t, q := ch.trunk, &ch.side.queue
	for q.Len() > 0 {
		switch s := q.Front(); {
		case s.HasRecords():
			size, records := ch.fit(b, q, free)
			if size == 0 {
				return
			}
			ch.send(b, q.Cut(size, records))
			free = !turn || !ch.account.awaited() && b.sender.ring.Len() == 0
		case s.Kind == queue.OnDisk:
			if gone := ch.side.lane.Reach(b.w, ch.Welcome() && ch.flags&inAccount == 0); !gone {
				return
			}
		case ch.readyFor(s):
			marker := q.Take()
			t.sendMarker(b, b.alone(ch), &marker)
		default:
			ch.watchFor(s)
			return
		}
	}
}

// readyFor reports whether an event or an end can be sent now.
func (ch *channel) readyFor(s *queue.Segment) bool {
	if t := ch.trunk; s.Kind == queue.End {
		// An end waits to be accepted, or the input of a later run could take it for its own. Only an
		// output that has succeeded leaves one behind, for a latecomer.
		return ch.state == open && ch.flags&reclaiming == 0 || t.announced && t.out.phase == done
	}
	return ch.state == open && (ch.events+wire.EventCost(len(s.Event.Data)) <= wire.EventWindow || s.Event.Overtakes && ch.toBarrier == 0)
}

// watchFor asks for the mark that makes room for an event.
func (ch *channel) watchFor(s *queue.Segment) {
	if s.Kind == queue.Event && ch.state == open && ch.flags&watching == 0 {
		ch.flags |= watching
		ch.trunk.wants |= toWatch
	}
}

// awaitsMark reports whether the producer is waiting for the consumer's word.
func (ch *channel) awaitsMark() bool {
	return ch.state == open && ch.ending != endSent && (ch.confirmed < ch.sent().Records || ch.flags&watching != 0)
}

// slice returns the most records in one frame.
func (ch *channel) slice() uint64 {
	if ch.trunk.out.route.binds() {
		return ch.account.window.Records/boundSlices + 1
	}
	return ch.account.window.Records/loadSlices + 1
}

// headStart makes what is left of [wire.HeadStart] available to bound records, and returns that.
func (ch *channel) headStart() uint64 {
	if ch.state != open || ch.account.ledger.Spent().Records >= wire.HeadStart || !ch.trunk.out.route.binds() {
		return 0
	}
	l := &ch.account.ledger
	l.Grant(l.Epoch(), credit.Amount{Records: wire.HeadStart})
	return wire.HeadStart - l.Spent().Records
}

// fit returns the next frame of q if the channel may send it now. Otherwise it returns a size of zero,
// and sees to it that the channel is pumped again.
func (ch *channel) fit(b *batch, q *backlog, free bool) (size, records int) {
	a, s, me := ch.account, q.Front(), waiter{ch.trunk.port, ch.slot}
	if !ch.maySend() || ch.flags&inAccount != 0 {
		return 0, 0
	}
	slice := max(ch.slice(), ch.headStart())
	have := a.ledger.Available()
	size, records = q.Frame(ch.trunk.out.env.BufferSize, max(min(have.Records, slice), 1))
	need := wire.DataCost(size)
	if need > have.Bytes && s.Kind == queue.Run && have.Bytes >= max(need/4, wire.DataCost(0)) {
		// Credit may have been asked for before the frame grew.
		if part, n := framing.Cut(s.Data, int(have.Bytes), records); n > 0 {
			size, records = part, n
		}
	}
	switch {
	case !free || b.room <= 0:
		a.wait(b, me)
	case s.Kind == queue.Piece && int(s.Total) > size && !a.mayFragment(me):
		a.larges.Push(me)
	case wire.DataCost(size) > have.Bytes || uint64(records) > have.Records:
		a.starve(b, me, need, uint64(q.Bytes))
	default:
		return size, records
	}
	ch.flags |= inAccount
	return 0, 0
}

func (ch *channel) send(b *batch, s queue.Segment) {
	ch.spend(b, &s)
	ch.side.frames++
	ch.trunk.sendRecords(b, b.alone(ch), &s, ch.account.window)
}

// spend pays for the channel's copy of a run or a piece.
func (ch *channel) spend(b *batch, s *queue.Segment) {
	a := ch.account
	b.breach(a.ledger.Spend(credit.Amount{Bytes: wire.DataCost(len(s.Data)), Records: uint64(s.Records)}))
	ch.count(int(s.Records), len(s.Data))
	if s.Kind == queue.Piece && int(s.Total) > len(s.Data) {
		a.fragmenting(b, waiter{ch.trunk.port, ch.slot}, s.MidRecord())
	}
}
