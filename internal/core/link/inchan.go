package link

import (
	"bytes"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/core/checked"
	"github.com/shuffled/shuffled/internal/core/fifo"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// An item is what a channel has for its consumer: a data frame, an event, or the
// channel's end.
type item struct {
	data     []byte
	block    *block   // nil if data is outside the pool
	lender   *outChan // set if block is a local producer's
	cost     uint64
	records  int // that end in it
	total    int // the length of the record that it is a fragment of
	packed   int // how much of data is filled, until codec has unpacked it
	codec    uint8
	rerouted bool

	event *wire.Event
	end   bool
	lost  error // why it is the end, unless the producer finished
}

func (it *item) release() {
	if it.lender != nil {
		it.lender.lent--
	} else if checked.Enabled {
		checked.Poison(it.data)
	}
	it.block.release()
	it.data, it.block, it.lender = nil, nil, nil
}

// An inChan is the consumer's end of a channel.
type inChan struct {
	peer     *peer
	id       uint32
	key      key
	from     Endpoint
	in       *Input // nil while parked
	declared string

	parked     bool
	detached   bool // the producer's end is gone, or has been told all
	orphanedAt time.Duration

	// What has arrived.
	queue          fifo.Queue[item]
	partial, total int // bytes to come of a record in fragments, and its length
	eventsReceived uint64
	barriers       int // arrived and not yet passed
	ended          bool
	bytes, frames  uint64

	grantor

	// What the consumer has taken.
	listed         bool // is in in.ready
	paused         bool
	aligned        bool // is stopped at in.barrier
	overBudget     bool // waits to assemble a large record
	assembly       *block
	assembled      int
	taken          uint64 // records
	confirmed      uint64
	eventsReleased uint64
	eventTime      int64
	idle           bool
	finished       bool
}

func (ch *inChan) handle(f *wire.Frame) error {
	switch {
	case f.Kind == wire.KindCancel:
		ch.lose(&remoteError{"producer", ch.from, f.Abort()})
		return nil
	case ch.ended:
		return errorf(ErrProtocol, "it goes on after the end of channel %d", ch.id)
	case f.Kind == wire.KindDeclare:
		ch.declared = wire.Printable(string(f.Payload))
		if ch.in != nil {
			ch.in.compare(ch)
		}
		return nil
	case f.Kind == wire.KindEnd:
		return ch.handleEnd(f.Records())
	case ch.in == nil:
		return errorf(ErrProtocol, "it uses channel %d before that is accepted", ch.id)
	case f.Kind == wire.KindEvent:
		return ch.handleEvent(f.Event())
	case f.Kind == wire.KindBacklog:
		return ch.handleBacklog(f.Backlog())
	}
	ch.endEpoch()
	ch.refill()
	return nil
}

func (ch *inChan) handleEnd(records uint64) error {
	if got := ch.ledger.Spent().Records; records != got || ch.partial > 0 {
		return errorf(ErrProtocol, "it ends channel %d after %d records, and %d have begun to arrive", ch.id, records, got)
	}
	ch.ended = true
	ch.push(item{end: true})
	if ch.in != nil {
		ch.endEpoch()
		ch.in.serve()
	}
	return nil
}

func (ch *inChan) handleEvent(e wire.Event) error {
	cost, inFlight := wire.EventCost(len(e.Data)), ch.eventsReceived-ch.eventsReleased
	switch {
	case inFlight > 0 && inFlight+cost > wire.EventWindow:
		return errorf(ErrProtocol, "it overruns the event window of channel %d", ch.id)
	case ch.partial > 0 || e.Type < wire.EventBarrier || e.Type > wire.EventDrained:
		return errorf(ErrProtocol, "an event of type %d has no place on channel %d", e.Type, ch.id)
	}
	ch.eventsReceived += cost
	e.Data = bytes.Clone(e.Data)
	ch.push(item{event: &e, cost: cost})
	if e.Type == wire.EventBarrier {
		ch.barriers++
		ch.endEpoch()
		ch.in.serve()
	}
	return nil
}

// charge returns the credit that a data frame spends.
func (ch *inChan) charge(f *wire.Frame) credit.Amount {
	a := credit.Amount{Bytes: wire.DataCost(int(f.Size))}
	if f.Flags&wire.FlagFragment == 0 {
		a.Records = uint64(f.Count)
	} else if ch.partial == 0 {
		a.Records = 1
	}
	return a
}

// admit checks a data frame's header, before any memory is spent on it.
func (ch *inChan) admit(f *wire.Frame) error {
	if err := ch.ledger.Check(ch.charge(f)); err != nil {
		return err
	}
	fragment := f.Flags&wire.FlagFragment != 0
	if ch.partial > 0 && (!fragment || f.Count != uint32(ch.total) || int(f.Size) > ch.partial) {
		return errorf(ErrProtocol, "a frame does not continue the record begun on channel %d", ch.id)
	}
	if n := ch.peer.node; fragment && uint64(f.Count) > uint64(n.cfg.MaxRecord) {
		err := errorf(ErrTooLarge, "a record of %d bytes from producer %s is over the limit of %d on node %q",
			f.Count, ch.from, n.cfg.MaxRecord, n.cfg.Name)
		ch.refuse(err)
		ch.breakOff(err)
	}
	return nil
}

// arrive queues an admitted data frame whose payload is in it.
func (ch *inChan) arrive(f *wire.Frame, it item) error {
	charge := ch.charge(f)
	if err := ch.ledger.Spend(charge); err != nil {
		it.release()
		return err
	}
	ch.unback(ch.backed - min(ch.backed, ch.ledger.Available().Bytes))
	it.cost, it.records, it.rerouted = charge.Bytes, int(f.Count), f.Flags&wire.FlagRerouted != 0
	if f.Flags&wire.FlagFragment != 0 {
		if ch.partial == 0 {
			ch.partial, ch.total = int(f.Count), int(f.Count)
		}
		ch.partial -= int(f.Size)
		if it.total, it.records = ch.total, 0; ch.partial == 0 {
			it.records = 1
		}
	}
	ch.bytes += uint64(f.Size)
	ch.frames++
	ch.push(it)
	return nil
}

func (ch *inChan) push(it item) {
	ch.queue.Push(it)
	ch.list()
}

func (ch *inChan) blocked() bool { return ch.paused || ch.aligned || ch.overBudget }

// list gives the channel a turn to be read, if it has anything.
func (ch *inChan) list() {
	if in := ch.in; in != nil && !ch.listed && ch.queue.Len() > 0 && !ch.blocked() {
		ch.listed = true
		in.ready.Push(ch)
		in.wake()
	}
}

func (ch *inChan) detach() {
	if !ch.detached {
		ch.detached = true
		ch.peer.ins.delete(ch.id)
	}
}

// sendLast sends the channel's last frame, behind its last marks.
func (ch *inChan) sendLast(f wire.Frame) {
	if !ch.detached {
		ch.tell()
		ch.peer.send(f)
		ch.detach()
	}
}

func (ch *inChan) refuse(err error) { ch.sendLast(abortFor(err).Frame(wire.KindRefuse, ch.id)) }

// lose deals with a producer that has gone. After its end marker that is no
// loss, since all its records are here.
func (ch *inChan) lose(err error) {
	ch.detach()
	switch {
	case ch.in == nil:
		ch.unpark()
	case !ch.ended:
		ch.breakOff(err)
	default:
		ch.settleUp()
	}
}

// breakOff fails the input or, if that is elastic, ends this channel with err.
func (ch *inChan) breakOff(err error) {
	in := ch.in
	if !in.cfg.Elastic {
		in.fail(err, ch.from.Node)
		return
	}
	if in.err != nil || ch.finished {
		return
	}
	ch.drop()
	if ch.aligned {
		if in.aligned--; in.aligned == 0 {
			in.barrier = nil
		}
	}
	ch.ended, ch.paused, ch.aligned, ch.overBudget = true, false, false, false
	ch.push(item{end: true, lost: err})
	in.retryLarge()
	in.serve()
}

// drop frees all that the channel holds.
func (ch *inChan) drop() {
	for ch.queue.Len() > 0 {
		it := ch.queue.Pop()
		it.release()
	}
	ch.stopAssembling()
	ch.endEpoch()
}
