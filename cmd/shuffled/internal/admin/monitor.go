package admin

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/internal/certs"
	"github.com/shuffled/shuffled/transport"
)

// Options describes the node that a monitor watches.
type Options struct {
	Config  *config.Config
	Node    *transport.Node // one of Config's, with the others as its peers
	Version string
	Logger  *slog.Logger // by default nothing is logged

	// These may be nil.
	Reserve      *reserve.Reserve
	Identity     *certs.Identity
	DroppedLines func() uint64 // of the log
	Standing     func() []StandingStatus
}

// A Monitor keeps the books of one node, and shows them to status and at the
// node's admin address. Its methods are safe for concurrent use.
type Monitor struct {
	cfg     atomic.Pointer[config.Config]
	node    *transport.Node
	caller  caller
	version string
	log     *slog.Logger
	started time.Time

	standing               func() []StandingStatus
	identity               *certs.Identity
	droppedLines           func() uint64
	reloads, failedReloads atomic.Uint64

	listener net.Listener // nil without an admin address
	ctx      context.Context
	stop     context.CancelFunc
	tasks    sync.WaitGroup

	mu    sync.Mutex // guards the rest, and what Job says it does
	state State
	jobs  []*Job            // oldest first
	past  []*Job            // in the order of their ends
	ended map[string]totals // by exchange
	words map[string]heardWord
}

// Unwatched returns a monitor that only keeps the books of jobs, for a node that nobody can ask.
func Unwatched() *Monitor { return &Monitor{ended: map[string]totals{}} }

// Start starts to answer status, and to serve HTTP if the node has an admin
// address. The node is in state Starting. Close the monitor before the node.
func Start(o Options) (*Monitor, error) {
	self, err := o.Config.Node(o.Node.Name())
	if err != nil {
		return nil, err
	}
	m := &Monitor{
		node: o.Node, caller: caller{o.Node, o.Reserve}, version: o.Version, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		started: time.Now(), state: Starting, ended: map[string]totals{}, words: map[string]heardWord{},
		identity: o.Identity, droppedLines: o.DroppedLines,
	}
	m.standing = o.Standing
	if m.standing == nil {
		m.standing = func() []StandingStatus { return nil }
	}
	m.cfg.Store(o.Config)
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
	expires := m.identity.Expires()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state == Ready && !expires.IsZero() && time.Now().After(expires) {
		return Expired
	}
	return m.state
}

// Reloaded gives the config for new jobs, or nil if it could not be read again.
func (m *Monitor) Reloaded(cfg *config.Config) {
	if cfg == nil {
		m.failedReloads.Add(1)
		return
	}
	m.cfg.Store(cfg)
	m.reloads.Add(1)
}

// Close stops the monitor and waits for its goroutines.
func (m *Monitor) Close() {
	m.stop()
	m.tasks.Wait()
}

func (m *Monitor) keepSampling() {
	for wait.Sleep(m.ctx, samplePeriod) {
		m.sample()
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
	pool, state, expires := m.node.Summary().Pool, m.currentState(), m.identity.Expires()
	standing := m.standingPart()
	m.mu.Lock()
	defer m.mu.Unlock()
	s := snapshot{Protocol: protocol, Standing: standing, Node: NodeStatus{
		Name: m.node.Name(), State: state, Version: m.version, Uptime: time.Since(m.started).Seconds(), Jobs: len(m.jobs),
		PoolBytes: int64(pool.Total) * int64(pool.Size), PoolUsed: int64(pool.InUse) * int64(pool.Size), CertificateExpires: expires,
	}, Words: m.lastWords()}
	for _, j := range m.past {
		s.Traces = append(s.Traces, j.trace())
		if j.stranded() {
			s.Jobs = append(s.Jobs, j.status())
		}
	}
	room := maxRows
	for _, j := range m.jobs {
		rows := 2 + len(j.workers) + senderRows*len(j.senders)
		if rows > room {
			s.Node.Omitted++
			continue
		}
		room -= rows
		s.Jobs, s.Traces = append(s.Jobs, j.status()), append(s.Traces, j.trace())
	}
	return s
}
