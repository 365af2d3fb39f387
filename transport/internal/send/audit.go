package send

import (
	"fmt"
	"slices"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/queue"
)

// Audit checks that each running total agrees with what it counts. The simulation calls it
// between events.
func (o *Output) Audit() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return nil
	}
	found := o.totals
	found.queued, found.unconfirmed, found.live, found.opening = credit.Amount{}, 0, 0, 0
	queues := slices.Collect(o.backlogsOf(nil))
	if unbound := o.anyLane.into; unbound != nil {
		queues = append(queues, unbound)
	}
	for _, q := range queues {
		bytes, events := q.Away, 0
		for i := range q.Len() {
			bytes += len(q.At(i).Data)
			if q.At(i).Kind == queue.Event {
				events++
			}
		}
		if bytes != q.Bytes || events != q.Events {
			return fmt.Errorf("a queue counts %d bytes and %d events, and has %d and %d", q.Bytes, q.Events, bytes, events)
		}
		found.queued = found.queued.Plus(q.Amount())
	}
	for _, t := range o.trunks {
		for i := range t.channels {
			ch := &t.channels[i]
			if ch.state == closed {
				continue
			}
			found.live, found.unconfirmed = found.live+1, found.unconfirmed+ch.sent().Records-ch.confirmed
			if ch.state == opening {
				found.opening++
			}
		}
	}
	if found != o.totals {
		return fmt.Errorf("the totals are kept as %+v, and are %+v", o.totals, found)
	}
	return nil
}
