package inbound

import (
	"math"

	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

type flags uint32

const (
	// What has arrived.
	ended  flags = 1 << iota
	closed       // nothing more can, and nothing more is said to the producer
	broken       // it is given up, and its records are dropped
	early        // it was waiting when the input opened

	// What keeps it from being read.
	paused
	aligned    // it is stopped at the input's barrier
	overBudget // it waits for memory to assemble a large record
	resumed    // it is in sidings.resumed

	// What follows from those.
	diverted // its items must be looked at one by one
	held     // its producer is to send no records
	active   // it has use for credit

	// What the consumer has taken.
	idle
	finished
	settled // all of it is confirmed, or never will be
	drained // it is closed, and the queue has no more of it

	// What its producer is to be told.
	watched
	due
	toAccept
	toLeave
	toDone
	toRefuse
	unmarked // confirmed has moved, and no mark is due
)

// A channel is the consumer's end of the lane from one producer. A wide exchange has a
// million, so whatever only a few need at a time is in their sidings.
type channel struct {
	taken, confirmed uint64 // records
	bytes            uint64 // taken
	flags            flags
	slot, tag        uint16

	account     *account
	origin      *dispatch.Origin
	siding      *siding
	eventTime   int64
	eventsTaken uint64 // their cost
	eventsHere  uint16 // the cost of those that are not taken, up to the window
	barriers    uint16 // arrived and not yet passed
	frames      uint32
}

func (ch *channel) is(f flags) bool { return ch.flags&f != 0 }

func (ch *channel) set(f flags, on bool) {
	if ch.flags &^= f; on {
		ch.flags |= f
	}
}

// roster is the part of an Input that knows its producers.
type roster struct {
	producers []*channel // by subtask, if they are fixed
	missing   int        // producers yet to open
	open      int        // channels not finished
	unsettled int        // channels that are still to be confirmed
	spare     []channel

	declarer *channel
	declared string
	unbound  bool        // a producer has turned out to route by load
	enough   *wire.Abort // what the producers are told, after Enough
}

// channels yields those that are not settled.
func (in *Input) channels(yield func(*channel) bool) {
	for _, a := range in.accounts {
		for _, ch := range a.channels {
			if ch != nil && !ch.is(settled) && !yield(ch) {
				return
			}
		}
	}
}

// Attach implements [dispatch.Input].
func (in *Input) Attach(w *work.List, inlet *dispatch.Inlet, o *dispatch.Origin, slot uint16, isEarly bool) (uint16, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	defer in.settle(w)
	a, _ := inlet.Sink.(*account)
	if a != nil && len(a.channels) > math.MaxUint16 && len(a.freeTags) == 0 {
		return 0, dispatch.ErrFull
	}
	if err := in.admit(o.From); err != nil {
		return 0, err
	}
	if a == nil {
		if a = in.newAccount(inlet); !inlet.Solo {
			a.HeadStart = wire.HeadStart
		}
	}
	if len(in.spare) == 0 {
		in.spare = make([]channel, min(in.missing+1, 64))
	}
	ch := &in.spare[0]
	in.spare = in.spare[1:]
	*ch = channel{account: a, origin: o, slot: slot, eventTime: math.MinInt64, flags: toAccept}
	ch.set(early, isEarly)
	ch.set(paused, in.paused[o.From])
	ch.set(toLeave, in.leaving)
	if a.enter(ch); !in.cfg.Elastic {
		in.producers[o.From.Subtask-in.cfg.FirstProducer] = ch
	}
	in.open++
	in.unsettled++
	in.enterTime(ch)
	if in.lender.Missing = in.missing > 0; in.leaving && in.missing == 0 {
		in.stopWaiting()
	}
	if in.missing == 0 {
		in.wake(w) // a barrier may have been waiting for the last to come
	}
	ch.update(w)
	ch.mark(w, now)
	if !in.cfg.Elastic {
		in.checkPaused(w, o.From)
	}
	return ch.tag, nil
}

// checkPaused fails an input that was told to pause this producer's subtask on another node,
// before it could know better.
func (in *Input) checkPaused(w *work.List, from fault.Endpoint) {
	var wrong fault.Endpoint
	for e := range in.paused {
		if e.Subtask == from.Subtask && e != from && e.Node > wrong.Node {
			wrong = e
		}
	}
	if wrong.Node != "" {
		in.mayHave(w, wrong)
	}
}

// admit returns nil if the input takes a producer.
func (in *Input) admit(from fault.Endpoint) error {
	cfg := &in.cfg
	switch i := from.Subtask - cfg.FirstProducer; {
	case in.retired.Load():
		return dispatch.ErrLater
	case cfg.Elastic && in.unsettled >= in.env.MaxChannels:
		return fault.Errorf(fault.ErrLimit, "an input takes at most %d channels", in.env.MaxChannels)
	case cfg.Elastic:
		return nil
	case cfg.Producers == 0:
		return fault.Errorf(fault.ErrMismatch, "producer %d is out of range: consumer %d expects none", from.Subtask, cfg.Subtask)
	case i < 0 || i >= cfg.Producers:
		return fault.Errorf(fault.ErrMismatch, "producer %d is out of range: consumer %d expects producers %d to %d",
			from.Subtask, cfg.Subtask, cfg.FirstProducer, cfg.FirstProducer+cfg.Producers-1)
	case in.producers[i] == nil:
		in.missing--
		if in.unmet.Store(in.missing > 0); in.enough != nil {
			in.producers[i] = &channel{flags: ended}
			return fault.ErrEnough
		}
		return nil
	// From the same node it is a later channel, which has overtaken the end of the earlier one.
	case !in.producers[i].is(ended|broken) && in.producers[i].origin.From != from:
		return fault.Errorf(fault.ErrMismatch, "producer %d is open twice: on node %q and on node %q", from.Subtask, in.producers[i].origin.From.Node, from.Node)
	}
	return dispatch.ErrLater
}

// declare fails the channel if its producer does not route as the others do.
func (ch *channel) declare(w *work.List, text string) {
	in := ch.account.in
	switch first := in.declarer; {
	case first == nil || first.is(finished) && in.cfg.Elastic:
		in.declarer, in.declared = ch, text
	case in.declared != text:
		ch.refuse(w, fault.Errorf(fault.ErrMismatch, "producer %s routes by %s, and producer %s by %s",
			first.origin.From, in.declared, ch.origin.From, text))
	}
}

// refuse gives one channel up, and tells its producer.
func (ch *channel) refuse(w *work.List, err error) {
	ch.tellRefusal(w, fault.Message(err))
	ch.breakOff(w, err)
}

func (ch *channel) tellRefusal(w *work.List, why *wire.Abort) {
	if a := ch.account; !ch.is(closed | toRefuse | toDone) {
		ch.flags |= toRefuse
		a.refusals = append(a.refusals, refusal{ch, why})
		a.report(w, now)
	}
}

// giveUp drops all that the input holds, and tells its producers why.
func (in *Input) giveUp(w *work.List, why *wire.Abort) {
	for ch := range in.channels {
		ch.tellRefusal(w, why)
		ch.drop(w)
		ch.flags |= broken | settled
	}
	in.open, in.unsettled = 0, 0
	in.free()
	w.Signal(in.cfg.Ready)
}

// close deals with a channel whose producer has gone, or has been told all. After its end
// marker that is no loss, since all its records are here.
func (ch *channel) close(w *work.List, why error, unaccepted bool) {
	in := ch.account.in
	ch.flags |= closed
	switch {
	case ch.is(ended | broken):
		ch.settleUp(w)
	case unaccepted && !in.cfg.Elastic && !in.retired.Load() && (ch.is(early) || in.place.Doubtful) && ch.unused():
		// Its producer gave up before this input opened, so it is of an earlier run.
		in.producers[ch.origin.From.Subtask-in.cfg.FirstProducer] = nil
		in.missing++
		if in.unmet.Store(true); in.declarer == ch {
			in.declarer = nil
		}
		ch.flags |= broken
		in.finish(w, ch)
		w.Do(in.place.Meet)
	default:
		ch.breakOff(w, why)
	}
}

func (ch *channel) unused() bool {
	ch.fold()
	return ch.taken+ch.eventsTaken+uint64(ch.eventsHere) == 0
}

// breakOff fails the input or, if that is elastic, ends this channel with err.
func (ch *channel) breakOff(w *work.List, err error) {
	in := ch.account.in
	if !in.cfg.Elastic {
		in.fail(w, err, ch.origin.From.Node)
		return
	}
	if in.err != nil || ch.is(finished|broken) {
		return
	}
	ch.drop(w)
	if ch.is(aligned) {
		if in.aligned--; in.aligned == 0 {
			in.barrier = nil
		}
	}
	ch.flags = ch.flags&^(paused|aligned|overBudget) | broken
	ch.update(w)
	in.push(w, item{Item: dispatch.Item{Kind: dispatch.ItemClosed, Other: err}, ch: ch, account: ch.account})
	in.retryLarge(w)
}
