package outbound

import (
	"fmt"

	"github.com/shuffled/shuffled/credit"
)

// Audit checks that each running total agrees with what it counts. The simulation calls it
// between events.
func (o *Output) Audit() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return nil
	}
	var queued credit.Amount
	add := func(q *backlog) {
		for i := range q.Len() {
			queued.Bytes, queued.Records = queued.Bytes+uint64(len(q.At(i).data)), queued.Records+uint64(q.At(i).records)
		}
	}
	add(&o.shared)
	var live, waiting, unconfirmed int
	for _, t := range o.trunks {
		add(&t.queue)
		for i := range t.channels {
			if ch := t.channels[i].counted(); ch.state != closed {
				live, waiting, unconfirmed = live+1, waiting+btoi(ch.state == opening), unconfirmed+int(ch.records-ch.confirmed)
			}
		}
		for ch := range t.sided {
			if add(&ch.side.queue); ch.side.parking != nil {
				stored := ch.side.parking.stored
				queued.Bytes, queued.Records = queued.Bytes+uint64(stored.bytes), queued.Records+uint64(stored.records)
			}
		}
	}
	kept, found := [...]any{o.queued, o.live, o.opening, int(o.unconfirmed)}, [...]any{queued, live, waiting, unconfirmed}
	if kept != found {
		return fmt.Errorf("what is queued, the live and opening channels, and the unconfirmed records are kept as %v, and are %v", kept, found)
	}
	return nil
}
