package link

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/framing"
	"github.com/shuffled/shuffled/internal/wire"
)

// Slices is the number of frames that a consumer's window is cut into. The
// consumer returns credit for one while it still has the others to work on.
const Slices = 8

type state uint8

const (
	closed  state = iota
	opening       // no record has been sent, so it can start over at no cost
	open
)

// An outChan is the producer's end of a channel. On a load-routed output it
// opens again after its consumer has left or been lost, in case it comes back.
type outChan struct {
	out   *Output
	to    Endpoint
	lane  lane
	queue backlog
	keeper

	removed  bool
	reopened bool
	openedAt time.Duration
	lent     int // frames of this output's memory that a local consumer holds
	stall    stall
	total    struct{ records, bytes, frames, confirmed uint64 }

	outSession
}

// outSession is what starts from zero each time a channel opens.
type outSession struct {
	peer  *peer
	id    uint32
	state state

	ledger              credit.Ledger
	window              credit.Amount
	released, confirmed uint64
	eventsSent          uint64
	eventsReleased      uint64

	need       uint64 // asked for since the last frame was sent; zero if nothing
	backlogDue bool   // is in peer.backlogs
	gatedOn    *peer  // is in that peer's gated
	lastFrame  uint64 // the log no longer holds its data once this is acknowledged

	leaving, ending, endSent bool
}

func (o *Output) newChannel(to Endpoint) (*outChan, error) {
	ch := &outChan{out: o, to: to}
	ch.lane.init(ch)
	ch.queue.owner = ch
	if o.cfg.Reroute {
		var err error
		if ch.keepShare, err = o.node.cfg.Pool.Open(keptBuffers); err != nil {
			return nil, err
		}
	}
	return ch, nil
}

func (ch *outChan) start() {
	ch.openedAt, ch.ending = ch.out.node.now, false
	ch.connect()
	ch.peer.dialAfresh()
}

// connect asks the consumer's node for a new channel.
func (ch *outChan) connect() {
	o := ch.out
	ch.detach()
	p := o.node.peer(ch.to.Node)
	if p.lastOut == math.MaxUint32 && !p.local {
		p.fail(errorf(ErrLimit, "the link to node %q has used up its channel numbers", p.name), true)
		p = o.node.peer(ch.to.Node)
	}
	p.lastOut++
	ch.outSession = outSession{peer: p, id: p.lastOut, state: opening, ending: ch.ending}
	o.opening++
	p.outs[ch.id] = ch
	p.send(wire.Open{Producer: uint64(o.cfg.Subtask), Consumer: uint64(ch.to.Subtask), Exchange: o.cfg.Exchange}.Frame(ch.id))
	ch.declare()
	ch.pump()
}

func (ch *outChan) declare() {
	if text := ch.out.declared; text != "" {
		ch.peer.send(wire.Frame{Kind: wire.KindDeclare, Channel: ch.id, Payload: []byte(text)})
	}
}

// detach closes the channel at this end.
func (ch *outChan) detach() {
	if ch.state == closed {
		return
	}
	if ch.state == opening {
		ch.out.opening--
	}
	delete(ch.peer.outs, ch.id)
	ch.state, ch.gatedOn, ch.backlogDue = closed, nil, false
	ch.stall.set(NotBlocked, ch.out.node.now)
}

// discard closes the channel and frees what it had on its way.
func (ch *outChan) discard() {
	if ch.state != closed && ch.lastFrame > ch.peer.acked {
		ch.peer.scrub(ch.id)
	}
	ch.detach()
}

// cancel closes the channel and tells the consumer why.
func (ch *outChan) cancel(err error) {
	ch.discard()
	ch.peer.send(abortFor(err).Frame(wire.KindCancel, ch.id))
}

// lose deals with a channel that has broken off.
func (ch *outChan) lose(err error) {
	o := ch.out
	ch.discard()
	switch {
	case o.err != nil:
	case o.done:
		ch.retireOrReopen()
	case o.reroutes() && !errors.Is(err, ErrMismatch) && !errors.Is(err, ErrTooLarge) && !errors.Is(err, ErrLimit):
		o.node.cfg.Logger.Info("consumer lost", "exchange", o.cfg.Exchange, "consumer", ch.to.Subtask,
			"peer", ch.to.Node, "rerouted", ch.kept.records, "cause", err)
		ch.reroute()
		ch.retireOrReopen()
	default:
		o.fail(err, ch.to.Node)
	}
}

func (ch *outChan) retireOrReopen() {
	o := ch.out
	ch.queue.drop()
	switch {
	case ch.removed:
		o.retiring = remove(o.retiring, ch)
		ch.stopKeeping()
	case !o.ended && !o.node.closing:
		ch.reopened, ch.ending, ch.openedAt = true, false, o.node.now
		ch.connect()
	}
	o.schedule()
}

