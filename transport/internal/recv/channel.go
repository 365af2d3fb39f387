package recv

import (
	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An arrival is how far a channel's stream has come. It only ever rises.
type arrival uint8

const (
	arriving arrival = iota
	complete         // its end has arrived
	broken           // it is given up, and its records are dropped
)

// A stage is how far the consumer has come with a channel. It only ever rises.
type stage uint8

const (
	reading  stage = iota
	finished       // it has been read to its end, or to its loss
	settled        // and all of it is confirmed, or never will be
)

// stops are what keeps a channel from being read. Any of them may come together.
type stops uint8

const (
	paused     stops = 1 << iota
	aligned          // it is at the input's barrier
	early            // it waits for the barrier at which its producer joins
	overBudget       // it waits for memory to assemble a large record
)

// listings say which lists and totals a channel is in. They follow from its state.
type listings uint8

const (
	inDiverted listings = 1 << iota // account.diverted: its items must be looked at one by one
	inActive                        // account.active: it has use for credit
	inDue                           // account.due
	inResumed                       // sidings.resumed
	inArrived                       // overtaking.arrived
	inPast                          // for a moment: [Input.ahead] has come to its barrier
	outOfQueue                      // it is closed, and Input.queue has no more of it
)

// A channel is the consumer's end of the lane from one producer. A wide exchange has a million, so
// it is one cache line, and what only a few need is in their sidings and details. The input's lock guards it.
type channel struct {
	account *account
	origin  *Origin
	siding  *siding
	time    align.Lane

	told      uint32 // the low bits of what was confirmed in the last mark
	slot, tag uint16

	eventsHere     uint16 // the cost of those that have not been released
	eventsReleased uint16 // the cost of those that have, since the last mark
	barriers       uint8  // arrived and not yet passed, of which the events' window holds 64

	arrival  arrival
	stage    stage
	stops    stops
	listed   listings
	news     wire.MarkFlags // for its next mark
	closed   bool           // on its link: nothing more arrives, and nothing more is said
	watched  bool           // its producer waits for marks
	declined bool           // it got no loan, so its barrier waits its turn
}

func (ch *channel) count() *count { return &ch.account.counts[ch.tag] }

// A detail is the counts that a channel does without if it only has bundles, and confirms by itself.
type detail struct {
	confirmed uint64 // records, if the consumer does the confirming
	frames    uint64 // runs
}

// detail returns zeros until changeDetail has been called.
func (ch *channel) detail() detail {
	if details := ch.account.details; int(ch.tag) < len(details) {
		return details[ch.tag]
	}
	return detail{}
}

func (ch *channel) changeDetail() *detail {
	a := ch.account
	if int(ch.tag) >= len(a.details) {
		a.details = append(a.details, make([]detail, len(a.channels)-len(a.details))...)
	}
	return &a.details[ch.tag]
}

func (ch *channel) confirmedRecords() uint64 {
	if ch.account.in.cfg.DeferConfirm {
		return ch.detail().confirmed
	}
	return ch.count().records
}

// blocked reports whether the consumer may not read the channel just now.
func (ch *channel) blocked() bool { return ch.stops != 0 || ch.passedOver() }

// passedOver reports whether the consumer reads only some other producer.
func (ch *channel) passedOver() bool {
	only := ch.account.in.only
	return only != anyProducer && only != ch.origin.From.Subtask
}

// diverted reports whether the channel's items cannot be read straight from the queue.
func (ch *channel) diverted() bool { return ch.listed&inDiverted != 0 || ch.passedOver() }

// update works out what follows from the channel's state, after a change.
func (ch *channel) update(w *work.List) {
	a, s := ch.account, ch.siding
	waiting := s != nil && s.queue.Len() > 0
	hold := ch.stops&(paused|early) != 0 || waiting && s.bytes > 0 && !ch.keepsTurn() || s != nil && s.owed > 0
	if hold != (ch.news&wire.MarkHold != 0) {
		ch.news ^= wire.MarkHold
		ch.mark(w, now)
	}
	if aligning := ch.stops&(aligned|early) != 0 || a.in.halted; aligning != (ch.news&wire.MarkAligning != 0) {
		ch.news ^= wire.MarkAligning
		ch.mark(w, later)
	}
	ch.list(inDiverted, ch.stops != 0 || ch.arrival == broken || waiting, &a.diverted)
	ch.list(inActive, ch.arrival == arriving && !ch.closed && !hold && ch.barriers == 0, &a.active)
	ch.listArrival()
	a.updateStop()
	ch.tidy()
}

func (ch *channel) listArrival() {
	in, before := ch.account.in, ch.listed
	ch.list(inArrived, ch.inStream() && (ch.barriers > 0 || ch.arrival > arriving), &in.arrived)
	in.changed = in.changed || ch.listed != before
}

func (ch *channel) list(l listings, in bool, total *int) {
	switch was := ch.listed&l != 0; {
	case in && !was:
		ch.listed |= l
		*total++
	case was && !in:
		ch.listed &^= l
		*total--
	}
}

// mark has the producer told of the channel's state.
func (ch *channel) mark(w *work.List, u urgency) {
	if ch.closed {
		return
	}
	a := ch.account
	if ch.listed&inDue == 0 {
		ch.listed |= inDue
		a.due = append(a.due, ch)
	}
	a.post(w, u)
}

// refuse gives one channel up, and tells its producer.
func (ch *channel) refuse(w *work.List, err error) {
	ch.tellRefusal(w, fault.Message(err))
	ch.breakOff(w, err)
}

func (ch *channel) tellRefusal(w *work.List, why *wire.Abort) {
	if a := ch.account; !ch.closed && ch.news&(wire.MarkRefused|wire.MarkDone) == 0 {
		ch.news |= wire.MarkRefused
		a.refusals = append(a.refusals, channelRefusal{ch, why})
		a.post(w, now)
	}
}

// close deals with a channel whose producer has gone, or has been told all. After its end that is
// no loss, since all its records are here.
func (ch *channel) close(w *work.List, why error) {
	in := ch.account.in
	ch.closed = true
	if ch.arrival == arriving {
		ch.breakOff(w, why)
	} else {
		ch.settleUp(w)
	}
	ch.update(w)
	if in.cfg.Elastic && !in.over() { // its tag is free once no record before this has it
		in.push(w, item{kind: aClose, account: ch.account, ch: ch})
	}
}

// breakOff fails the input or, if that is elastic, ends this channel with err.
func (ch *channel) breakOff(w *work.List, err error) {
	in := ch.account.in
	if !in.cfg.Elastic {
		in.fail(w, err, ch.origin.From.Node)
		return
	}
	if in.err != nil || ch.stage != reading || ch.arrival == broken {
		return
	}
	ch.drop(w)
	if ch.stops&aligned != 0 {
		in.barriers.Withdraw()
		in.timeAlignment(w)
	}
	if ch.stops&early != 0 {
		in.dismiss(ch)
	}
	ch.arrival, ch.stops = broken, 0
	ch.update(w)
	in.push(w, item{kind: aLoss, lost: err, account: ch.account, ch: ch})
	in.retryLarge(w)
}
