// Package transporttest runs a cluster of nodes within one test, with links that the test can
// cut, stall and mend, and checks at its end that nothing has leaked.
//
//	c := transporttest.NewCluster(t, transport.Config{}, "a", "b", "c")
//	a, b := c.Node("a"), c.Node("b")
//	c.Cut("a", "b")
//
// The nodes talk TCP, on loopback ports of the cluster's own. Tests may run in parallel.
package transporttest

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/relay"
	"github.com/shuffled/shuffled/transport"
)

const loopback = "127.0.0.1:0"

// A Cluster is nodes that know each other. Its methods are safe for concurrent use, and panic
// at a name that is not one of its nodes'.
type Cluster struct {
	t    testing.TB
	cfg  transport.Config
	ways map[[2]string]*way // by who dials whom

	mu      sync.Mutex
	members map[string]*member
	started []*transport.Node
}

// A member is one life of a node.
type member struct {
	node *transport.Node
	dead bool // guarded by the cluster's mu
}

// A way carries the connections that one node makes to another.
type way struct {
	*relay.Relay
	addr string
	cut  bool // guarded by the cluster's mu
}

// NewCluster starts a node of each name. All have the given settings, apart from their names
// and addresses. When the test ends, it calls [CheckLeaks] on them and closes them.
func NewCluster(t testing.TB, cfg transport.Config, names ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, cfg: cfg, ways: map[[2]string]*way{}, members: map[string]*member{}}
	c.cfg.Listen, c.cfg.Listener, c.cfg.Peers = loopback, nil, map[string]string{}
	t.Cleanup(c.close)
	for _, from := range names {
		if _, twice := c.cfg.Peers[from]; twice {
			t.Fatalf("transporttest: two nodes are named %q", from)
		}
		c.cfg.Peers[from], c.members[from] = from, &member{dead: true}
	}
	for _, from := range names {
		for _, to := range names {
			if from != to {
				c.pave(from, to)
			}
		}
	}
	for _, name := range names {
		c.Restart(name)
	}
	return c
}

func (c *Cluster) pave(from, to string) {
	c.t.Helper()
	l, err := net.Listen("tcp", loopback)
	if err != nil {
		c.t.Fatalf("transporttest: %v", err)
	}
	w := &way{addr: l.Addr().String()}
	w.Relay = relay.New(l, func() (net.Conn, error) {
		c.mu.Lock() // held throughout, so that the port is still the node's
		defer c.mu.Unlock()
		if err := w.refusal(c.members[from], c.members[to]); err != nil {
			return nil, err
		}
		return net.Dial("tcp", c.members[to].node.Addr())
	})
	c.ways[[2]string{from, to}] = w
}

func (w *way) refusal(from, to *member) error {
	switch {
	case w.cut || from.dead:
		return syscall.ENETUNREACH
	case to.dead:
		return syscall.ECONNREFUSED
	}
	return nil
}

func (c *Cluster) dial(ctx context.Context, m *member, from, to string) (net.Conn, error) {
	w := c.ways[[2]string{from, to}]
	if w == nil {
		return nil, fmt.Errorf("transporttest: there is no node %q", to)
	}
	c.mu.Lock()
	err := w.refusal(m, c.members[to])
	c.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", to, err)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", w.addr)
}

func (c *Cluster) member(name string) *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[name]
	if m == nil {
		panic(fmt.Sprintf("transporttest: there is no node %q", name))
	}
	return m
}

// Node returns the node that was last started under the name. A node's address, for
// [transport.Node.SetPeer], is its name.
func (c *Cluster) Node(name string) *transport.Node { return c.member(name).node }

// Cut closes the connections between two nodes, and lets no more be made until Mend.
func (c *Cluster) Cut(a, b string) {
	c.between(a, b, func(w *way) {
		w.cut = true
		w.Cut()
	})
}

// Stall holds back all that two nodes send each other until Mend, and closes nothing.
func (c *Cluster) Stall(a, b string) { c.between(a, b, (*way).Stall) }

// Mend undoes Cut and Stall.
func (c *Cluster) Mend(a, b string) { c.between(a, b, (*way).mend) }

func (w *way) mend() {
	w.cut = false
	w.Mend()
}

func (c *Cluster) between(a, b string, f func(*way)) {
	there, back := c.ways[[2]string{a, b}], c.ways[[2]string{b, a}]
	if there == nil {
		panic(fmt.Sprintf("transporttest: there is no link between %q and %q", a, b))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f(there)
	f(back)
}

// Kill stops a node as a crash would: its peers get no goodbye, and find its port shut. Its own
// subtasks fail, some as if it had lost its peers, and must still be closed. The peers' subtasks
// fail after [transport.Config.ReconnectTimeout], or once the node has been restarted.
func (c *Cluster) Kill(name string) {
	m := c.member(name)
	c.mu.Lock()
	wasDead := m.dead
	m.dead = true
	for ends, w := range c.ways {
		if ends[0] == name || ends[1] == name {
			w.Cut()
		}
	}
	c.mu.Unlock()
	if wasDead {
		return
	}
	for peer := range c.cfg.Peers {
		m.node.Forget(peer) // or Close would wait for it
	}
	_ = m.node.Close() // its batches may be in use still; CheckLeaks finds those that stay so
}

// Restart starts a new node under the name, after killing the old one if that still runs.
func (c *Cluster) Restart(name string) *transport.Node {
	c.t.Helper()
	c.Kill(name)
	m, cfg := new(member), c.cfg
	cfg.Name, cfg.Dial = name, func(ctx context.Context, to string) (net.Conn, error) { return c.dial(ctx, m, name, to) }
	node, err := transport.NewNode(cfg)
	if err != nil {
		c.t.Fatalf("transporttest: %v", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.node, c.members[name], c.started = node, m, append(c.started, node)
	return node
}

func (c *Cluster) close() {
	c.t.Helper()
	c.mu.Lock()
	for _, w := range c.ways {
		w.mend()
	}
	c.mu.Unlock()
	for _, node := range c.started {
		CheckLeaks(c.t, node)
	}
	for name := range c.cfg.Peers {
		c.Kill(name)
	}
	for _, w := range c.ways {
		w.Close()
	}
}
