package send

import (
	"fmt"

	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A state is how far a channel has come with its consumer: from opening to open, and from either to
// closed. One that is lost and opened again is a new channel.
type state uint8

const (
	closed  state = iota
	opening       // no record has been sent
	open
)

// An ending is how far a channel's end has come. It rises, but for an end that was sent to a consumer
// which never accepted it, and has to be sent again.
type ending uint8

const (
	notEnding ending = iota
	endQueued        // in the trunk's queue
	sealed           // in the channel's own, so nothing more joins that
	endSent
)

// A role is what a channel is to its producer. It only ever rises.
type role uint8

const (
	member  role = iota
	stopped      // the producer has ended it
	removed      // it is no longer one of the output's
)

// A wish is what a consumer wants. It only ever rises.
type wish uint8

const (
	toRead  wish = iota
	toLeave      // it wants no more unbound records
	enough       // it wants nothing more
)

// flags are independent of the states, and of each other.
type flags uint16

const (
	held       flags = 1 << iota // its consumer has asked for no records for now
	watching                     // it has asked for a mark, and has yet to get one
	aligning                     // its consumer waits for the other producers to reach a barrier
	behind                       // its queue may grow, and go to disk
	late                         // its consumer has far too much queued, and its records are kept
	reclaiming                   // it has asked for some of them back, and has yet to hear

	inDue     // trunk.due
	inAccount // its account's waiters
	inCrowded // lanes.crowded
)

// A channel is the producer's end of the lane to one consumer. A wide exchange has a million, so
// whatever only a few need at a time is in their sides.
type channel struct {
	account *account
	side    *side

	events    uint16 // the cost of those that are sent and not released
	toBarrier uint16 // of that, so much is up to a barrier which is not yet passed
	slot      uint16
	flags     flags
	state     state
	ending    ending
	role      role
	wish      wish

	index     int32 // among the output's channels, or -1
	confirmed uint64
	trunk     *trunk
}

// A side is a channel's own queue.
type side struct {
	queue  backlog
	stall  stall
	frames uint64
	tail   memory.Tail     // that records are being set aside in
	keeper *balance.Keeper // nil unless the output reroutes
	lane   Lane            // nil unless it has had to do with the disk
	loan   loan
}

func (ch *channel) to() fault.Endpoint {
	return fault.Endpoint{Node: ch.trunk.node, Subtask: int(ch.trunk.consumers[ch.slot])}
}

// maySend reports whether the consumer takes records, as far as it has credit.
func (ch *channel) maySend() bool {
	return ch.state == open && ch.flags&(held|reclaiming) == 0 && ch.toBarrier == 0
}

// flows reports whether the channel's next record may go without joining its own queue.
func (ch *channel) flows() bool { return ch.maySend() && ch.queued() == 0 }

func (ch *channel) queued() int {
	if ch.side == nil {
		return 0
	}
	return ch.side.queue.Len()
}

func (ch *channel) sideline() *side {
	ch.impede()
	if o := ch.trunk.out; ch.side == nil {
		ch.side, o.spare = o.spare, nil
		if ch.side == nil {
			ch.side = new(side)
		}
		ch.side.queue.channel, ch.side.queue.Total = ch, &o.queued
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
	s.tail.Drop()
	if len(t.channels) <= maxOwn || s.keeper != nil || s.lane != nil || s.queue.awaited || ch.indebted() || !t.out.route.binds() {
		return
	}
	sum := ch.past()
	sum.frames, sum.blocked = sum.frames+s.frames, sum.blocked.Plus(s.stall.total)
	ring := s.queue.Queue.Queue
	*s = side{}
	s.queue.Queue.Queue = ring
	ch.side, t.out.spare = nil, s
	t.sides--
}

// enqueue takes a segment over.
func (ch *channel) enqueue(s queue.Segment) {
	s.Target = nil
	if s.Kind == queue.End {
		if ch.ending >= sealed {
			return
		}
		ch.ending = sealed
	}
	if ch.state == closed {
		ch.trunk.out.discard(&s, 1)
		return
	}
	ch.sideline().queue.Add(s)
	if s.Kind == queue.Piece { // it has been in no bundle, so nothing else has looked
		ch.checkCrowding()
	}
}

// setAside queues a copy of a record. They are packed, so that the memory of a stopped consumer's
// records is in proportion to their size.
func (ch *channel) setAside(record []byte) {
	o, s := ch.trunk.out, ch.sideline()
	data, page := s.tail.Add(o.arena, framing.Size(len(record)), min(s.queue.Bytes-s.queue.Away, o.env.BufferSize/4))
	framing.Put(data, record)
	s.queue.Add(queue.Segment{Data: data, Page: page.Retain(), Records: 1})
}

// Attend has the channel pumped when its link's turn is next free.
func (ch *channel) Attend(w *work.List) {
	if t := ch.trunk; ch.flags&inDue == 0 {
		ch.flags |= inDue
		t.due.Push(ch)
		t.post(w)
	}
}

// end sends the end marker behind what the channel has been given. The output waits for kept records
// to be confirmed, so a consumer that has some is told first: it may take no notice of the marker.
func (ch *channel) end(w *work.List) {
	if ch.ending == notEnding {
		if ch.keeper() != nil {
			ch.notify(w, wire.EventDrained)
		}
		ch.ending = endQueued
		ch.trunk.out.route.withdraw(ch)
		ch.trunk.push(w, queue.Segment{Kind: queue.End, Target: ch})
	}
}

// cancel tells the consumer why the channel is about to be closed.
func (ch *channel) cancel(w *work.List, why *wire.Abort) {
	t := ch.trunk
	t.cancels = append(t.cancels, cancel{why, ch.slot})
	t.post(w)
}

// drop gives up one channel, and no more.
func (ch *channel) drop(w *work.List, err error) {
	if ch.state != closed {
		ch.cancel(w, fault.Message(err))
		ch.close(w)
		ch.stopKeeping()
	}
}

// lose deals with a channel that has broken off.
func (ch *channel) lose(w *work.List, err error) {
	switch o := ch.trunk.out; {
	case o.phase == done:
		ch.close(w)
	case o.route.reroutes() && survivable(err):
		ch.replace(w, err)
	default:
		o.route.lose(w, ch, err)
	}
}

// close closes the channel at this end, and frees what it had waiting.
func (ch *channel) close(w *work.List) {
	t, o := ch.trunk, ch.trunk.out
	switch ch.state {
	case closed:
		return
	case opening:
		o.opening--
	case open:
		t.open--
		ch.account.channels.Add(-1)
	}
	ch.state = closed
	ch.setLate(false)
	ch.setReclaiming(false)
	ch.impede()
	o.unconfirmed -= ch.sent().Records - ch.confirmed
	o.route.withdraw(ch)
	if s := ch.side; s != nil {
		if s.lane != nil {
			s.lane.Close()
		}
		s.queue.Drop()
		ch.clearDebt(w)
		s.stall.set(notBlocked, w.Now)
		o.relieve(w, &s.queue)
		ch.tidy()
	}
	o.live--
	t.live--
	if t.live == 0 {
		t.close(w)
	}
}

// awaited returns the error for a consumer that has not appeared in time.
func (ch *channel) awaited() error {
	why, cfg := "it has not been opened there", &ch.trunk.out.cfg
	if err := ch.trunk.port.trouble(); err != nil {
		why = fmt.Sprintf("that node is out of reach: %v", err)
	}
	return fault.Errorf(fault.ErrTimeout, "waited %v for consumer %s of exchange %q; %s", cfg.OpenTimeout, ch.to(), cfg.Exchange, why)
}
