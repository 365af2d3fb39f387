package send

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/work"
)

// An allowance is what an output may hold of large records once the node's budget for them is spent.
// That is one, beside RunAhead, which other subtasks must not eat into.
// But those that a consumer does not take must not keep the producer from
// the others, so up to a largest record of them is left out of the count.
type allowance struct {
	stuck int           // bytes that are left out
	since time.Duration // from when a write that they alone hold up has waited; or zero
}

// mayExceed reports whether a large record for a destination may go beyond the node's budget.
func (o *Output) mayExceed(w *work.List, index int) bool {
	a, held := &o.allowance, o.arena.Overdrawn()-o.cfg.RunAhead
	a.stuck = max(min(a.stuck, held), 0)
	if held <= 0 || index < 0 || o.channels[index].backlogged() {
		a.since = 0
		return held <= 0
	}
	if a.since != 0 && w.Overdue(a.since, Patience) {
		a.stuck = min(held, o.env.Large.MaxRecord)
	}
	switch {
	case held <= a.stuck:
		a.since = 0
	case a.since == 0:
		a.since = w.Now
		(&work.Alarm{Task: o.locked(o.retryLarge)}).Set(w, w.Now+Patience)
	}
	return held <= a.stuck
}

// backlogged reports whether records that may be for the channel are waiting.
func (ch *channel) backlogged() bool {
	return ch.trunk.queue.Bytes > 0 || ch.side != nil && ch.side.queue.Bytes > 0
}

func (o *Output) retryLarge(w *work.List) {
	if o.awaitsLarge {
		o.wake(w)
	}
}
