package host

import "github.com/shuffled/shuffled/cmd/shuffled/internal/worker"

// A receipt stands for records whose answers are on their way. They are confirmed
// only once their sender has those, or a node's death would lose both.
type receipt struct {
	worker.Span
	sender *session
	reply  uint64
}

// receipts follows a task's records from their replies to their confirmation, which
// must be in the order of the input. Retries and recalls leave that order.
type receipts struct {
	sent      []receipt
	arrived   map[uint64]int // counts of records, by Span.At
	confirmed uint64
}

// due returns how many more records can be confirmed.
func (r *receipts) due() int {
	for len(r.sent) > 0 && r.sent[0].sender.received.Load() >= r.sent[0].reply {
		if r.arrived == nil {
			r.arrived = map[uint64]int{}
		}
		r.arrived[r.sent[0].At], r.sent = r.sent[0].Count, r.sent[1:]
	}
	before := r.confirmed
	for count := r.arrived[r.confirmed]; count > 0; count = r.arrived[r.confirmed] {
		delete(r.arrived, r.confirmed)
		r.confirmed += uint64(count)
	}
	return int(r.confirmed - before)
}

// settle sends head and body as the task's last word on some records.
func (t *task) settle(s worker.Span, head, body []byte) error {
	sender := t.job.senderOf(s.Producer)
	reply, err := sender.send(t.job.ctx, head, body)
	if err != nil || !t.job.spec.Reroute {
		return err
	}
	t.mu.Lock()
	t.sent = append(t.sent, receipt{s, sender, reply})
	t.mu.Unlock()
	if sender.received.Load() >= reply {
		t.confirm()
	}
	return nil
}

// confirm confirms the records whose answers have arrived. Any goroutine may call it.
func (t *task) confirm() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if records := t.due(); records > 0 {
		_ = t.in.Confirm(records) // fails only with the input, which the worker reports
	}
}
