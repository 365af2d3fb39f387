// Package testnet sets up nodes for tests, joins them by each kind of link, and
// checks after every test that no goroutine and no buffer is left. It reaches
// nothing but sockets of its own on loopback.
//
// Tests that use it must not run in parallel, or they would see each other's
// goroutines.
package testnet

import (
	"cmp"
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/shuffled/shuffled/internal/testkit/relay"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/transporttest"
)

// Kind is how the nodes of a Net are joined.
type Kind string

// The kinds of link.
const (
	Local     Kind = "local"     // every name stands for one and the same node
	EventLoop Kind = "eventloop" // plain TCP
	TLS       Kind = "tls"
	Pipe      Kind = "pipe" // an injected dialer and listener, with no buffering at all
	PipeTLS   Kind = "pipe-tls"
)

var (
	// Remote has the kinds that join two nodes.
	Remote = []Kind{EventLoop, TLS, Pipe}
	// All has a kind for each way that a record can take.
	All = []Kind{Local, EventLoop, TLS, Pipe}
)

// patience is how long a test may take before it counts as hung.
const patience = 40 * time.Second

// A Net is the nodes of one test, named from "a" to "d". Its methods belong to the
// test's goroutine, apart from Dial.
type Net struct {
	// Ctx ends with the test, or when it has hung.
	Ctx  context.Context
	Kind Kind

	t         testing.TB
	authority *Authority
	nodes     map[string]*transport.Node // the running ones
	started   []*transport.Node
	addrs     map[string]string
	relays    map[string]*Relay
	fronts    map[string]string // the relays' addresses
	pipes     sync.Map          // of *pipeListener, by address
	tasks     sync.WaitGroup
	subtasks  []interface{ Close() error }
}

// Each runs a subtest on a new Net of each kind.
func Each(t *testing.T, kinds []Kind, test func(*testing.T, *Net)) {
	t.Helper()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) { test(t, New(t, kind)) })
	}
}

// New returns a Net without nodes.
func New(t testing.TB, kind Kind) *Net {
	before := goleak.IgnoreCurrent() // importing gnet leaves two goroutines
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	return newNet(t, kind, patience)
}

// OnFakeClock runs a test on pipes in a synctest bubble, where timeouts are exact
// and cost nothing. The bubble itself fails a test that leaves a goroutine.
func OnFakeClock(t *testing.T, test func(*testing.T, *Net)) {
	synctest.Test(t, func(t *testing.T) { test(t, newNet(t, Pipe, 10*time.Minute)) })
}

func newNet(t testing.TB, kind Kind, limit time.Duration) *Net {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	n := &Net{
		Ctx: ctx, Kind: kind, t: t,
		nodes: map[string]*transport.Node{}, addrs: map[string]string{}, relays: map[string]*Relay{}, fronts: map[string]string{},
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		n.addrs[name] = n.newAddr(name)
	}
	t.Cleanup(func() {
		cancel()
		n.tasks.Wait()
		n.checkAndClose()
	})
	return n
}

func (n *Net) checkAndClose() {
	for _, s := range n.subtasks {
		s.Close()
	}
	for _, node := range n.started {
		transporttest.CheckLeaks(n.t, node)
	}
	for _, r := range n.relays {
		r.Mend()
	}
	for _, node := range n.started {
		if err := node.Close(); err != nil {
			n.t.Errorf("closing node %q: %v", node.Name(), err)
		}
	}
	for _, r := range n.relays {
		r.Close()
	}
}

// Authority returns the issuer of the nodes' certificates.
func (n *Net) Authority() *Authority {
	if n.authority == nil {
		n.authority = NewAuthority(n.t)
	}
	return n.authority
}

// Node starts a node that knows the others' addresses, in place of any that had
// the name before.
func (n *Net) Node(name string, tune ...func(*transport.Config)) *transport.Node {
	n.t.Helper()
	if n.Kind == Local && len(n.started) > 0 {
		return n.started[0]
	}
	if old := n.nodes[name]; old != nil {
		old.Close()
	}
	cfg := transport.Config{Name: name, Peers: map[string]string{}}
	for peer, addr := range n.addrs {
		if n.relays[peer] != nil {
			addr = n.fronts[peer]
		}
		if n.relays[name] == nil {
			cfg.Peers[peer] = addr
		}
	}
	switch {
	case n.piped():
		cfg.Listener, cfg.Dial = n.Listen(n.addrs[name]), n.Dial
	case n.Kind != Local:
		cfg.Listen = n.addrs[name]
	}
	if n.Kind == TLS || n.Kind == PipeTLS {
		cfg.TLS = n.Authority().Config(name)
	}
	for _, f := range tune {
		f(&cfg)
	}
	node, err := transport.NewNode(cfg)
	Check(n.t, err)
	n.nodes[name], n.started = node, append(n.started, node)
	return node
}

// A Relay damages the links to one node.
type Relay = relay.Relay

// Relay puts a relay in front of a node, before any node has started. That node
// will not dial, so that no link goes around the relay.
func (n *Net) Relay(name string) *Relay {
	target := n.addrs[name]
	n.fronts[name] = n.newAddr("relay to " + name)
	n.relays[name] = relay.New(n.Listen(n.fronts[name]), func() (net.Conn, error) { return n.Dial(context.Background(), target) })
	return n.relays[name]
}

// Pair starts nodes "a" and "b" with the same settings.
func (n *Net) Pair(tune ...func(*transport.Config)) (a, b *transport.Node) {
	n.t.Helper()
	return n.Node("a", tune...), n.Node("b", tune...)
}

// Output opens an output that is closed with the test. Its exchange is "x" by
// default.
func (n *Net) Output(node *transport.Node, cfg transport.OutputConfig) *transport.Output {
	n.t.Helper()
	cfg.Exchange = cmp.Or(cfg.Exchange, "x")
	out, err := node.OpenOutput(n.Ctx, cfg)
	Check(n.t, err)
	n.subtasks = append(n.subtasks, out)
	return out
}

// Input opens an input that is closed with the test. By default its exchange is "x",
// and it has one producer.
func (n *Net) Input(node *transport.Node, cfg transport.InputConfig) *transport.Input {
	n.t.Helper()
	if !cfg.Elastic {
		cfg.Producers = cmp.Or(cfg.Producers, 1)
	}
	cfg.Exchange = cmp.Or(cfg.Exchange, "x")
	in, err := node.OpenInput(n.Ctx, cfg)
	Check(n.t, err)
	n.subtasks = append(n.subtasks, in)
	return in
}

// Channel opens an exchange with one producer and one consumer.
func (n *Net) Channel(exchange string, from, to *transport.Node) (*transport.Output, *transport.Input) {
	n.t.Helper()
	return n.Output(from, transport.OutputConfig{Exchange: exchange, To: To(to, 1)}),
		n.Input(to, transport.InputConfig{Exchange: exchange})
}

// To returns the first so many subtasks on a node.
func To(node *transport.Node, subtasks int) []transport.Endpoint {
	to := make([]transport.Endpoint, subtasks)
	for i := range to {
		to[i] = transport.Endpoint{Node: node.Name(), Subtask: i}
	}
	return to
}

// Link returns what a node knows of its link to a peer, or the zero value.
func Link(node *transport.Node, peer string) transport.PeerStats {
	for _, p := range node.Stats().Peers {
		if p.Name == peer {
			return p
		}
	}
	return transport.PeerStats{}
}
