package link

import (
	"io"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/shuffled/shuffled/internal/core/codec"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// A Delivery is the next thing for a consumer: records from one producer, or an
// event.
type Delivery struct {
	From     Endpoint
	Data     []byte
	Records  int
	Bare     bool // Data is one record without a length
	Rerouted bool

	Event *wire.Event
	Ended bool  // the producer of an elastic input has finished or is lost
	Lost  error // why it is lost
}

// current is the frame that the consumer is working on.
type current struct {
	ch       *inChan
	item     item
	assembly *block // if the frame is a fragment to be copied to it
	offset   int
	since    time.Duration
}

func (c *current) discard() {
	c.item.release()
	c.assembly.release()
	*c = current{}
}

// Take releases the last delivery and makes the next. At the end of the stream
// it returns io.EOF.
func (in *Input) Take(d *Delivery) error {
	n := in.node
	for {
		// The consumer's speed is timed outside the lock, so that waiting for
		// the lock does not count as slowness.
		busy := n.host.Now() - in.current.since
		n.lock()
		in.release(busy)
		*d = Delivery{}
		err := in.next(d)
		n.unlock()
		if in.current.ch == nil {
			return err
		}
		in.current.since = n.host.Now()
		if err := in.unpack(d); err != nil {
			in.Malformed(err)
		} else if d.Records > 0 {
			return nil
		}
	}
}

// release returns the current frame's memory and credit.
func (in *Input) release(busy time.Duration) {
	ch, it := in.current.ch, &in.current.item
	if ch == nil {
		return
	}
	cost, records := it.cost, uint64(it.records)
	in.current.discard()
	in.recordRate.Observe(records, busy)
	in.byteRate.Observe(cost, busy)
	in.drained += records
	in.stirred = true
	ch.released.Bytes += cost
	ch.released.Records += records
	if !in.cfg.DeferConfirm {
		ch.confirmed = ch.released.Records
	}
	in.retryLarge()
	ch.refill()
}

// next finds something to deliver. Data is left in current, for unpack.
func (in *Input) next(d *Delivery) error {
	if in.idleSince != 0 {
		in.idle += in.node.now - in.idleSince
		in.idleSince, in.starving = 0, false
	}
	in.setWoken(false)
	for in.err == nil && !in.done && !in.gated {
		if d.Event = in.combinedEvent(); d.Event != nil {
			return nil
		}
		if in.err != nil || in.ready.Len() == 0 {
			break
		}
		ch := in.ready.Pop()
		ch.listed = false
		if ch.blocked() || ch.queue.Len() == 0 {
			continue
		}
		found := in.takeFrom(ch, d)
		ch.list()
		if found {
			d.From = ch.from
			return nil
		}
	}
	switch {
	case in.done:
		return io.EOF
	case in.err != nil:
		return in.err
	case in.open+in.missing == 0 && !in.gated && (!in.cfg.Elastic || in.leaving):
		in.end()
		return io.EOF
	}
	in.idleSince, in.starving = in.node.now, !in.gated
	if in.serve(); in.node.woken < 2 {
		in.node.payCredit()
	}
	return ErrWouldBlock
}

func (in *Input) takeFrom(ch *inChan, d *Delivery) bool {
	front := ch.queue.Front()
	switch {
	case front.end:
		d.Lost = ch.queue.Pop().lost
		in.finish(ch)
		if d.Ended = in.cfg.Elastic && in.cfg.Events; !d.Ended {
			d.Lost = nil
		}
		return d.Ended
	case front.event != nil:
		it := ch.queue.Pop()
		ch.eventsReleased += it.cost
		ch.report()
		d.Event = in.takeEvent(ch, it.event)
		return d.Event != nil
	case front.total > len(front.data) && ch.assembly == nil && !ch.startAssembling(front.total):
		return false
	}
	in.current = current{ch: ch, item: ch.queue.Pop(), assembly: ch.assembly.retain(), offset: ch.assembled}
	it := &in.current.item
	if ch.assembly != nil {
		if ch.assembled += len(it.data); it.records > 0 {
			ch.stopAssembling()
		}
	}
	if ch.idle {
		ch.idle, in.allIdle = false, false
	}
	in.frames++
	in.noteTaken(ch, it.records)
	return true
}

func (in *Input) finish(ch *inChan) {
	ch.finished = true
	ch.setHungry(false)
	if in.open--; in.open == 0 {
		in.passed = nil // the next producers may number their barriers afresh
	}
	in.timeMoved = true
	ch.settleUp()
}

// unpack does the work on the current frame that needs no lock.
func (in *Input) unpack(d *Delivery) error {
	c := &in.current
	it := &c.item
	if it.codec != 0 {
		packed := bytebufferpool.Get()
		packed.Set(it.data[:it.packed])
		err := codec.Decompress(codec.ID(it.codec), it.data, packed.B)
		bytebufferpool.Put(packed)
		if it.codec = 0; err != nil {
			return err
		}
	}
	d.Data, d.Records, d.Bare, d.Rerouted = it.data, it.records, it.total > 0, it.rerouted
	if c.assembly != nil {
		d.Data = c.assembly.bytes()
		copy(d.Data[c.offset:], it.data)
	}
	return nil
}

// Malformed cuts off the peer that sent the current delivery.
func (in *Input) Malformed(cause error) {
	in.node.lock()
	defer in.node.unlock()
	ch := in.current.ch
	in.current.discard()
	if ch == nil || ch.peer.local {
		in.fail(errorf(ErrInvalid, "a record was changed while it was being read: %v", cause), "")
		return
	}
	ch.detach()
	ch.breakOff(&violation{ch.from.Node, cause})
	ch.peer.violate(cause)
}

// unread puts the rest of the current frame back.
func (in *Input) unread(rest []byte, records int) {
	c := &in.current
	it := c.item
	it.data, it.records = rest, records
	if it.lender != nil {
		it.lender.lent++
	}
	it.block.retain()
	c.item.data, c.item.cost = c.item.data[:len(c.item.data)-len(rest)], 0
	c.item.records -= records
	in.untake(c.ch, records)
	c.ch.queue.PushFront(it)
}
