package admin

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/transport"
)

// Options describes the node that a monitor watches.
type Options struct {
	Config  *config.Config
	Node    *transport.Node // one of Config's, with the others as its peers
	Version string
	Logger  *slog.Logger // by default nothing is logged
}

// A Monitor keeps the books of one node, and shows them to status and at the
// node's admin address. Its methods are safe for concurrent use.
type Monitor struct {
	cfg     *config.Config
	node    *transport.Node
	version string
	log     *slog.Logger
	started time.Time

	listener net.Listener // nil without an admin address
	ctx      context.Context
	stop     context.CancelFunc
	tasks    sync.WaitGroup

	mu    sync.Mutex // guards the rest, and what Job says it does
	state State
	jobs  []*Job            // oldest first
	ended map[string]totals // by exchange
}

// Start starts to answer status, and to serve HTTP if the node has an admin
// address. The node is in state Starting. Close the monitor before the node.
func Start(o Options) (*Monitor, error) {
	self, err := o.Config.Node(o.Node.Name())
	if err != nil {
		return nil, err
	}
	m := &Monitor{
		cfg: o.Config, node: o.Node, version: o.Version, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		started: time.Now(), state: Starting, ended: map[string]totals{},
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	in, err := m.node.OpenInput(m.ctx, inboxConfig)
	if err != nil {
		m.stop()
		return nil, err
	}
	if self.Admin != "" {
		if m.listener, err = net.Listen("tcp", self.Admin); err != nil {
			in.Close()
			m.stop()
			return nil, fmt.Errorf("the admin address of node %q: %w", self.Name, err)
		}
		m.tasks.Go(m.serveHTTP)
	}
	m.startAnswering(in)
	m.tasks.Go(m.keepSampling)
	return m, nil
}

// Addr returns the admin address as bound, or "" if there is none.
func (m *Monitor) Addr() string {
	if m.listener == nil {
		return ""
	}
	return m.listener.Addr().String()
}

// SetState says what the node is doing. Only a Ready node passes /readyz.
func (m *Monitor) SetState(s State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = s
}

func (m *Monitor) currentState() State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// Close stops the monitor and waits for its goroutines.
func (m *Monitor) Close() {
	m.stop()
	m.tasks.Wait()
}

func (m *Monitor) keepSampling() {
	tick := time.NewTicker(samplePeriod)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			m.sample()
		case <-m.ctx.Done():
			return
		}
	}
}

func (m *Monitor) sample() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, j := range m.jobs {
		for _, w := range j.workers {
			w.sample()
		}
	}
}

// snapshot describes the oldest jobs, as many as an answer has room for.
func (m *Monitor) snapshot() snapshot {
	pool := m.node.Stats().Pool
	m.mu.Lock()
	defer m.mu.Unlock()
	s := snapshot{Protocol: protocol, Node: NodeStatus{
		Name: m.node.Name(), State: m.state, Version: m.version, Uptime: time.Since(m.started).Seconds(), Jobs: len(m.jobs),
		PoolBytes: int64(pool.Total) * int64(pool.Size), PoolUsed: int64(pool.InUse) * int64(pool.Size),
	}}
	room := maxRows
	for _, j := range m.jobs {
		rows := 1 + len(j.workers) + senderRows*len(j.senders)
		if rows > room {
			s.Node.Omitted++
			continue
		}
		room -= rows
		s.Jobs = append(s.Jobs, j.status(m.node.Name()))
	}
	return s
}

// hear keeps a sender's report with its job, and drops it if there is none.
func (m *Monitor) hear(from transport.Endpoint, r *report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.jobs, func(j *Job) bool { return j.exchange.Name == r.Exchange && j.name == r.Job })
	if i < 0 {
		return
	}
	senders := m.jobs[i].senders
	if _, known := senders[from]; known || len(senders) < maxSenders {
		r.Keys = trimKeys(r.Keys)
		senders[from] = heard{r.SenderStatus, time.Now()}
	}
}

func (m *Monitor) forget(sender transport.Endpoint) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, j := range m.jobs {
		delete(j.senders, sender)
	}
}
