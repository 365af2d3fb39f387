package send

import (
	"errors"

	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// survivable reports whether rerouting outlives the loss of a channel. It does not outlive a consumer
// that will never fit, or its own node.
func survivable(err error) bool {
	remote, _ := errors.AsType[*fault.Remote](err)
	return (remote == nil || remote.Abort.Code == wire.CodeAborted) && !errors.Is(err, fault.ErrClosed)
}

func (o *unbound) reroutes() bool { return o.cfg.Reroute }

func (o *unbound) lose(w *work.List, ch *channel, err error) { bound{o.Output}.lose(w, ch, err) }

// replace gives a lost consumer's unconfirmed records to the others, and waits for it to come back.
func (ch *channel) replace(w *work.List, err error) {
	o, k := ch.trunk.out, ch.keeper()
	o.env.Logger.Info("consumer lost", "exchange", o.cfg.Exchange, "consumer", ch.to().Subtask,
		"peer", ch.trunk.node, "rerouted", k.Records(), "cause", err)
	ch.close(w)
	if k.Records() > 0 {
		o.rerouted += uint64(k.Reroute(&o.anyLane.into.Queue))
	}
	ch.reopen(w)
}

// reopen opens a load-routed output's channel again after its consumer has left or been lost, in case
// that comes back.
func (ch *channel) reopen(w *work.List) {
	old, o := ch.trunk, ch.trunk.out
	if ch.role != member || o.phase >= ended {
		ch.stopKeeping()
		return
	}
	t := o.newTrunk(old.node, []int32{old.consumers[ch.slot]}, w.Now)
	t.reopened, t.earlier = true, new(ch.stats(w.Now))
	t.connect(w)
	t.catchUp(w)
	next := &t.channels[0]
	o.channels[ch.index] = next
	next.index, ch.index = ch.index, -1
	if k := ch.keeper(); k != nil {
		next.sideline().keeper, ch.side.keeper = k, nil
	}
}

func (ch *channel) keeper() *balance.Keeper {
	if ch.side == nil {
		return nil
	}
	return ch.side.keeper
}

func (ch *channel) stopKeeping() {
	if k := ch.keeper(); k != nil {
		k.Close()
		ch.side.keeper = nil
	}
}

// notify tells a consumer that has unconfirmed records why it gets no more.
func (ch *channel) notify(w *work.List, why wire.EventType) {
	if ch.state != open || ch.ending >= sealed {
		return
	}
	notice := ch.keeper().Notice(why)
	if notice != nil {
		ch.enqueue(queue.Segment{Kind: queue.Event, Event: notice})
		ch.Attend(w)
	}
}

// notifyAll notifies every channel, and returns how many records are kept.
func (o *unbound) notifyAll(w *work.List, why wire.EventType) (kept int) {
	for i := 0; o.cfg.Reroute && i < len(o.trunks); i++ {
		for ch := range o.trunks[i].sided {
			if k := ch.keeper(); k != nil {
				ch.notify(w, why)
				kept += k.Records()
			}
		}
	}
	return kept
}
