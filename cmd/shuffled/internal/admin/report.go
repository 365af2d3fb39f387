package admin

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/hotkeys"
	"github.com/shuffled/shuffled/transport"
)

const (
	// lastReportWait is how long a sender that has ended waits for the nodes to hear of it.
	lastReportWait = time.Second
	// witnesses is how many other nodes hear of a job while all of its own are away.
	witnesses = 3
)

// A Sender describes one sender of a job.
type Sender struct {
	Exchange *config.Exchange
	Job      string
	Index    int
	// Nodes has all those of the config.
	Nodes []string
	// Counts may be called from any goroutine.
	Counts func() Counts
	// Keys is nil unless records are routed by key. Their owners are workers.
	Keys *hotkeys.Sampler
}

// Counts are a sender's records so far.
type Counts struct{ Read, Done, Rejected uint64 }

// Report tells the exchange's nodes how a sender is doing, until end is called with
// its outcome. It takes the waits from node, which must carry no other job. It never
// holds the records up or fails the job.
func Report(node *transport.Node, s Sender) (end func(Counts, error)) {
	ctx, cancel := context.WithCancel(context.Background())
	var ticking sync.WaitGroup
	meter := newSenderMeter(node, s)
	ticking.Go(func() { keepReporting(ctx, meter) })
	return func(counts Counts, err error) {
		cancel()
		ticking.Wait()
		last := meter.report(counts)
		last.Outcome = Succeeded
		if err != nil {
			last.Outcome, last.Reason = Failed, reasonOf(err)
		}
		tellConnected(node, last)
	}
}

func keepReporting(ctx context.Context, meter *senderMeter) {
	node, s := meter.node, meter.sender
	var own, others []*reportLine
	for _, name := range nodesOf(s.Exchange) {
		own = append(own, &reportLine{node: node, to: name})
	}
	for _, name := range s.Nodes {
		if s.Exchange.Workers[name] == 0 && len(others) < witnesses {
			others = append(others, &reportLine{node: node, to: name})
		}
	}
	defer closeAll(slices.Concat(own, others))
	for tick := time.Tick(samplePeriod); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		r, lines := meter.report(s.Counts()), own
		if slices.ContainsFunc(node.Summary().Peers, func(p transport.PeerStats) bool { return p.Connected && s.Exchange.Workers[p.Name] > 0 }) {
			closeAll(others)
		} else {
			r.Route, r.Away, lines = s.Exchange.Route, nodesOf(s.Exchange), slices.Concat(own, others)
			r.Away = r.Away[:min(len(r.Away), glance)]
		}
		for _, l := range lines {
			l.send(message{Protocol: protocol, Report: r})
		}
	}
}

func closeAll(lines []*reportLine) {
	for _, l := range lines {
		l.close()
	}
}

// tellConnected gives a last report to the nodes that are there to take it.
func tellConnected(node *transport.Node, r *report) {
	ctx, cancel := context.WithTimeout(context.Background(), lastReportWait)
	defer cancel()
	var told sync.WaitGroup
	for _, p := range node.Summary().Peers {
		if p.Connected {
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