// expire deals with a channel whose consumer has not appeared in time.
func (ch *outChan) expire() {
	o := ch.out
	err := ch.awaited()
	switch {
	case o.policy == nil:
		o.fail(err, ch.to.Node)
	case o.done || ch.removed:
		ch.cancel(err)
		ch.retireOrReopen()
	}
}

func (ch *outChan) awaited() error {
	why := "it has not been opened there"
	if p := ch.peer; !p.local && p.conn == nil {
		why = fmt.Sprintf("that node is out of reach: %v", p.lastErr)
	}
	return errorf(ErrTimeout, "waited %v for consumer %s of exchange %q; %s",
		ch.out.node.cfg.OpenTimeout, ch.to, ch.out.cfg.Exchange, why)
}

// end sends the end marker behind what is queued.
func (ch *outChan) end() {
	ch.ending = true
	ch.pump()
}

// pump sends as much of the queue as credit and the watermark allow.
func (ch *outChan) pump() {
	if ch.state == closed {
		return
	}
	q, now := &ch.queue, ch.out.node.now
	cause, sent := NotBlocked, 0
	for q.Len() > 0 && cause == NotBlocked {
		before := q.records
		if s := q.Front(); s.event != nil {
			cause = ch.sendEvent(s.event)
		} else {
			cause = ch.sendData(s)
		}
		sent += before - q.records
	}
	if sent > 0 {
		q.observe(sent, now)
	}
	ch.stall.set(cause, now)
	ch.out.drained(q)
	if ch.ending && !ch.endSent && q.Len() == 0 {
		ch.endSent = true
		ch.sendInOrder(wire.End(ch.id, ch.ledger.Spent().Records), nil)
		ch.endEpoch()
		ch.peer.flushNow()
	}
}

func (ch *outChan) sendInOrder(f wire.Frame, b *block) {
	p := ch.peer
	p.enqueue(&f, b)
	ch.lastFrame = p.acked + uint64(p.log.Len())
}

func (ch *outChan) sendEvent(e *wire.Event) Cause {
	cost, inFlight := wire.EventCost(len(e.Data)), ch.eventsSent-ch.eventsReleased
	if ch.state != open || inFlight > 0 && inFlight+cost > wire.EventWindow {
		return NoCredit
	}
	ch.queue.pop()
	ch.eventsSent += cost
	ch.sendInOrder(e.Frame(ch.id), nil)
	ch.peer.flushNow()
	if e.Type == wire.EventBarrier {
		// The consumer will not read past it for a while. Its credit is better
		// used by the channels that still owe theirs.
		ch.endEpoch()
	}
	return NotBlocked
}

func (ch *outChan) sendData(s *segment) Cause {
	size, records, cause := ch.fit(s)
	if cause != NotBlocked {
		return cause
	}
	p, n := ch.peer, ch.out.node
	f := wire.Frame{Kind: wire.KindData, Channel: ch.id, Size: uint32(size), Count: uint32(records)}
	if !p.local {
		f.Codec = uint8(ch.out.cfg.Codec)
	}
	if s.rerouted {
		f.Flags = wire.FlagRerouted
	}
	var b *block
	if s.bare {
		f.Flags, f.Count = f.Flags|wire.FlagFragment, uint32(len(s.data))
		f.Payload, b = s.data[s.offset:s.offset+size], s.block.retain()
		if s.offset += size; s.offset == len(s.data) {
			ch.queue.pop().block.release()
		}
	} else {
		head := ch.queue.cut(size, records)
		f.Payload, b = head.data, head.block
	}
	if err := ch.ledger.Spend(credit.Amount{Bytes: wire.DataCost(size), Records: uint64(records)}); err != nil {
		panic("link: " + err.Error())
	}
	ch.need = 0
	ch.total.records += uint64(records)
	ch.total.bytes += uint64(size)
	ch.total.frames++
	ch.sendInOrder(f, b)
	if left := ch.ledger.Available(); p.queued < n.batching && left.Bytes > ch.window.Bytes/2 && left.Records > ch.window.Records/2 {
		p.flushSoon()
	} else {
		p.flushNow()
	}
	return NotBlocked
}

// fit returns the size of the next frame from s and the records that begin in
// it, or what stands in the way. It asks for what is missing.
func (ch *outChan) fit(s *segment) (size, records int, cause Cause) {
	if cause := ch.blockedBy(s.offset == 0); cause != NotBlocked {
		return 0, 0, cause
	}
	have := ch.ledger.Available()
	if s.bare {
		size = min(len(s.data)-s.offset, ch.out.node.bufferSize)
		if s.offset == 0 {
			records = 1
		}
	} else {
		size, records = len(s.data), s.records
		if most := min(have.Records, ch.sliceRecords()); uint64(records) > most {
			size, records = framing.Cut(s.data, size, int(most))
		}
	}
	cost := wire.DataCost(size)
	if cost <= have.Bytes {
		return size, records, NotBlocked
	}
	// A frame is cut to the credit only if it has grown since that was asked for.
	if !s.bare && ch.need != 0 && have.Bytes >= ch.need {
		if size, records = framing.Cut(s.data, int(have.Bytes), records); records > 0 {
			return size, records, NotBlocked
		}
	}
	ch.ask(cost)
	return 0, 0, NoCredit
}

