package recv

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// sidings is the part of an Input that keeps what it may not read yet. The queue is shared, so the
// records of a channel that is paused or at a barrier are set aside when the consumer comes to them.
// Their account gets its credit back. Their memory is charged to the input instead, and their
// channel is held until they have been read.
type sidings struct {
	resumed    fifo.Queue[*channel] // have something aside, and may be read
	asideBytes uint64
	large      []*channel // assemble a record, or wait to
	idleSiding *siding
}

// A siding is what a channel has while it is not simply flowing.
type siding struct {
	queue fifo.Queue[item]
	bytes uint64 // charged for the queue, and for an item of it that is being read
	tail  memory.Tail

	promised, owed uint64 // bytes of its loans that have yet to come, and to be read
	handedBack     uint64 // records that the producer has yet to be told of

	toCome, total uint32 // bytes of a record in fragments, and its length
	assembly      *memory.Page
	assembled     int
}

func (ch *channel) side() *siding {
	if in := ch.account.in; ch.siding == nil {
		ch.siding, in.idleSiding = in.idleSiding, nil
	}
	if ch.siding == nil {
		ch.siding = new(siding)
	}
	return ch.siding
}

// tidy lets go of a siding that is empty.
func (ch *channel) tidy() {
	if s := ch.siding; s != nil && s.queue.Len() == 0 {
		s.tail.Drop()
		if s.bytes+s.promised+s.owed+s.handedBack == 0 && s.toCome == 0 && s.assembly == nil {
			ch.siding, ch.account.in.idleSiding = nil, s
		}
	}
}

// sift takes out of an item what may not be read now, and reports whether any is left.
func (in *Input) sift(w *work.List, it *item) bool {
	switch ch := it.ch; {
	case it.kind == aList:
		return in.siftList(w, it)
	case it.kind == aClose || it.kind == aLoss:
		return true
	case ch.arrival == broken:
		in.repay(w, it)
		it.release()
	case ch.diverted():
		ch.setAside(w, *it)
	default:
		return true
	}
	return false
}

func (in *Input) siftList(w *work.List, it *item) bool {
	l, kept := it.list, it.list.places[:0]
	for _, p := range l.places {
		ch := it.account.channels[p.Tag()]
		if !ch.diverted() {
			kept = append(kept, p)
			continue
		}
		l.bytes -= framing.HeadSize + uint64(p.Size())
		if ch.arrival != broken {
			data, page := ch.pack(framing.Size(p.Size()))
			framing.Put(data, p.In(l.memory))
			ch.shelve(w, item{kind: aRun, account: it.account, ch: ch, records: 1, data: data, page: page})
		}
		if in.over() {
			it.release()
			return false
		}
	}
	l.places = kept
	in.lender.Release(&it.account.Account, it.cost.Minus(l.cost()))
	it.cost, it.records = l.cost(), uint32(len(kept))
	if len(kept) == 0 {
		it.release()
	}
	return len(kept) > 0
}

// pack returns n bytes at the end of the channel's siding, and a reference to their page.
func (ch *channel) pack(n int) ([]byte, *memory.Page) {
	in, s := ch.account.in, ch.side()
	data, page := s.tail.Add(in.arena, n, int(min(s.bytes, uint64(in.env.BufferSize/4))))
	return data, page.Retain()
}

// setAside moves an item to the back of the channel's siding. A run is copied if it would otherwise
// keep far more than itself from being used again.
func (ch *channel) setAside(w *work.List, it item) {
	small := len(it.data) < ch.account.in.env.BufferSize/4 && !it.page.Large()
	if it.kind == aRun && (small || it.page.IsSlab()) {
		data, page := ch.pack(len(it.data))
		copy(data, it.data)
		it.release()
		it.data, it.page = data, page
	}
	ch.shelve(w, it)
}

// reshelve puts an item whose cost is the channel's at the head of the siding. It may stay there for
// long, so it leaves its slab.
func (ch *channel) reshelve(it item) {
	if it.inSlab() {
		ch.account.in.moveOut(&it)
	}
	ch.side().queue.PushFront(it)
}

// shelve queues an item in the siding, and moves its cost from the account to the channel.
func (ch *channel) shelve(w *work.List, it item) {
	a, in, s := ch.account, ch.account.in, ch.side()
	if it.lent {
		s.queue.Push(it)
		ch.update(w)
		ch.resume(w)
		return
	}
	refund, charge := it.cost, uint64(len(it.data))
	if s.queue.Len() > 0 && s.queue.Back().continuesWith(&it) {
		last := s.queue.Back()
		last.data, last.listed = last.data[:len(last.data)+len(it.data)], nil
		last.records, last.cost.Bytes = last.records+it.records, last.cost.Bytes+charge
		it.release()
	} else {
		if it.kind == aRun {
			charge = wire.DataCost(len(it.data))
		}
		it.cost, it.aside = credit.Amount{Bytes: charge}, it.kind == aRun
		s.queue.Push(it)
	}
	s.bytes += charge
	in.asideBytes += charge
	in.tellMemory()
	overruns := s.bytes > heldWindows*(a.largest+2*uint64(in.env.BufferSize))+uint64(s.total)
	ch.update(w)
	ch.resume(w)
	if refund != (credit.Amount{}) {
		in.lender.Release(&a.Account, refund)
	}
	if overruns && !a.from.local {
		in.violated(w, a, fault.Errorf(fault.ErrProtocol, "it goes on sending on channel %d, which is held", ch.origin.Trunk))
	}
}

// continuesWith reports whether next is whole records that follow the item's own in its page.
func (it *item) continuesWith(next *item) bool {
	plain := func(it *item) bool {
		return it.kind == aRun && it.total == 0 && it.codec == codec.None && it.tenure == sole && !it.lent
	}
	return plain(it) && plain(next) && it.rerouted == next.rerouted && memory.Adjoin(it.data, it.page, next.data, next.page)
}

// repay gives back what an item that is done with was charged.
func (in *Input) repay(w *work.List, it *item) {
	switch {
	case it.lent:
		it.ch.repayLoan(w, it.cost.Bytes)
	case it.aside:
		it.ch.siding.bytes -= it.cost.Bytes
		in.asideBytes -= it.cost.Bytes
		in.tellMemory()
		it.ch.update(w)
	case it.cost != (credit.Amount{}):
		in.lender.Release(&it.account.Account, it.cost)
	}
	it.cost, it.aside, it.lent = credit.Amount{}, false, false
}

// resume gives the channel a turn to be read, if it has anything aside.
func (ch *channel) resume(w *work.List) {
	if in := ch.account.in; ch.readableAside() && ch.listed&inResumed == 0 {
		ch.listed |= inResumed
		in.resumed.Push(ch)
		in.wake(w)
	}
}

func (ch *channel) readableAside() bool {
	return ch.siding != nil && ch.siding.queue.Len() > 0 && !ch.blocked()
}

// popAside takes the next item that has been set aside and may be read now.
func (in *Input) popAside(w *work.List, it *item) bool {
	for in.resumed.Len() > 0 {
		ch := in.resumed.Pop()
		ch.listed &^= inResumed
		if ch.readableAside() {
			*it = ch.siding.queue.Pop()
			ch.resume(w)
			ch.update(w)
			return true
		}
	}
	return false
}

// drop frees all that the channel has aside.
func (ch *channel) drop(w *work.List) {
	ch.stopAssembling()
	ch.closeLoan()
	for ch.siding != nil && ch.siding.queue.Len() > 0 {
		it := ch.siding.queue.Pop()
		ch.account.in.repay(w, &it)
		it.release()
	}
	ch.tidy()
}
