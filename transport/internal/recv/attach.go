package recv

import (
	"errors"
	"fmt"
	"strings"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// roster is the part of an Input that knows its producers.
type roster struct {
	accounts  []*account
	producers []*channel // by subtask, if they are fixed
	missing   int        // producers yet to open
	open      int        // channels not finished
	unsettled int        // channels that are still to be confirmed
	fresh     []channel  // are allocated together

	declarer *channel
	declared string
	unbound  bool        // a producer has turned out to route by load
	enough   *wire.Abort // what the producers are told, after Enough
}

// errLater means that a channel is for the next input of that name.
var errLater = errors.New("not for this input")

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
	if err := in.admit(o.From); err != nil {
		return nil, err
	}
	if a == nil || a.full() {
		a = in.newAccount(from)
	}
	if len(in.fresh) == 0 {
		in.fresh = make([]channel, min(in.missing+1, 64))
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
	a.enter(ch)
	in.times.Join(&ch.time)
	in.open++
	in.unsettled++
	in.lender.Missing = in.missing > 0
	if in.missing == 0 {
		if in.leaving {
			in.stopWaiting()
		}
		in.wake(w) // a barrier may have been waiting for the last to come
	}
	ch.update(w)
	ch.mark(w, now)
	if !in.cfg.Elastic {
		in.producers[o.From.Subtask-in.cfg.FirstProducer] = ch
		in.checkPaused(w, o.From)
	}
	return ch, nil
}

// admit returns nil if the input takes a producer, and no longer misses it.
func (in *Input) admit(from fault.Endpoint) error {
	cfg := &in.cfg
	switch i := from.Subtask - cfg.FirstProducer; {
	case in.retired.Load():
		return errLater
	case cfg.Elastic && in.unsettled >= in.env.MaxTrunks:
		return fault.Errorf(fault.ErrLimit, "an input takes at most %d channels", in.env.MaxTrunks)
	case cfg.Elastic:
		return nil
	case cfg.Producers == 0:
		return fault.Errorf(fault.ErrMismatch, "producer %d is out of range: consumer %d expects none", from.Subtask, cfg.Subtask)
	case i < 0 || i >= cfg.Producers:
		return fault.Errorf(fault.ErrMismatch, "producer %d is out of range: consumer %d expects producers %d to %d",
			from.Subtask, cfg.Subtask, cfg.FirstProducer, cfg.FirstProducer+cfg.Producers-1)
	case in.producers[i] == nil:
		in.missing--
		if in.enough != nil {
			in.producers[i] = &channel{arrival: complete}
			return fault.ErrEnough
		}
		return nil
	// From the same node it is a later channel, which has overtaken the end of the earlier one.
	case in.producers[i].arrival == arriving && in.producers[i].origin.From != from:
		return fault.Errorf(fault.ErrMismatch, "producer %d is open twice: on node %q and on node %q", from.Subtask, in.producers[i].origin.From.Node, from.Node)
	}
	return errLater
}

// declare fails the channel if its producer does not route as the others do. It returns a
// declaration that the input will always agree with, if there is one.
func (ch *channel) declare(w *work.List, text string) (agreed string) {
	in := ch.account.in
	switch first := in.declarer; {
	case ch.arrival == broken:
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

// Missing returns the places, among the fixed producers, of those that the input still waits to
// meet. Any goroutine may call it.
func (in *Input) Missing() (places []int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := 0; i < len(in.producers) && len(places) < in.missing && !in.over(); i++ {
		if in.producers[i] == nil {
			places = append(places, i)
		}
	}
	return places
}

func (in *Input) absentees() string {
	const most = 8
	var names []string
	for i, ch := range in.producers {
		if ch == nil && len(names) < most {
			names = append(names, fmt.Sprint(in.cfg.FirstProducer+i))
		}
	}
	if in.missing > most {
		names = append(names, fmt.Sprintf("and %d more", in.missing-most))
	}
	return strings.Join(names, ", ")
}