// blockedBy returns what keeps the channel from sending any data at all.
func (ch *outChan) blockedBy(newRecord bool) Cause {
	p := ch.peer
	if ch.state != open {
		if !p.local && p.conn == nil {
			return Watermark
		}
		return NoCredit
	}
	if !p.writable() {
		if ch.gatedOn == nil {
			ch.gatedOn = p
			p.gated.Push(ch)
		}
		p.flushNow()
		return Watermark
	}
	if newRecord && ch.ledger.Available().Records == 0 {
		ch.ask(wire.DataCost(0))
		return NoCredit
	}
	return NotBlocked
}

// sliceRecords returns the most records in one frame: the size that the consumer
// advertises.
func (ch *outChan) sliceRecords() uint64 { return ch.window.Records/Slices + 1 }

// ask announces a backlog, once for each frame that has to wait.
func (ch *outChan) ask(need uint64) {
	if need <= ch.need {
		return
	}
	ch.need = need
	if !ch.backlogDue {
		ch.backlogDue = true
		ch.peer.backlogs = append(ch.peer.backlogs, ch)
	}
	ch.peer.flushNow()
}

func (ch *outChan) tellBacklog(p *peer) {
	if !ch.backlogDue || ch.peer != p {
		return
	}
	ch.backlogDue = false
	if ch.need != 0 && !ch.endSent {
		f := wire.Backlog{Need: ch.need, Want: max(ch.need, uint64(ch.queue.bytes+ch.out.shared.bytes))}.Frame(ch.id)
		p.enqueue(&f, nil)
	}
}

func (ch *outChan) endEpoch() {
	ch.ledger.EndEpoch()
	ch.need = 0
}

// lend reports whether a local consumer may hold a frame in b. Between them the
// consumers never hold more than half of the output's buffers.
func (ch *outChan) lend(b *block) bool {
	o := ch.out
	if b.keeper == nil && ch.lent >= o.share.Limit()/(2*max(len(o.channels), 1)) {
		return false
	}
	ch.lent++
	return true
}

func (ch *outChan) handle(f *wire.Frame) error {
	o := ch.out
	switch f.Kind {
	case wire.KindCredit:
		if err := ch.handleCredit(f.Credit()); err != nil {
			return err
		}
	case wire.KindRecall:
		if f.Epoch() == ch.ledger.Epoch() && !ch.endSent {
			ch.endEpoch()
			ch.peer.send(wire.Frame{Kind: wire.KindReturn, Channel: ch.id})
		}
	case wire.KindLeave:
		ch.leaving = true
		ch.ending = ch.ending || o.policy != nil
	case wire.KindDone:
		if !ch.endSent {
			return errorf(ErrProtocol, "it acknowledges the end of channel %d, which has not ended", ch.id)
		}
		o.accepted = true
		ch.confirm(ch.ledger.Spent().Records)
		ch.detach()
		ch.retireOrReopen()
		return nil
	case wire.KindRefuse:
		ch.lose(&remoteError{"consumer", ch.to, f.Abort()})
		return nil
	}
	ch.pump()
	if o.policy != nil {
		o.schedule()
	}
	return nil
}

func (ch *outChan) handleCredit(m wire.Credit) error {
	sent := ch.ledger.Spent().Records
	if m.Released < ch.released || m.Released > sent || m.Confirmed < ch.confirmed || m.Confirmed > sent ||
		m.Events < ch.eventsReleased || m.Events > ch.eventsSent || m.Epoch > ch.ledger.Epoch() {
		return errorf(ErrProtocol, "its marks on channel %d go backwards or beyond the %d records sent", ch.id, sent)
	}
	if ch.state == opening {
		ch.state, ch.out.accepted = open, true
		ch.out.opening--
	}
	ch.ledger.Grant(m.Epoch, credit.Amount{Bytes: m.ByteLimit, Records: m.RecordLimit})
	ch.window = credit.Amount{Bytes: m.ByteWindow, Records: m.RecordWindow}
	ch.released, ch.eventsReleased = m.Released, m.Events
	ch.confirm(m.Confirmed)
	return nil
}

func (ch *outChan) confirm(upTo uint64) {
	n := upTo - ch.confirmed
	ch.confirmed = upTo
	ch.total.confirmed += n
	ch.forget(int(n))
	o := ch.out
	if o.confirmed += n; o.syncing && o.confirmed == o.written {
		o.syncing = false
		o.wake()
	}
}
