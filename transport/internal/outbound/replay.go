package outbound

import (
	"slices"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/store"
)

// Serve opens a channel of a replay to a consumer, unless it has one or the output is over, and
// sends it what the cursor has yet to read. Any goroutine may call it.
func (o *Output) Serve(to fault.Endpoint, from store.Cursor, routing string) {
	w := o.lock()
	defer o.unlock(w)
	if o.Over() || slices.ContainsFunc(o.trunks, func(t *trunk) bool { return t.channels[0].to() == to }) {
		return
	}
	o.declared = routing
	ch := &o.newTrunk(w, to.Node, []int32{int32(to.Subtask)}).channels[0]
	ch.index, ch.flags = -1, removed|ending
	ch.sideline().parking = &parking{ch: ch, from: from, placed: true}
	ch.side.queue.Push(segment{kind: onDisk})
	ch.enqueue(segment{kind: anEnd})
}

// Settle lets a replay finish by itself once it has no channel.
func (o *Output) Settle() {
	w := o.lock()
	defer o.unlock(w)
	o.disk.begun = true
	o.advance(w)
}
