package recv

import (
	"fmt"
	"io"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Delivery is the next thing for a consumer: records, or an event.
type Delivery struct {
	Records int
	// The records are a run of From's in Data, or else of any producers, at Places in Pages.
	Data     []byte
	Places   []framing.Place
	Pages    [][]byte
	From     fault.Endpoint
	Bare     bool // Data is one record without a length
	Rerouted bool

	Event     *wire.Event
	Overtaken *Overtaken // nil unless the event is a barrier that has not waited its turn
	Ended     bool       // the producer has finished or is lost
	Lost      error      // why it is lost

	sources []*channel
}

// Source returns the producer of the record at one of the places.
func (d *Delivery) Source(p framing.Place) fault.Endpoint { return d.sources[p.Tag()].origin.From }

// current is the item that the consumer is working on.
type current struct {
	item
	assembly *memory.Page // if the item is a fragment to be copied to it
	offset   int
	kept     bool // the consumer holds some of it
	since    time.Duration
}

// passLoanOn leaves the item a plain reference, since another now answers for any loan.
func (c *current) passLoanOn() {
	if c.tenure == onLoan {
		c.tenure = shared
	}
}

func (c *current) discard() {
	if checked.Enabled && c.tenure == sole && !c.kept {
		checked.Poison(c.data)
		for i := 0; c.list != nil && i < len(c.list.places); i++ {
			checked.Poison(c.list.places[i].In(c.list.memory))
		}
	}
	c.release()
	c.assembly.Release()
	*c = current{}
}

// Take releases the last delivery and makes the next. At the end of the stream it returns io.EOF.
func (in *Input) Take(d *Delivery) error {
	for {
		// The consumer's speed is timed outside the lock, so that waiting for the lock does not count
		// as slowness.
		w := in.lock()
		in.release(w, w.Now-in.current.since)
		*d = Delivery{}
		err := in.next(w, d)
		in.setStalled(w, false)
		if err == nil {
			in.expectReturn(w)
		}
		in.unlock(w)
		if in.current.account == nil {
			return err
		}
		in.current.since = in.env.Clock.Now()
		if err := in.current.show(d); err != nil {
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
		in.lender.Observe(credit.Amount{Bytes: max(c.cost.Bytes, uint64(len(c.data))), Records: uint64(c.records)}, busy)
		in.read += c.cost.Bytes
		if in.read > 2*in.backedAt && in.backedAt < rampBytes {
			in.back()
		}
		in.countRead(w)
		in.repay(w, &c.item)
	}
	large := c.assembly != nil || c.page.Large() && c.records > 0
	c.discard()
	if large {
		in.retryLarge(w)
	}
}

// next finds something to deliver. Records are left in current, for show.
func (in *Input) next(w *work.List, d *Delivery) error {
	if in.idleSince != 0 {
		in.stopIdling(w)
	}
	in.setWoken(false)
	var it item
	for !in.over() && !in.gated {
		if in.censusDue() && in.overtakeIfDue(w, d) {
			return nil
		}
		d.Event = in.combinedEvent(w)
		if d.Event != nil {
			return nil
		}
		if in.onlyIsOver() && in.open+in.missing > 0 {
			return ErrProducerEnded
		}
		if !in.pop(w, &it) {
			break
		}
		if in.take(w, &it, d) {
			return nil
		}
	}
	switch {
	case in.err != nil:
		return in.err
	case in.done:
		return in.end()
	case in.gated:
	case in.open+in.missing == 0 && (!in.cfg.Elastic || in.leaving):
		in.done = true
		in.free()
		return in.end()
	default:
		in.lender.Starve()
	}
	in.idleSince = w.Now
	in.settle(w)
	if in.place.Crowd.woken.Load() == 0 { // nobody is about to add to what is owed
		for _, a := range in.accounts {
			a.from.reporter.pay(w)
		}
	}
	return fault.ErrWouldBlock
}

// end returns what an input that is done has to say.
func (in *Input) end() error {
	if in.lost != nil && in.enough == nil {
		return in.lost
	}
	return io.EOF
}

// pop takes the next item that may be read. What was set aside is older than the queue.
func (in *Input) pop(w *work.List, it *item) bool {
	for !in.over() {
		switch {
		case in.popAside(w, it):
			return true
		case in.markers.Len() > 0 && in.markers.Front().after <= in.popped:
			m := in.markers.Pop()
			*it = m.item()
		case in.queue.Len() > 0:
			*it = in.queue.Pop()
			in.popped++
		default:
			return false
		}
		if it.account.diverted == 0 && in.only == anyProducer || in.sift(w, it) {
			return true
		}
	}
	return false
}

// take acts on an item, and reports whether the consumer is to see it.
func (in *Input) take(w *work.List, it *item, d *Delivery) (seen bool) {
	ch := it.ch
	switch it.kind {
	case aList:
		in.takeList(it)
		d.sources = it.account.channels
		return true
	case aRun:
		seen = in.takeRun(w, it)
	case anEvent:
		d.Event = in.takeEvent(w, it)
		seen = d.Event != nil
	case aClose:
		ch.freeTag()
	default:
		if read := ch.count().records; it.kind == anEnd && it.count != read {
			in.violated(w, ch.account, fault.Errorf(fault.ErrProtocol, "it ends channel %d after %d records, and %d have arrived", ch.origin.Trunk, it.count, read))
			return false
		}
		in.finish(w, ch)
		seen = in.cfg.Ends || in.cfg.Elastic && in.cfg.Events
		if seen {
			d.Ended, d.Lost = true, it.lost
		} else if it.lost != nil && in.lost == nil {
			in.lost = &fault.Failure{Peer: ch.origin.From.Node, Err: fmt.Errorf("the stream of producer %s was cut short: %w", ch.origin.From, it.lost)}
		}
	}
	if seen {
		d.From = ch.origin.From
	}
	return seen
}

func (in *Input) takeList(it *item) {
	it.account.warmCounts(it.list.places)
	in.current.item = *it
	if !in.cfg.DeferConfirm && !in.times.AnyIdle() { // the channels are left out of the cache
		in.delivered += uint64(it.records)
		return
	}
	for _, p := range it.list.places {
		ch := it.account.channels[p.Tag()]
		in.times.Record(&ch.time)
		in.noteRun(ch, 1)
	}
}

func (in *Input) takeRun(w *work.List, it *item) bool {
	if it.partial() && !it.ch.assemble(w, it) {
		return false
	}
	in.current.item = *it
	in.times.Record(&it.ch.time)
	in.noteRun(it.ch, uint64(it.records))
	return true
}

func (in *Input) finish(w *work.List, ch *channel) {
	in.times.Leave(&ch.time)
	ch.stage = finished
	ch.listArrival()
	in.open--
	ch.settleUp(w)
}

// show does the work on the item that needs no lock, and says where its records are.
func (c *current) show(d *Delivery) error {
	d.Records = int(c.records)
	if l := c.list; l != nil {
		d.Places, d.Pages = l.places, l.memory
		return nil
	}
	if c.codec != codec.None {
		if err := unpackInPlace(c.codec, c.data, int(c.packed)); err != nil {
			return err
		}
	}
	d.Data, d.Bare, d.Rerouted = c.data, c.total > 0, c.rerouted
	switch {
	case c.assembly != nil:
		d.Data = c.assembly.Bytes()
		copy(d.Data[c.offset:], c.data)
	case c.partial():
		d.Data = c.page.Bytes()[:c.total]
	}
	return nil
}

// Malformed cuts off the peer that sent the current delivery.
func (in *Input) Malformed(cause error) {
	w := in.lock()
	defer in.unlock(w)
	a := in.current.account
	if a != nil && !in.over() { // an elastic input goes on
		in.repay(w, &in.current.item)
	}
	in.current.discard()
	if a == nil || a.from.local {
		in.fail(w, fault.Errorf(fault.ErrInvalid, "a record was changed while it was being read: %v", cause), "")
		return
	}
	in.violated(w, a, cause)
}

// violated gives up the channels of a peer that has broken the protocol, and cuts it off.
func (in *Input) violated(w *work.List, a *account, cause error) {
	for _, ch := range a.channels {
		if ch != nil && ch.stage == reading {
			ch.breakOff(w, &fault.Violation{Peer: ch.origin.From.Node, Err: cause})
		}
	}
	w.Do(work.Func(func(w *work.List) { a.from.link.Violate(w, cause) }))
}
