package send

import (
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A route is all in which the kinds of output differ. An output is undecided until SetPolicy makes it
// unbound, or else its first record makes it bound. A replay is one from the start.
type route interface {
	// binds reports whether records have their channels from the time that they are written.
	binds() bool
	// lane returns where a record for a destination goes, and its channel if that needs looking at.
	lane(w *work.List, index int) (*lane, *channel, error)
	// emit queues an event behind the records so far, or returns the backlog that has too many.
	emit(w *work.List, s queue.Segment) (full *backlog)
	// refill gives a channel that is being pumped more to send.
	refill(b *batch, ch *channel, free, turn bool)
	// advance and chores are its parts of the output's.
	advance(w *work.List)
	chores(w *work.List)
	// drained reports whether a finishing output has no record that could still need a channel.
	drained(w *work.List) bool

	// reroutes reports whether a lost consumer's records can go to the others.
	reroutes() bool
	// lose deals with a channel that has broken off, and that rerouting cannot make up for.
	lose(w *work.List, ch *channel, err error)
	// giveUp deals with a channel whose consumer is late, or whose records cannot be had.
	giveUp(w *work.List, ch *channel, err error, peer string)
	// misfit deals with a trunk whose node has turned out not to fit this one.
	misfit(w *work.List, t *trunk, err error)
	// absent reports whether the output has stopped waiting for a channel's consumer.
	absent(w *work.List, ch *channel) bool
	// withdraw says that a channel takes no more records.
	withdraw(ch *channel)
}

// A bound output has records for particular consumers, and so needs every one of them.
type bound struct{ *Output }

func (bound) binds() bool { return true }

func (o bound) lane(w *work.List, index int) (*lane, *channel, error) {
	switch {
	case index == Any:
		return nil, nil, fault.Errorf(fault.ErrInvalid, "a record for any consumer needs a policy to choose one")
	case index == All:
		return &o.allLane, nil, nil
	case o.flowing(index):
		return o.laneAt(index), nil, nil
	}
	ch, err := o.channel(index)
	if err != nil {
		return nil, nil, err
	}
	return o.laneFor(w, ch), ch, nil
}

func (o bound) emit(w *work.List, s queue.Segment) *backlog {
	ch := targetOf(&s)
	for q := range o.backlogsOf(ch) {
		if !o.hasEventRoom(q) && !o.admitsEvent(q, s.Event) {
			return q
		}
	}
	o.busy = false
	if ch == nil {
		o.harvestAll(w)
		o.remember(&s)
		o.broadcast(w, s)
		return nil
	}
	o.harvest(w, &o.allLane)
	if l := ch.lane(); l != nil {
		o.harvest(w, l)
	}
	ch.trunk.push(w, s)
	return nil
}

func (bound) refill(*batch, *channel, bool, bool) {}
func (bound) advance(*work.List)                  {}
func (bound) chores(*work.List)                   {}
func (bound) drained(*work.List) bool             { return true }
func (bound) reroutes() bool                      { return false }
func (bound) absent(*work.List, *channel) bool    { return false }
func (bound) withdraw(*channel)                   {}

func (o bound) lose(w *work.List, ch *channel, err error) {
	o.err = &fault.Failure{Peer: ch.trunk.node, Err: err}
	ch.close(w)
	ch.stopKeeping()
	o.stop(w)
}

func (o bound) giveUp(w *work.List, _ *channel, err error, peer string) { o.fail(w, err, peer) }

func (o bound) misfit(w *work.List, t *trunk, err error) { o.fail(w, err, t.node) }

// An undecided output is bound but for one thing: if it is to reroute, it outlives its consumers
// for as long as it has given them nothing.
type undecided struct {
	bound
	hasEmitted bool
}

func (o *undecided) lane(w *work.List, index int) (*lane, *channel, error) {
	l, ch, err := o.bound.lane(w, index)
	if err == nil {
		o.route = o.bound
	}
	return l, ch, err
}

func (o *undecided) emit(w *work.List, s queue.Segment) *backlog {
	o.hasEmitted = true
	return o.bound.emit(w, s)
}

func (o *undecided) reroutes() bool { return o.cfg.Reroute && !o.hasEmitted }

func (o *undecided) misfit(w *work.List, t *trunk, err error) {
	if !o.reroutes() {
		o.bound.misfit(w, t, err)
	}
}
