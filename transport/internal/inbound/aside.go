package inbound

import (
	"errors"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// ErrProducerEnded is returned by Take when the one producer that is to be read has ended.
var ErrProducerEnded = errors.New("the producer has ended")

// sidings is the part of an Input that keeps what it may not read yet. The queue is shared,
// so the records of a channel that is paused or at a barrier are moved out of the way when
// the consumer comes to them. Their account gets its credit back. Their memory is charged to
// the input instead, and their channel is held until they have been read.
type sidings struct {
	paused     map[fault.Endpoint]bool
	only       *int                 // the subtask that alone is to be read, if any
	chosen     int                  // what only points to
	resumed    fifo.Queue[*channel] // have something aside, and may be read
	asideBytes uint64
	large      []*channel // assemble a record, or wait to
	idleSiding *siding
}

// A siding is what a channel has while it is not simply flowing.
type siding struct {
	queue  fifo.Queue[item]
	bytes  uint64       // charged for the queue, and for an item of it that is being read
	tail   *memory.Page // is being filled
	tailAt int

	partial, total uint32 // bytes to come of a record in fragments, and its length
	assembly       *memory.Page
	assembled      int
}

func (ch *channel) side() *siding {
	if in := ch.account.in; ch.siding == nil {
		if ch.siding, in.idleSiding = in.idleSiding, nil; ch.siding == nil {
			ch.siding = new(siding)
		}
	}
	return ch.siding
}

// tidy lets go of a siding that is empty.
func (ch *channel) tidy() {
	if s := ch.siding; s != nil && s.queue.Len() == 0 {
		s.dropTail()
		if s.bytes == 0 && s.partial == 0 && s.assembly == nil {
			ch.siding, ch.account.in.idleSiding = nil, s
		}
	}
}

func (s *siding) dropTail() {
	s.tail.Keep(s.tailAt)
	s.tail, s.tailAt = nil, 0
}

func (ch *channel) blocked() bool {
	only := ch.account.in.only
	return ch.is(paused|aligned|overBudget) || only != nil && *only != ch.origin.From.Subtask
}

// sift takes out of an item what may not be read now, and reports whether any is left.
func (in *Input) sift(w *work.List, it *item) bool {
	switch ch := it.ch; {
	case it.Kind == dispatch.ItemMixed:
		return in.siftMixed(w, it)
	case it.Kind == dispatch.ItemClosed && (it.Other == nil || ch.is(broken)):
		return true
	case ch.is(broken):
		in.repay(w, it)
		it.Release()
	case ch.is(diverted) || ch.blocked():
		ch.setAside(w, *it)
	default:
		return true
	}
	return false
}

func (in *Input) siftMixed(w *work.List, it *item) bool {
	data, kept, gone := it.Data, 0, credit.Amount{}
	for at := 0; at < len(data); {
		end := framing.End(data, at)
		next, ch := end+framing.TagSize, it.account.channels[framing.Tag(data, end)]
		if ch.is(diverted) || ch.blocked() {
			gone.Bytes, gone.Records = gone.Bytes+uint64(next-at), gone.Records+1
			if !ch.is(broken) {
				ch.setAside(w, item{Item: dispatch.Item{Data: data[at:end], Records: 1}, account: it.account, ch: ch})
			}
			if in.over() {
				it.Release()
				return false
			}
		} else {
			kept += copy(data[kept:], data[at:next])
		}
		at = next
	}
	it.Data, it.Records = data[:kept], it.Records-uint32(gone.Records)
	it.cost.Bytes, it.cost.Records = it.cost.Bytes-gone.Bytes, it.cost.Records-gone.Records
	in.lender.Release(&it.account.Account, gone)
	if kept == 0 {
		in.repay(w, it)
		it.Release()
	}
	return kept > 0
}

// setAside moves an item to the back of the channel's siding. Small ones are packed, so
// that they do not keep a whole page of other records from being used again.
func (ch *channel) setAside(w *work.List, it item) {
	in, s, size := ch.account.in, ch.side(), len(it.Data)
	refund, merged := it.cost, false
	if it.Kind == dispatch.ItemRun && (it.Page == nil || size < in.env.BufferSize/4 && !it.Page.Large()) {
		if s.tail == nil || len(s.tail.Bytes())-s.tailAt < size {
			s.dropTail()
			s.tail = in.arena.Must(max(size, int(min(s.bytes, uint64(in.env.BufferSize/4)))))
		}
		data := s.tail.Bytes()[s.tailAt : s.tailAt+size]
		s.tailAt += copy(data, it.Data)
		it.Release()
		if merged = s.queue.Len() > 0 && s.queue.Back().absorb(&it, data, s.tail); !merged {
			it.Data, it.Page = data, s.tail.Retain()
		}
	}
	charge := uint64(size)
	if !merged {
		if size > 0 {
			charge = wire.DataCost(size)
		}
		it.cost, it.aside = credit.Amount{Bytes: charge}, size > 0
		s.queue.Push(it)
	}
	ch.charge(w, charge, refund)
}

// absorb adds whole records that follow the item's own in the page.
func (it *item) absorb(next *item, data []byte, page *memory.Page) bool {
	if it.Page != page || it.Total|next.Total != 0 || it.Codec|next.Codec != 0 || it.Rerouted != next.Rerouted ||
		cap(it.Data)-len(it.Data) != cap(data) {
		return false
	}
	it.Data, it.Records = it.Data[:len(it.Data)+len(data)], it.Records+next.Records
	it.cost.Bytes += uint64(len(data))
	return true
}

// charge moves the cost of what has been set aside from the account to the channel.
func (ch *channel) charge(w *work.List, bytes uint64, refund credit.Amount) {
	a, in, s := ch.account, ch.account.in, ch.siding
	s.bytes += bytes
	in.asideBytes += bytes
	in.tellMemory()
	// An honest producer has sent no more than the credit that it had when it was held, and
	// a record that it had begun.
	over := s.bytes > 32*(a.largest+2*uint64(in.env.BufferSize))+uint64(s.total)
	ch.update(w)
	if ch.resume(w); refund != (credit.Amount{}) {
		in.lender.Release(&a.Account, refund)
	}
	if over && !a.inlet.Local() {
		in.violated(w, a, fault.Errorf(fault.ErrProtocol, "it goes on sending on channel %d, which is held", ch.origin.Trunk))
	}
}

func (ch *channel) discharge(w *work.List, bytes uint64) {
	in := ch.account.in
	ch.siding.bytes -= bytes
	in.asideBytes -= bytes
	in.tellMemory()
	ch.update(w)
}

// resume gives the channel a turn to be read, if it has anything aside.
func (ch *channel) resume(w *work.List) {
	if in := ch.account.in; ch.siding != nil && ch.siding.queue.Len() > 0 && !ch.is(resumed) && !ch.blocked() {
		ch.flags |= resumed
		in.resumed.Push(ch)
		in.wake(w)
	}
}

func (in *Input) popAside(w *work.List) (item, bool) {
	for in.resumed.Len() > 0 {
		ch := in.resumed.Pop()
		if ch.flags &^= resumed; !ch.blocked() && ch.siding != nil && ch.siding.queue.Len() > 0 {
			it := ch.siding.queue.Pop()
			ch.resume(w)
			ch.update(w)
			return it, true
		}
	}
	return item{}, false
}

// drop frees all that the channel has aside.
func (ch *channel) drop(w *work.List) {
	ch.stopAssembling()
	for ch.siding != nil && ch.siding.queue.Len() > 0 {
		it := ch.siding.queue.Pop()
		ch.account.in.repay(w, &it)
		it.Release()
	}
	ch.tidy()
}

// Pause stops a producer's records and its credit. The unread records of the current
// delivery go back to the queue if any of them may be that producer's, and Pause then
// reports true.
func (in *Input) Pause(from fault.Endpoint, unread []byte, records int) bool {
	w := in.lock()
	defer in.unlock(w)
	if !in.mayHave(w, from) {
		return true // the input has failed, so they are dropped
	}
	if in.paused == nil {
		in.paused = map[fault.Endpoint]bool{}
	}
	in.paused[from] = true
	for ch := range in.channels {
		if ch.origin.From == from && !ch.is(broken) {
			ch.flags |= paused
			ch.update(w)
		}
	}
	in.retryLarge(w)
	if c := in.current.ch; c != nil && !c.is(paused) {
		return false
	}
	return in.unread(w, unread, records)
}

// mayHave fails the input if it is asked about a producer that it cannot have. An engine
// would otherwise get records that it believes are held back.
func (in *Input) mayHave(w *work.List, from fault.Endpoint) bool {
	i, known := from.Subtask-in.cfg.FirstProducer, ""
	if in.over() || in.cfg.Elastic {
		return !in.over()
	}
	if i >= 0 && i < in.cfg.Producers {
		ch := in.producers[i]
		if ch == nil || ch.origin.From == from {
			return true
		}
		known = ": it has producer " + ch.origin.From.String()
	}
	in.fail(w, fault.Errorf(fault.ErrInvalid, "the input cannot have producer %s%s", from, known), "")
	return false
}

// Resume undoes Pause. Any goroutine may call it.
func (in *Input) Resume(from fault.Endpoint) {
	w := in.lock()
	defer in.unlock(w)
	delete(in.paused, from)
	for ch := range in.channels {
		if ch.origin.From == from && ch.is(paused) {
			ch.flags &^= paused
			ch.update(w)
			ch.resume(w)
		}
	}
	in.retryLarge(w)
}

// Only makes Take pass over all producers but one, or with a negative subtask over none.
// Like Pause it reports whether it has put the unread records back.
func (in *Input) Only(subtask int, unread []byte, records int) (putBack bool, err error) {
	w := in.lock()
	defer in.unlock(w)
	if subtask < 0 {
		in.only = nil
		for ch := range in.channels {
			ch.resume(w)
		}
		in.retryLarge(w)
		return false, nil
	}
	i := subtask - in.cfg.FirstProducer
	if i < 0 || i >= in.cfg.Producers {
		return false, fault.Errorf(fault.ErrInvalid, "producer %d is not one of the input's fixed producers", subtask)
	}
	in.only, in.chosen = &in.chosen, subtask
	if ch := in.producers[i]; ch != nil && !in.over() {
		ch.resume(w)
	}
	in.retryLarge(w)
	if c := in.current.ch; c != nil && !c.blocked() {
		return false, nil
	}
	return in.unread(w, unread, records), nil
}

func (in *Input) onlyIsOver() bool {
	if in.only == nil {
		return false
	}
	ch := in.producers[in.chosen-in.cfg.FirstProducer]
	return ch != nil && ch.is(finished)
}

// unread puts the rest of the current item back, and reports whether there was any.
func (in *Input) unread(w *work.List, rest []byte, records int) bool {
	c := &in.current
	if records == 0 || c.account == nil || in.over() {
		return false
	}
	it := c.item
	it.Data, it.Records = rest, uint32(records)
	it.cost = credit.Amount{Bytes: min(c.cost.Bytes, uint64(len(rest))), Records: min(c.cost.Records, uint64(records))}
	c.Data, c.Records = c.Data[:len(c.Data)-len(rest)], c.Records-it.Records
	c.cost.Bytes, c.cost.Records = c.cost.Bytes-it.cost.Bytes, c.cost.Records-it.cost.Records
	it.Page.Retain()
	c.kept, c.Lent = c.kept || c.Lent, false // the loan goes with the rest
	in.untake(&it)
	if it.aside {
		it.ch.siding.queue.PushFront(it)
		it.ch.update(w)
		it.ch.resume(w)
	} else {
		in.queue.PushFront(it)
		in.popped--
	}
	return true
}

// untake undoes the counting of records that are put back.
func (in *Input) untake(it *item) {
	if ch := it.ch; ch != nil {
		ch.taken -= uint64(it.Records)
		ch.bytes -= uint64(len(it.Data))
	} else if c := &in.current; !c.uncounted {
		at := 0
		for _, ch := range c.from[c.Records:] {
			end := framing.End(it.Data, at)
			ch.taken--
			ch.bytes -= uint64(end - at)
			at = end + framing.TagSize
		}
		c.from = c.from[:c.Records]
	}
	in.forgetRuns(uint64(it.Records))
}
