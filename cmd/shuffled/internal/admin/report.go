package admin

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/transport"
)

// lastReportWait is how long a sender that has ended waits for the nodes to hear of it.
const lastReportWait = time.Second

// A Sender describes one sender of a job. Any goroutine may call its functions.
type Sender struct {
	Exchange *config.Exchange
	Job      string
	Index    int
	// Counts returns how many records have been read, and how many of them rejected.
	Counts func() (records, rejected uint64)
	// Keys is nil unless records are routed by key.
	Keys *KeySampler
}

// Report tells the exchange's nodes how a sender is doing, until end is called with
// its outcome. It takes the waits from node, which must carry no other job. It never
// holds the records up or fails the job.
func Report(node *transport.Node, s Sender) (end func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	var ticking sync.WaitGroup
	meter := newSenderMeter(node, s)
	var lines []*reportLine
	for _, name := range nodesOf(s.Exchange) {
		lines = append(lines, &reportLine{node: node, to: name})
	}
	ticking.Go(func() {
		tick := time.NewTicker(samplePeriod)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				msg := message{Protocol: protocol, Report: meter.report()}
				for _, l := range lines {
					l.send(msg)
				}
			case <-ctx.Done():
				return
			}
		}
	})
	return func(err error) {
		cancel()
		ticking.Wait()
		last := meter.report()
		if last.Outcome = Succeeded; err != nil {
			last.Outcome, last.Reason = Failed, reasonOf(err)
		}
		for _, l := range lines {
			l.close()
		}
		tellConnected(node, s.Exchange, last)
	}
}

// tellConnected gives a last report to the nodes that are there to take it.
func tellConnected(node *transport.Node, e *config.Exchange, r *report) {
	ctx, cancel := context.WithTimeout(context.Background(), lastReportWait)
	defer cancel()
	var told sync.WaitGroup
	for _, p := range node.Stats().Peers {
		if p.Connected && e.Workers[p.Name] > 0 {
			// A node that misses it goes by its own share of the job.
			told.Go(func() { _ = caller{node: node}.tell(ctx, toInbox(p.Name), message{Protocol: protocol, Report: r}) })
		}
	}
	told.Wait()
}

func nodesOf(e *config.Exchange) []string { return slices.Compact(e.Subtasks()) }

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

func (l *reportLine) send(msg message) {
	if l.out == nil {
		cfg := toInbox(l.to)
		cfg.Ready = make(chan struct{}, 1)
		out, err := l.node.OpenOutput(context.Background(), cfg)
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
