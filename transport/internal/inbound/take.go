package inbound

import (
	"io"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Delivery is the next thing for a consumer: records, or an event.
type Delivery struct {
	Data    []byte
	Records int
	// Gap is zero if the records are all From's. Otherwise each is followed by so many
	// bytes that tell [Delivery.Source] whose it is.
	Gap      int
	From     fault.Endpoint
	Bare     bool // Data is one record without a length
	Rerouted bool

	Event *wire.Event
	Ended bool  // the producer has finished or is lost
	Lost  error // why it is lost

	sources []*channel
}

// Source returns the producer of the record that ends at the given offset.
func (d *Delivery) Source(end int) fault.Endpoint {
	if d.Gap == 0 || end == 0 {
		return d.From
	}
	return d.sources[framing.Tag(d.Data, end)].origin.From
}

// current is the item that the consumer is working on.
type current struct {
	item
	from      []*channel   // of each record, if they are mixed and have been counted
	uncounted bool         // they are mixed, and are counted when they have been read
	assembly  *memory.Page // if the item is a fragment to be copied to it
	offset    int
	kept      bool // the consumer holds some of it
	since     time.Duration
}

func (c *current) discard() {
	if checked.Enabled && !c.Lent && !c.kept && !c.Page.Large() {
		checked.Poison(c.Data)
	}
	c.Release()
	c.assembly.Release()
	clear(c.from)
	*c = current{from: c.from[:0]}
}

// Take releases the last delivery and makes the next. At the end of the stream it returns
// io.EOF.
func (in *Input) Take(d *Delivery) error {
	for {
		// The consumer's speed is timed outside the lock, so that waiting for the lock does
		// not count as slowness.
		w := in.lock()
		in.release(w, w.Now-in.current.since)
		*d = Delivery{}
		err := in.next(w, d)
		in.unlock(w)
		if in.current.account == nil {
			return err
		}
		in.current.since = in.env.Clock.Now()
		if err := in.unpack(d); err != nil {
			in.Malformed(err)
		} else if d.Records > 0 {
			return nil
		}
	}
}

// release returns the current item's memory and credit.
func (in *Input) release(w *work.List, busy time.Duration) {
	c := &in.current
	if c.account == nil {
		return
	}
	if !in.over() {
		in.lender.Observe(credit.Amount{Bytes: max(c.cost.Bytes, uint64(len(c.Data))), Records: uint64(c.Records)}, busy)
		if in.read += c.cost.Bytes; in.read > 2*in.backedAt && in.backedAt < 1<<24 {
			in.back()
		}
		in.confirmRead(w)
		in.repay(w, &c.item)
	}
	large := c.assembly != nil || c.Page.Large() && c.Records > 0
	if c.discard(); large {
		in.retryLarge(w)
	}
}

// repay gives back what an item that is done with was charged.
func (in *Input) repay(w *work.List, it *item) {
	if it.aside {
		it.ch.discharge(w, it.cost.Bytes)
	} else if it.cost != (credit.Amount{}) {
		in.lender.Release(&it.account.Account, it.cost)
	}
	it.cost, it.aside = credit.Amount{}, false
}

// next finds something to deliver. Records are left in current, for unpack.
func (in *Input) next(w *work.List, d *Delivery) error {
	if in.idleSince != 0 {
		in.stopIdling(w)
	}
	in.setWoken(false)
	for !in.over() && !in.gated {
		if d.Event = in.combinedEvent(w); d.Event != nil {
			return nil
		}
		if in.onlyIsOver() && in.open+in.missing > 0 {
			return ErrProducerEnded
		}
		it, ok := in.pop(w)
		if !ok {
			break
		}
		if in.take(w, it, d) {
			return nil
		}
	}
	switch {
	case in.err != nil:
		return in.err
	case in.done:
		return io.EOF
	case in.gated:
	case in.open+in.missing == 0 && (!in.cfg.Elastic || in.leaving):
		in.done = true
		in.free()
		return io.EOF
	default:
		in.lender.Starve()
	}
	in.idleSince = w.Now
	if in.settle(w); in.place.Crowd.woken.Load() == 0 {
		for _, a := range in.accounts {
			if a.posted == soon || a.inlet.Owes() {
				w.Do((*dispatch.Pay)(a.inlet))
			}
		}
	}
	return fault.ErrWouldBlock
}

// pop returns the next item that may be read. What was set aside is older than the queue.
func (in *Input) pop(w *work.List) (item, bool) {
	for !in.over() {
		if it, ok := in.popAside(w); ok {
			return it, true
		}
		var it item
		switch {
		case in.markers.Len() > 0 && in.markers.Front().after <= in.popped:
			m := in.markers.Pop()
			if it.Kind, it.Count, it.ch, it.account = dispatch.ItemEnd, m.records, m.ch, m.ch.account; m.event != nil {
				it.Kind, it.Other = dispatch.ItemEvent, m.event
			}
		case in.queue.Len() > 0:
			it = in.queue.Pop()
			in.popped++
		default:
			return it, false
		}
		if it.account.diverted == 0 && in.only == nil || in.sift(w, &it) {
			return it, true
		}
	}
	return item{}, false
}

// take acts on an item, and reports whether the consumer is to see it.
func (in *Input) take(w *work.List, it item, d *Delivery) bool {
	ch := it.ch
	switch it.Kind {
	case dispatch.ItemMixed:
		in.takeMixed(it)
		d.Gap, d.sources = framing.TagSize, it.account.channels
		return true
	case dispatch.ItemRun:
		if !in.takeRun(w, it) {
			return false
		}
	case dispatch.ItemEvent:
		if d.Event = in.takeEvent(w, ch, it.Other.(*wire.Event)); d.Event == nil {
			return false
		}
	case dispatch.ItemEnd:
		if ch.fold(); it.Count != ch.taken {
			in.violated(w, ch.account, fault.Errorf(fault.ErrProtocol, "it ends channel %d after %d records, and %d have arrived", ch.origin.Trunk, it.Count, ch.taken))
			return false
		}
		fallthrough
	default:
		lost, _ := it.Other.(error)
		if it.Kind == dispatch.ItemClosed && lost == nil {
			ch.freeTag()
			return false
		}
		if in.finish(w, ch); !in.cfg.Ends && (!in.cfg.Elastic || !in.cfg.Events) {
			return false
		}
		d.Ended, d.Lost = true, lost
	}
	d.From = ch.origin.From
	return true
}

func (in *Input) takeMixed(it item) {
	c, data, channels := &in.current, it.Data, it.account.channels
	framing.Warm(data[:min(len(data), 8<<10)])
	if c.item, c.uncounted = it, !in.cfg.DeferConfirm && in.idles == 0; c.uncounted {
		if fresh := it.account.fresh; int(it.Records) > len(fresh)/16 {
			framing.Warm(fresh)
		}
		in.delivered += uint64(it.Records)
		return
	}
	from := c.from
	for at := 0; at < len(data); {
		_, end := framing.Short(data, at)
		if end > len(data) {
			end = framing.End(data, at)
		}
		ch := channels[framing.Tag(data, end)]
		ch.fold()
		ch.taken++
		ch.bytes += uint64(end - at)
		if ch.is(idle) {
			in.setIdle(ch, false)
		}
		from, at = append(from, ch), end+framing.TagSize
	}
	c.from = from
	if !in.cfg.DeferConfirm {
		in.delivered += uint64(len(from))
		return
	}
	for _, ch := range from {
		in.noteRun(ch, 1)
	}
}

func (in *Input) takeRun(w *work.List, it item) bool {
	c, ch := &in.current, it.ch
	if it.Total > it.Size && !ch.assemble(w, &it) {
		return false
	}
	c.item = it
	ch.fold()
	ch.taken += uint64(it.Records)
	ch.bytes += uint64(len(it.Data))
	if ch.is(idle) {
		in.setIdle(ch, false)
	}
	in.noteRun(ch, uint64(it.Records))
	return true
}

func (in *Input) finish(w *work.List, ch *channel) {
	ch.fold()
	in.leaveTime(ch)
	in.markIdle(ch, false)
	ch.flags |= finished
	if in.open--; in.open == 0 {
		in.passed = nil // the next producers may number their barriers afresh
	}
	ch.settleUp(w)
}

// unpack does the work on the current item that needs no lock.
func (in *Input) unpack(d *Delivery) error {
	c := &in.current
	if c.Codec != 0 {
		packed, page := memory.Copy(c.Data[:c.Packed])
		err := codec.Decompress(codec.ID(c.Codec), c.Data, packed)
		page.Release()
		if c.Codec = 0; err != nil {
			return err
		}
	}
	d.Data, d.Records, d.Bare, d.Rerouted = c.Data, int(c.Records), c.Total > 0, c.Rerouted
	switch {
	case c.assembly != nil:
		d.Data = c.assembly.Bytes()
		copy(d.Data[c.offset:], c.Data)
	case c.Total > c.Size: // it lies in its record's own memory
		d.Data = c.Page.Bytes()[:c.Total]
	}
	return nil
}

// Malformed cuts off the peer that sent the current delivery.
func (in *Input) Malformed(cause error) {
	w := in.lock()
	defer in.unlock(w)
	a := in.current.account
	if in.current.discard(); a == nil || a.inlet.Local() {
		in.fail(w, fault.Errorf(fault.ErrInvalid, "a record was changed while it was being read: %v", cause), "")
		return
	}
	in.violated(w, a, cause)
}

// violated gives up the channels of a peer that has broken the protocol, and cuts it off.
func (in *Input) violated(w *work.List, a *account, cause error) {
	for _, ch := range a.channels {
		if ch != nil && !ch.is(finished) {
			ch.breakOff(w, &fault.Violation{Peer: ch.origin.From.Node, Err: cause})
		}
	}
	w.Do(work.Func(func(w *work.List) { a.inlet.Violate(w, cause) }))
}
