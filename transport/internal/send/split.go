package send

import (
	"math"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// A verdict is what becomes of one channel's part of a frame for several.
type verdict uint8

const (
	goes    verdict = iota
	waits           // for credit that should come soon
	isHeld          // by its consumer, which may be about to let it go on
	aside           // it joins the channel's own queue
	dropped         // nobody wants it
	verdicts
)

// A part is one channel's records in such a frame.
type part struct {
	bytes, records uint32 // that they cost
	verdict        verdict
}

// A survey is the parts of one frame.
type survey struct {
	parts []part   // by slot, and zero between frames
	slots []uint16 // that have a part
	votes [verdicts]int
}

// split sends the next frame of a broadcast, or of a bundle that could not simply go, unless it is
// better off waiting. The records of channels that cannot take them are set aside, or with apart those
// of all.
func (t *trunk) split(b *batch, apart bool) outcome {
	sv, head := &b.survey, t.queue.Front()
	size, records := len(head.Data), int(head.Records)
	if head.Kind != queue.Bundle && !apart {
		size, records = t.queue.Frame(t.out.env.BufferSize, t.leastSlice())
	}
	sv.take(t, head, size, records)
	defer sv.clear()
	for _, slot := range sv.slots {
		p := &sv.parts[slot]
		p.verdict = t.channels[slot].judge(p, head.Kind)
		if apart && p.verdict != dropped {
			p.verdict = aside
		}
		sv.votes[p.verdict]++
	}
	o := went
	if head.Full && sv.votes[waits]+sv.votes[isHeld] > 0 {
		o = t.hesitate(b, sv)
	}
	if o != went && o != forced {
		return o
	}
	if !many(sv.votes[isHeld], len(sv.slots)) {
		t.heldAt = 0
	}
	s := t.queue.Cut(size, records)
	t.queue.Observe(records, b.w.Now)
	if s.Kind == queue.Bundle {
		t.splitting = sv.votes[aside] > 0
		t.splitBundle(b, sv, &s)
	} else {
		t.splitBroadcast(b, sv, &s)
	}
	for _, slot := range sv.slots {
		if ch, v := &t.channels[slot], sv.parts[slot].verdict; v != goes && v != dropped {
			ch.Attend(b.w)
			ch.checkCrowding()
		}
	}
	return o
}

// take adds a frame up by channel.
func (sv *survey) take(t *trunk, s *queue.Segment, size, records int) {
	if len(sv.parts) < len(t.channels) {
		sv.parts = make([]part, len(t.channels))
	}
	if s.Kind != queue.Bundle {
		for i := range t.channels {
			if t.channels[i].ending < sealed {
				sv.parts[i], sv.slots = part{bytes: uint32(wire.DataCost(size)), records: uint32(records)}, append(sv.slots, uint16(i))
			}
		}
		return
	}
	framing.Warm(s.Data)
	for at := 0; at < size; {
		n, slot := framing.Head(s.Data, at)
		p := &sv.parts[slot]
		if p.records == 0 {
			sv.slots = append(sv.slots, slot)
		}
		p.bytes += uint32(framing.HeadSize + n)
		p.records++
		at += framing.HeadSize + n
	}
}

func (sv *survey) clear() {
	for _, slot := range sv.slots {
		sv.parts[slot] = part{}
	}
	sv.slots, sv.votes = sv.slots[:0], [verdicts]int{}
}

// leastSlice returns the most records in a frame that suits every channel that is flowing.
func (t *trunk) leastSlice() uint64 {
	least := uint64(math.MaxInt32)
	for i := range t.channels {
		if ch := &t.channels[i]; ch.flows() && !ch.account.dry {
			least = min(least, ch.slice())
		}
	}
	return least
}

func (ch *channel) judge(p *part, kind queue.Kind) verdict {
	switch {
	case ch.state == closed:
		return dropped
	case ch.queued() > 0 && (!ch.maySend() || ch.account.lagging || ch.side.queue.slack() > 0):
		return aside
	case !ch.maySend():
		return isHeld
	case ch.queued() > 0:
		return waits
	case kind == queue.Piece && !ch.account.mayFragment(waiter{ch.trunk.port, ch.slot}):
		return aside
	}
	ch.headStart()
	return ch.account.judge(p, ch.trunk.out.spills())
}

// judge returns the verdict on a part whose channel could send it, if the account has the credit.
func (a *account) judge(p *part, spills bool) verdict {
	have, records := a.ledger.Available(), uint64(p.records)
	switch {
	case a.dry && a.lagging:
		return aside
	case records > have.Records && spills:
		return aside // its consumer is slow, and need not be waited for
	case a.dry:
		return waits
	case records > have.Records && records > (a.window.Records+1)/2:
		return aside // it has to go bit by bit
	case records > have.Records || uint64(p.bytes) > have.Bytes:
		return waits
	}
	return goes
}

// splitBundle closes the records that go up, and sends them as one frame.
func (t *trunk) splitBundle(b *batch, sv *survey, s *queue.Segment) {
	data, kept, from := s.Data, 0, 0 // the records from there on have yet to be closed up
	for at := 0; at < len(data); {
		n, slot := framing.Head(data, at)
		next := at + framing.HeadSize + n
		if v := sv.parts[slot].verdict; v != goes {
			if v == dropped {
				t.out.dropped++
			} else {
				t.channels[slot].setAside(data[next-n : next])
			}
			kept += copy(data[kept:], data[from:at])
			from = next
		}
		at = next
	}
	kept += copy(data[kept:], data[from:])
	size, records := t.pay(data[:kept], 0)
	if size < kept {
		b.breach(fault.Errorf(fault.ErrProtocol, "it has given two channels of one trunk the same account"))
	}
	if records == 0 {
		s.Page.Release()
		return
	}
	s.Data, s.Records = data[:size], int32(records)
	t.sendBundle(b, s)
}

// splitBroadcast sends one frame to the channels that can take it, and queues it for the others.
func (t *trunk) splitBroadcast(b *batch, sv *survey, s *queue.Segment) {
	o, queued := t.out, *s
	if sv.votes[goes] < len(sv.slots) && s.Kind == queue.Run && len(s.Data) < o.env.BufferSize/4 && len(t.channels) > 1 {
		queued.Page = o.arena.Must(len(s.Data)) // so that it does not keep a whole chunk
		queued.Data = queued.Page.Bytes()[:len(s.Data)]
		copy(queued.Data, s.Data)
		defer queued.Page.Release()
	}
	b.slots = b.slots[:0]
	for _, slot := range sv.slots {
		ch := &t.channels[slot]
		if sv.parts[slot].verdict == goes {
			ch.spend(b, s)
			b.slots, t.sample = append(b.slots, slot), ch.account
		} else {
			queued.Page.Retain()
			ch.enqueue(queued)
		}
	}
	if len(b.slots) == 0 {
		s.Page.Release()
		return
	}
	t.frames++
	t.sendRecords(b, b.slots, s, t.sample.window)
}

// checkCrowding has the producer's way to a bundled channel shut if too much waits for it.
func (ch *channel) checkCrowding() {
	if o, q := ch.trunk.out, &ch.side.queue; ch.trunk.bundles() && ch.flags&inCrowded == 0 && q.full(o.budget(q)) {
		ch.flags |= inCrowded
		o.crowded = append(o.crowded, ch)
	}
}
