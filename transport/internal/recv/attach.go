package recv

import (
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// channels yields those that are not settled.
func (in *Input) channels(yield func(*channel) bool) {
	for _, a := range in.accounts {
		for _, ch := range a.channels {
			if ch != nil && ch.stage != settled && !yield(ch) {
				return
			}
		}
	}
}

// attach accepts a channel, on the given account unless that is nil or full. The caller holds the
// receiver's lock.
func (in *Input) attach(w *work.List, from *Receiver, a *account, o *Origin, slot uint16) (*channel, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	defer in.settle(w)
	if err := in.admit(o); err != nil {
		in.turnAway(w, o, err)
		return nil, err
	}
	if a == nil || a.full() {
		a = in.newAccount(from)
	}
	if len(in.fresh) == 0 {
		in.fresh = make([]channel, min(in.missing+1, channelBlock))
	}
	ch := &in.fresh[0]
	in.fresh = in.fresh[1:]
	ch.account, ch.origin, ch.slot, ch.news = a, o, slot, wire.MarkAccept
	if in.paused[o.From] {
		ch.stops = paused
	}
	if in.leaving {
		ch.news |= wire.MarkLeave
	}
	if in.behind {
		ch.news |= wire.MarkBehind
	}
	a.enter(ch)
	in.unsettled++
	if in.isEarly(o) {
		ch.stops |= early
		in.joiners = append(in.joiners, joiner{ch: ch})
	}
	ch.update(w)
	ch.mark(w, now)
	if ch.stops&early == 0 {
		in.seat(w, ch)
	}
	return ch, nil
}

// seat gives a channel that has been admitted its part in the stream.
func (in *Input) seat(w *work.List, ch *channel) {
	in.times.Join(&ch.time)
	in.open++
	in.lender.Missing = in.missing > 0
	if in.missing == 0 {
		if in.leaving {
			in.stopWaiting()
		}
		in.wake(w) // a barrier may have been waiting for the last to come
	}
	if from := ch.origin.From; in.awaits(from.Subtask) {
		in.producers[from.Subtask-in.cfg.FirstProducer] = ch
		in.checkPaused(w, from)
	}
}

// declare fails the channel if its producer does not route as the others do. It returns a
// declaration that the input will always agree with, if there is one.
func (ch *channel) declare(w *work.List, text string) (agreed string) {
	in := ch.account.in
	switch first := in.declarer; {
	case ch.arrival == broken:
	case ch.origin.JoinAt != 0:
		ch.declareJoiner(w, text)
	case first == nil || first.stage != reading && in.cfg.Elastic:
		in.declarer, in.declared = ch, text
	case in.declared != text:
		ch.refuse(w, fault.Errorf(fault.ErrMismatch, "producer %s routes by %s, and producer %s by %s",
			first.origin.From, in.declared, ch.origin.From, text))
	}
	if in.cfg.Elastic {
		return ""
	}
	return in.declared
}
