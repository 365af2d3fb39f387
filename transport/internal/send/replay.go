package send

import (
	"slices"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A replay has no producer. Each of its channels sends what a disk has for it, and none depends on
// another.
type replay struct {
	bound
	settled bool
}

// Serve opens a channel of a replay to a consumer, unless it has one or the output is over. It sends
// what the lane that from returns has to read.
func (o *Output) Serve(to fault.Endpoint, routing string, from func(Channel) Lane) {
	w := o.lock()
	defer o.unlock(w)
	if o.Over() || slices.ContainsFunc(o.trunks, func(t *trunk) bool { return t.channels[0].to() == to }) {
		return
	}
	o.declared = routing
	t := o.newTrunk(to.Node, []int32{int32(to.Subtask)}, w.Now)
	t.added = true // it may have been served before
	t.connect(w)
	ch := &t.channels[0]
	ch.index, ch.role, ch.ending = -1, removed, endQueued
	ch.sideline().lane = from(ch)
	ch.enqueue(queue.Segment{Kind: queue.End})
}

// Settle lets a replay finish by itself once it has no channel.
func (o *Output) Settle() {
	w := o.lock()
	defer o.unlock(w)
	o.route.(*replay).settled = true
	o.advance(w)
}

func (o *replay) advance(*work.List) {
	if o.settled && o.live == 0 {
		o.phase = max(o.phase, ended)
	}
}

func (*replay) lose(w *work.List, ch *channel, _ error)               { ch.close(w) }
func (*replay) giveUp(w *work.List, ch *channel, err error, _ string) { ch.drop(w, err) }
func (*replay) misfit(*work.List, *trunk, error)                      {}
