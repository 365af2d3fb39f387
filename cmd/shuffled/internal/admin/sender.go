package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// A senderMeter measures a sender's waits. It belongs to one goroutine.
type senderMeter struct {
	node   *transport.Node
	sender Sender
	began  time.Time
	window window
	last   reading
	keys   recentKeys
	// The transport's totals at the last reading, and at the one being taken.
	// Subtasks come and go, so only the growth of each one's total means anything.
	before, totals map[meterKey]time.Duration
}

type meterKey struct {
	exchange string
	subtask  int
	input    bool
	channel  transport.Endpoint // zero for the subtask itself
}

func newSenderMeter(node *transport.Node, s Sender) *senderMeter {
	start := reading{at: time.Now()}
	return &senderMeter{node: node, sender: s, began: start.at, window: window{start}, last: start}
}

func (m *senderMeter) report(counts Counts) *report {
	stats, now := m.node.Stats(), time.Now()
	m.before, m.totals = m.totals, map[meterKey]time.Duration{}
	var blocked, writing time.Duration
	asking := map[int]time.Duration{} // by session, whose output and input have its number
	for _, o := range stats.Outputs {
		if o.Exchange == inboxExchange || o.Records == 0 {
			continue
		}
		own, _ := m.growth(meterKey{exchange: o.Exchange, subtask: o.Subtask}, sum(o.Blocked))
		if strings.HasPrefix(o.Exchange, "/") { // as no exchange of records is named
			asking[o.Subtask] = own // requests to a node that has gone hold no record up
		} else {
			blocked = max(blocked, own, m.channelsBlocked(o))
		}
	}
	// Whoever reads a node's replies is waiting for one, passing it on, or confirming it.
	for _, in := range stats.Inputs {
		if idle, seen := m.growth(meterKey{exchange: in.Exchange, subtask: in.Subtask, input: true}, in.Idle); seen && in.Records > 0 {
			writing = max(writing, now.Sub(m.last.at)-idle-asking[in.Subtask])
		}
	}
	r := reading{at: now, records: counts.Read, waits: [2]time.Duration{m.last.waits[0] + blocked, m.last.waits[1] + writing}}
	rate, shares := m.window.rates(r)
	m.window.add(r)
	m.last = r

	status := SenderStatus{
		Index: m.sender.Index, Records: counts.Read, Done: counts.Done, Rejected: counts.Rejected,
		Rate: rate, Blocked: shares[0], Writing: shares[1], Age: now.Sub(m.began).Seconds(), OnDisk: uint64(stats.OnDisk),
	}
	if m.sender.Keys != nil {
		status.Keys, status.Sample = m.keys.frequent(m.sender.Keys.Take(), now, counts.Read)
	}
	return &report{Exchange: m.sender.Exchange.Name, Job: m.sender.Job, SenderStatus: status}
}

func (m *senderMeter) growth(k meterKey, total time.Duration) (growth time.Duration, seen bool) {
	before, seen := m.before[k]
	m.totals[k] = total
	return max(total-before, 0), seen
}

// channelsBlocked returns how long an output has had records that it could not send. That shows
// in its channels long before its own memory is full.
func (m *senderMeter) channelsBlocked(o transport.OutputStats) time.Duration {
	var waits []time.Duration
	for _, ch := range o.Channels {
		if waited, _ := m.growth(meterKey{exchange: o.Exchange, subtask: o.Subtask, channel: ch.Other}, sum(ch.Blocked)); ch.Open {
			waits = append(waits, waited)
		}
	}
	switch {
	case waits == nil:
		return 0
	case m.sender.Exchange.ByLoad():
		return slices.Min(waits) // any channel would do
	}
	return slices.Max(waits)
}
