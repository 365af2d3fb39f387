package send

import (
	"math"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A barrier that is due to overtake keeps its place in every queue, and drives what lies before it on:
// unbound records are bound, a trunk's are dealt out to its channels, and a channel borrows what it
// needs from its consumer. What has gone on loan counts toward its backlog until it has been read, so
// the next barrier does not find another backlog in its way.

// A loan is a channel's, from when it asks for one until it has sent the barrier.
type loan struct {
	left           uint64 // bytes
	asked, granted bool
	ringed         bool // it waits for room in the link
}

// debts is the part of an Output that knows what has gone on loan, and is not yet read.
type debts struct {
	owed     credit.Amount
	debtors  int // channels
	patience work.Alarm
}

// pressed reports whether a barrier in the queue is due to overtake.
func (o *Output) pressed(w *work.List, q *backlog) bool {
	if !q.MayOvertake() {
		return false
	}
	due, found := q.Due()
	if found && due > w.Now {
		o.patience.Set(w, due)
	}
	return found && due <= w.Now
}

// losePatience rings when a barrier is due, and has every queue that may hold it looked at.
func (o *Output) losePatience(w *work.List) {
	for q := range o.backlogsOf(nil) {
		switch {
		case !q.MayOvertake():
		case q.channel != nil:
			q.channel.Attend(w)
		default:
			q.trunk.post(w)
		}
	}
	o.advance(w)
}

// rush gets the first frame for several channels out of the trunk's queue, without waiting for its turn.
func (t *trunk) rush(b *batch) {
	if t.queue.Front().Kind != queue.Bundle || b.room <= 0 || !t.sendPaid(b) {
		t.split(b, true)
	}
}

// hasten follows a pump that may have left a barrier in the channel's queue.
func (ch *channel) hasten(b *batch) {
	s := ch.side
	switch pressed := ch.trunk.out.pressed(b.w, &s.queue); {
	case !pressed || ch.state != open || ch.toBarrier > 0:
	case s.loan.granted:
		ch.sendOnLoan(b)
	case !s.loan.asked:
		bytes, barrier := ch.costToBarrier()
		switch {
		case !barrier.Overtakes:
		case barrier.Due > b.w.Now: // it is a later one that is due
			ch.trunk.out.patience.Set(b.w, barrier.Due)
		default:
			s.loan = loan{left: bytes, asked: true}
			b.control(ch.trunk.port, b.alone(ch), wire.Borrow(bytes))
		}
	}
}

// costToBarrier returns the first barrier in the channel's memory, and the loan that would let it go.
func (ch *channel) costToBarrier() (bytes uint64, barrier *wire.Event) {
	q, size := &ch.side.queue, ch.trunk.out.env.BufferSize
	for i := 0; ; i++ {
		switch s := q.At(i); {
		case s.Kind == queue.OnDisk:
			bytes = wire.NoLoan
		case s.HasRecords():
			for left := len(s.Data); left > 0; left -= size {
				bytes += wire.DataCost(min(left, size))
			}
		case s.Event.Type == wire.EventBarrier:
			return bytes, s.Event
		default:
			bytes += wire.LentEventCost(len(s.Event.Data))
		}
	}
}

func (ch *channel) sendOnLoan(b *batch) {
	t, side, q := ch.trunk, ch.side, &ch.side.queue
	q.StartClock(b.w.Now) // only the wait that follows says anything of the consumer's speed
	for q.Len() > 0 {
		switch s := q.Front(); {
		case s.Kind == queue.Event && s.Event.Type == wire.EventBarrier:
			if ch.readyFor(s) {
				ch.Attend(b.w)
			}
			ch.checkCrowding()
			return
		case s.Kind == queue.Event && ch.owe(wire.LentEventCost(len(s.Event.Data)), 0):
			f := q.Take().Event.Frame()
			f.Flags |= wire.FlagLent
			b.control(t.port, b.alone(ch), f)
		case !s.HasRecords():
			return
		case b.room <= 0:
			if !side.loan.ringed {
				side.loan.ringed = true
				b.sender.ring.Push(borrower{t.port, ch.slot})
			}
			return
		default:
			size, records := q.Frame(t.out.env.BufferSize, math.MaxInt32)
			if !ch.owe(wire.DataCost(size), records) {
				return // some of it has been to the disk, and has come back in other pieces
			}
			ch.sendLent(b, q.Cut(size, records))
		}
	}
}

func (ch *channel) sendLent(b *batch, s queue.Segment) {
	s.Lent = true
	ch.count(int(s.Records), len(s.Data))
	ch.side.frames++
	ch.account.fragmenting(b, waiter{ch.trunk.port, ch.slot}, false) // the rest needs none of its credit
	ch.trunk.sendRecords(b, b.alone(ch), &s, ch.account.window)
}

// A borrower is a channel that has a loan, and waits for room in its link.
type borrower waiter

func (l borrower) take(b *batch) {
	t, o := l.port.trunk, l.port.trunk.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if ch := &t.channels[l.slot]; t.port == l.port && ch.side != nil {
		ch.side.loan.ringed = false
		ch.pump(b, false)
		o.advance(b.w)
	}
}

// owe spends of the loan, and reports whether there was enough.
func (ch *channel) owe(bytes uint64, records int) bool {
	o, s := ch.trunk.out, ch.side
	if bytes > s.loan.left {
		return false
	}
	if !ch.indebted() {
		o.debtors++
	}
	amount := credit.Amount{Bytes: bytes, Records: uint64(records)}
	s.loan.left -= bytes
	s.queue.owed, o.owed = s.queue.owed.Plus(amount), o.owed.Plus(amount)
	return true
}

func (ch *channel) closeLoan() {
	if ch.side != nil {
		ch.side.loan = loan{}
	}
}

func (ch *channel) indebted() bool { return ch.side != nil && ch.side.queue.owed.Bytes > 0 }

// takeLoan is a loan's part of a mark. A consumer holds the channel until it has read what it lent for.
func (ch *channel) takeLoan(w *work.List, f wire.MarkFlags) {
	s := ch.side
	if s == nil {
		return
	}
	if ch.maySend() && !s.loan.granted {
		ch.clearDebt(w)
	}
	s.loan.granted = s.loan.granted || s.loan.asked && f&wire.MarkLend != 0
}

func (ch *channel) clearDebt(w *work.List) {
	if !ch.indebted() {
		return
	}
	o, q := ch.trunk.out, &ch.side.queue
	o.debtors--
	o.owed, q.owed = o.owed.Minus(q.owed), credit.Amount{}
	o.relieve(w, q)
	ch.Attend(w) // so that it lets go of its side
}

// bindAhead binds the records at the head of the queue without credit, and reports whether it has. Each
// channel takes a part that suits its consumer's speed.
func (o *unbound) bindAhead(w *work.List) bool {
	offers, slices := o.lenders()
	if len(offers) == 0 || !o.balancer.Waiting() || o.keptBeyond() > o.memory() {
		return false
	}
	q := &o.shared
	q.StartClock(w.Now)
	for scale := q.Records/slices + 1; o.balancer.Waiting(); {
		offer, err := o.balancer.Pick(offers)
		if err != nil {
			o.fail(w, err, "")
			return false
		}
		ch := o.channels[offer.Channel]
		size, records := q.Frame(math.MaxInt, uint64(scale*offer.Records))
		ch.bind(q.Cut(size, records))
		ch.Attend(w)
	}
	return true
}

// keptBeyond returns the bytes of unconfirmed records that their channels' shares have no room for.
// Nothing else bounds those of a consumer that reads what it has lent for, and does not confirm it.
func (o *unbound) keptBeyond() (bytes int) {
	for _, ch := range o.channels {
		if k := ch.keeper(); k != nil {
			bytes += k.Arena.Outside()
		}
	}
	return bytes
}

// lenders returns the channels that records may be bound to for a barrier's sake, and the sum of their
// frames. Those whose consumers are behind come into it only if there are no others, and those that
// have yet to pass an earlier barrier never do.
func (o *unbound) lenders() (offers []balance.Offer, records int) {
	best := false
	for i, ch := range o.channels {
		if ch.state != open || ch.ending != notEnding || ch.flags&reclaiming != 0 || ch.beforeBarrier() {
			continue
		}
		if ch.trunk.queue.Len() > 0 {
			return nil, 0 // an event is about to reach the channel, which is worth waiting for
		}
		k := ch.keeper()
		good := ch.maySend() && ch.flags&late == 0 && (k == nil || !k.Full())
		if good && !best {
			best, offers, records = true, offers[:0], 0
		}
		if good == best {
			_, frame := ch.account.offer()
			offers = append(offers, balance.Offer{Channel: i, Credit: 1, Records: max(frame, 1), Local: ch.trunk.node == o.env.Name})
			records += max(frame, 1)
		}
	}
	return offers, records
}

// beforeBarrier reports whether the channel has been given a barrier that its consumer has not passed.
// Records bound behind that could wait for ever. The consumer may be waiting for a channel that was opened
// too late for the barrier, and gets nothing more until its own producer's records are confirmed.
func (ch *channel) beforeBarrier() bool {
	if ch.toBarrier > 0 {
		return true
	}
	for i := range ch.queued() {
		if s := ch.side.queue.At(i); s.Kind == queue.Event && s.Event.Type == wire.EventBarrier {
			return true
		}
	}
	return false
}
