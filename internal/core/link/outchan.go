package link

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/core/wire"
)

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
	p.outs.add(ch.id, ch)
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
	ch.peer.outs.delete(ch.id)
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
