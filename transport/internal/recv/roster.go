package recv

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// AllProducers in [Config.Producers] takes as many as the producers say that they are.
	AllProducers = -1
	// MaxProducers bounds what an input keeps for producers that have yet to open.
	MaxProducers = 1 << 20
)

// roster is the part of an Input that knows its producers.
type roster struct {
	accounts  []*account
	producers []*channel // those that it waits for, by subtask from Config.FirstProducer on
	total     int        // that the exchange has, or zero until a producer has said
	missing   int        // producers yet to open; one while their number is unknown
	open      int        // channels not finished
	unsettled int        // channels that are still to be confirmed
	fresh     []channel  // are allocated together

	declarer *channel
	declared string
	unbound  bool        // a producer has turned out to route by load
	enough   *wire.Abort // what the producers are told, after Enough
	lost     error       // the first loss of a producer that the consumer could not be shown
	excuse   error       // of the producers that are missing, if they have one
}

// errLater means that a channel is for the next input of that name.
var errLater = errors.New("not for this input")

// uncounted reports whether the input has yet to hear how many producers it has.
func (in *Input) uncounted() bool { return in.cfg.Producers == AllProducers && in.total == 0 }

// expect makes the input wait for so many producers.
func (in *Input) expect(n int) { in.producers, in.missing = make([]*channel, n), n }

// producer returns the channel of one that the input waits for, if it has come.
func (in *Input) producer(subtask int) *channel {
	if i := subtask - in.cfg.FirstProducer; i >= 0 && i < len(in.producers) {
		return in.producers[i]
	}
	return nil
}

// awaits reports whether a producer is one that the input has yet to meet.
func (in *Input) awaits(subtask int) bool {
	i := subtask - in.cfg.FirstProducer
	return i >= 0 && i < len(in.producers) && in.producers[i] == nil
}

// admit returns nil if the input takes a channel.
func (in *Input) admit(o *Origin) error {
	old := in.producer(o.From.Subtask)
	switch {
	case in.err != nil && !in.opened.Load(): // one that was waiting beside it has failed the input
		return in.err.Err
	case in.retired.Load():
		return errLater
	case in.cfg.Elastic && in.unsettled >= in.env.MaxTrunks || len(in.joiners) >= in.env.MaxTrunks:
		return fault.Errorf(fault.ErrLimit, "an input takes at most %d channels", in.env.MaxTrunks)
	case in.isEarly(o) && in.enough != nil:
		return fault.ErrEnough
	case in.isEarly(o):
		return nil
	case old != nil && !in.cfg.Elastic && o.JoinAt == 0:
		return in.second(o, old)
	}
	return in.enrol(o)
}

// enrol returns nil if the input has a place for a producer, and no longer misses it.
func (in *Input) enrol(o *Origin) (err error) {
	cfg, subtask := &in.cfg, o.From.Subtask
	if o.JoinAt != 0 {
		err = in.checkJoiner(o)
	}
	if err == nil && !cfg.Elastic {
		err = in.count(o)
	}
	switch {
	case err != nil:
		return err
	case in.awaits(subtask):
		in.missing--
		if in.enough != nil {
			in.producers[subtask-cfg.FirstProducer] = &channel{arrival: complete}
		}
	case cfg.Elastic:
	case len(in.producers) == 0:
		return fault.Errorf(fault.ErrMismatch, "producer %d is out of range: consumer %d expects none", subtask, cfg.Subtask)
	case in.producer(subtask) != nil:
		return fault.Errorf(fault.ErrMismatch, "%s joins at barrier %d, and the exchange has a producer %d already: "+
			"free that number at an earlier barrier, with SetProducers", o, o.JoinAt, subtask)
	default:
		return fault.Errorf(fault.ErrMismatch, "producer %d is out of range: consumer %d expects producers %d to %d",
			subtask, cfg.Subtask, cfg.FirstProducer, cfg.FirstProducer+len(in.producers)-1)
	}
	if in.enough != nil {
		return fault.ErrEnough
	}
	return nil
}

// second deals with another channel from a producer that the input has met. That waits for the next
// input, if it is from the same output, or this input's stream may be about to end.
func (in *Input) second(o *Origin, old *channel) error {
	switch {
	case old.arrival == arriving && old.origin.From != o.From:
		return fault.Errorf(fault.ErrMismatch, "producer %d is open twice: on node %q and on node %q", o.From.Subtask, old.origin.From.Node, o.From.Node)
	case o.Added || old.arrival == arriving || in.over() || in.allArrived():
		return errLater
	}
	return fault.Errorf(fault.ErrMismatch, "producer %d has finished, and opens again while the others go on: give it a JoinAt, or all a higher Attempt", o.From.Subtask)
}

// allArrived reports whether every producer's end is here.
func (in *Input) allArrived() bool {
	for ch := range in.channels {
		if ch.arrival == arriving {
			return false
		}
	}
	return in.missing == 0
}

// count holds what a producer says of their number against what the input knows.
func (in *Input) count(o *Origin) error {
	cfg := &in.cfg
	switch {
	case o.Producers == 0 && cfg.Producers == AllProducers:
		return fault.Errorf(fault.ErrMismatch, "neither producer %s nor consumer %d says how many producers there are: "+
			"set OutputConfig.Producers or InputConfig.Producers", o.From, cfg.Subtask)
	case o.Producers == 0 || o.Producers == in.total:
		return nil
	case in.total != 0:
		return fault.Errorf(fault.ErrMismatch, "producer %s says that the exchange has %d producers, and another that it has %d", o.From, o.Producers, in.total)
	case cfg.FirstProducer+len(in.producers) > o.Producers:
		return fault.Errorf(fault.ErrMismatch, "the exchange has %d producers, and consumer %d expects producers %d to %d",
			o.Producers, cfg.Subtask, cfg.FirstProducer, cfg.FirstProducer+len(in.producers)-1)
	case cfg.Producers != AllProducers:
		in.total = o.Producers
		return nil
	case o.Producers > MaxProducers:
		return fault.Errorf(fault.ErrLimit, "the exchange has %d producers, and an input takes at most %d", o.Producers, MaxProducers)
	}
	in.total = o.Producers
	in.expect(in.total)
	return in.checkRequests()
}

// turnAway fails an input that has refused a producer, since its stream would lack those records.
func (in *Input) turnAway(w *work.List, o *Origin, why error) {
	if !in.cfg.Elastic && why != errLater && why != fault.ErrEnough { //nolint:errorlint // never wrapped
		in.fail(w, why, o.From.Node)
	}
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

// Extend gives the producers that have yet to open their whole OpenTimeout again. Any goroutine may
// call it.
func (in *Input) Extend(now time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.awaitedAt, in.excuse = now, nil
}

// Excuse says why they do not open, for the case that their time runs out. Any goroutine may call it.
func (in *Input) Excuse(why error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.excuse = why
}

// waitedInVain returns the error for producers that have not opened in time.
func (in *Input) waitedInVain(strays func() string) error {
	err := fault.Errorf(fault.ErrTimeout, "waited %v for producer %s of exchange %q", in.cfg.OpenTimeout, in.absentees(), in.cfg.Exchange)
	if in.excuse != nil {
		return fmt.Errorf("%w; %w", err, in.excuse)
	}
	return fmt.Errorf("%w%s", err, strays())
}

func (in *Input) absentees() string {
	if in.uncounted() {
		return "0"
	}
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
