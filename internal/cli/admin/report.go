package admin

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/transport"
)

// A Sender describes one sender of a job. Any goroutine may call its functions.
type Sender struct {
	Exchange *config.Exchange
	Job      string
	Index    int
	// Records returns how many records have been sent.
	Records func() uint64
	// Keys returns the most frequent keys, most frequent first. It may be nil.
	Keys func() []HotKey
}

// Report tells the exchange's nodes how a sender is doing, until stop is called.
// It takes the waits from node, which must carry no other job. It never holds
// the job up or fails it, and a job that ends within half a second costs nothing.
func Report(node *transport.Node, s Sender) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	meter := newSenderMeter(node, s)
	var lines []*reportLine
	for name, workers := range s.Exchange.Workers {
		if workers > 0 {
			lines = append(lines, &reportLine{node: node, to: name})
		}
	}
	tasks.Go(func() {
		tick := time.NewTicker(samplePeriod)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				msg := message{Protocol: protocol, Report: meter.report()}
				for _, l := range lines {
					l.send(ctx, msg)
				}
			case <-ctx.Done():
				for _, l := range lines {
					l.close()
				}
				return
			}
		}
	})
	return func() {
		cancel()
		tasks.Wait()
	}
}

// subtasks numbers this process's outputs to inboxes, which share one exchange.
var subtasks atomic.Uint32

func nextSubtask() int { return int(subtasks.Add(1) % (1 << 31)) }

// A reportLine carries reports to one node. It drops one that would have to wait,
// and opens anew after a failure, so that a node that comes back hears again.
type reportLine struct {
	node *transport.Node
	to   string
	out  *transport.Output
}

func (l *reportLine) send(ctx context.Context, msg message) {
	if l.out == nil {
		out, err := l.node.OpenOutput(ctx, transport.OutputConfig{
			Exchange: inboxExchange, Subtask: nextSubtask(), To: []transport.Endpoint{{Node: l.to}}, Ready: make(chan struct{}, 1),
		})
		if err != nil {
			return
		}
		l.out = out
	}
	if err := writeJSON(l.out, msg); err != nil && err != transport.ErrWouldBlock { //nolint:errorlint // it is never wrapped
		l.close()
	}
}

func (l *reportLine) close() {
	if l.out != nil {
		l.out.Close()
		l.out = nil
	}
}

// A senderMeter measures a sender's waits. It belongs to one goroutine.
type senderMeter struct {
	node   *transport.Node
	sender Sender
	window window
	last   reading
	// The transport's totals at the last reading. Subtasks come and go, so only
	// the growth of each one's total means anything.
	totals map[meterKey]time.Duration
}

type meterKey struct {
	exchange string
	subtask  int
	input    bool
	channel  transport.Endpoint // zero for the subtask itself
}

func newSenderMeter(node *transport.Node, s Sender) *senderMeter {
	start := reading{at: time.Now()}
	return &senderMeter{node: node, sender: s, window: window{start}, last: start}
}

func (m *senderMeter) report() *report {
	stats, now := m.node.Stats(), time.Now()
	totals := map[meterKey]time.Duration{}
	growth := func(k meterKey, total time.Duration) time.Duration {
		totals[k] = total
		return max(total-m.totals[k], 0)
	}
	var blocked, writing time.Duration
	for _, o := range stats.Outputs {
		if o.Exchange == inboxExchange || o.Records == 0 {
			continue
		}
		blocked = max(blocked, growth(meterKey{exchange: o.Exchange, subtask: o.Subtask}, sum(o.Blocked)))
		for _, ch := range o.Channels {
			if waited := growth(meterKey{exchange: o.Exchange, subtask: o.Subtask, channel: ch.Other}, sum(ch.Blocked)); ch.Open {
				blocked = max(blocked, waited)
			}
		}
	}
	for _, in := range stats.Inputs {
		if idle := growth(meterKey{exchange: in.Exchange, subtask: in.Subtask, input: true}, in.Idle); hasBacklog(in) {
			writing = max(writing, now.Sub(m.last.at)-idle)
		}
	}
	r := reading{at: now, records: m.sender.Records(), waits: [2]time.Duration{m.last.waits[0] + blocked, m.last.waits[1] + writing}}
	rate, shares := m.window.rates(r)
	m.window.add(r)
	m.last, m.totals = r, totals

	status := SenderStatus{Index: m.sender.Index, Records: r.records, Rate: rate, Blocked: shares[0], Writing: shares[1]}
	if m.sender.Keys != nil {
		status.Keys = trimKeys(m.sender.Keys())
	}
	return &report{Exchange: m.sender.Exchange.Name, Job: m.sender.Job, SenderStatus: status}
}

func hasBacklog(in transport.InputStats) bool {
	for _, ch := range in.Channels {
		if ch.Backlog.Bytes > 0 {
			return true
		}
	}
	return false
}
