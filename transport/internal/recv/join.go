package recv

import (
	"slices"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// joining is the part of an Input that lets the number of its producers change at a barrier. A
// producer that is to join there is accepted at once, so that it waits without a deadline and hears of
// failures. But its channel is held, and has no part in alignment or event time.
type joining struct {
	joiners []joiner
	change  *wire.Event // the last barrier that changed the producers
}

type joiner struct {
	ch       *channel
	declared string
}

// isEarly reports whether a producer is to wait for the barrier at which it joins.
func (in *Input) isEarly(o *Origin) bool { return o.JoinAt != 0 && !in.barriers.Over(o.JoinAt) }

// checkJoiner refuses a producer whose barrier is over, unless that has made room for it.
func (in *Input) checkJoiner(o *Origin) error {
	if in.change == nil || in.change.Value != o.JoinAt {
		return fault.Errorf(fault.ErrMismatch, "%s joins at barrier %d, and the producers did not change there: have the others call SetProducers", o, o.JoinAt)
	}
	return nil
}

// changeProducers follows a barrier that sets their number. Those beyond it are still read to their
// ends. An input that has only some of the producers keeps those.
func (in *Input) changeProducers(w *work.List, b *wire.Event) error {
	first, had := in.cfg.FirstProducer, len(in.producers)
	switch {
	case had == 0 || in.retired.Load(): // it waits for nobody
	case first != 0 || in.total != 0 && had != in.total:
		if first+had > b.Producers {
			return fault.Errorf(fault.ErrMismatch, "barrier %d leaves %d producers, and consumer %d expects producers %d to %d",
				b.Value, b.Producers, in.cfg.Subtask, first, first+had-1)
		}
	case b.Producers > MaxProducers:
		return fault.Errorf(fault.ErrLimit, "barrier %d makes %d producers, and an input takes at most %d", b.Value, b.Producers, MaxProducers)
	default:
		stay := in.producers
		in.expect(b.Producers)
		in.missing -= copy(in.producers, stay)
		in.awaitedAt = w.Now
	}
	in.change, in.total = b, b.Producers
	return nil
}

// reviewJoiners lets in those whose barrier is over, and fails the input if one can never come.
func (in *Input) reviewJoiners(w *work.List) {
	waiting, ended := in.joiners, in.open+in.missing == 0
	in.joiners = nil
	for _, j := range waiting {
		o := j.ch.origin
		switch {
		case in.over():
		case in.retired.Load() && (ended || !in.isEarly(o)): // it is leaving, and reads whatever it has accepted
			in.letIn(w, j)
		case !in.isEarly(o):
			err := in.enrol(o)
			if err == nil {
				in.letIn(w, j)
			} else {
				in.fail(w, err, o.From.Node)
			}
		case ended && !in.cfg.Elastic:
			in.fail(w, fault.Errorf(fault.ErrMismatch, "%s joins at barrier %d, and the others have ended without it", o, o.JoinAt), o.From.Node)
		default:
			in.joiners = append(in.joiners, j)
		}
	}
}

func (in *Input) letIn(w *work.List, j joiner) {
	j.ch.stops &^= early
	in.seat(w, j.ch)
	j.ch.update(w)
	j.ch.resume(w)
	if j.declared != "" {
		j.ch.declareJoiner(w, j.declared)
	}
}

// dismiss makes an early channel that is lost an ordinary one, which ends with its loss.
func (in *Input) dismiss(ch *channel) {
	in.joiners = slices.DeleteFunc(in.joiners, func(j joiner) bool { return j.ch == ch })
	in.times.Join(&ch.time)
	in.open++
}

// declareJoiner holds a joiner to the route that the others had at its barrier, which need not be the
// one that they began with.
func (ch *channel) declareJoiner(w *work.List, text string) {
	in, route := ch.account.in, wire.Fingerprint(text)
	if text == undeclared {
		route = wire.Fingerprint("")
	}
	switch i := slices.IndexFunc(in.joiners, func(j joiner) bool { return j.ch == ch }); {
	case i >= 0:
		in.joiners[i].declared = text
	case in.change != nil && in.change.Value == ch.origin.JoinAt && in.change.Route != route:
		ch.refuse(w, fault.Errorf(fault.ErrMismatch, "%s routes by %s, and the producers that it joins do not", ch.origin, text))
	}
}
