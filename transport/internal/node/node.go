// Package node puts the parts of the core together: the links, their peers, the registry and
// the clock. Like them it is handed bytes and time, starts no goroutine of its own and never
// waits, so the same code runs under the event loop, under TLS and in the simulation.
package node

import (
	"cmp"
	"hash/fnv"
	"math"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/disk"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/registry"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Host gives a node time, goroutines, chance and connections.
type Host interface {
	work.Host
	stream.Host
}

// Config holds a node's settings. Nothing here has a default.
type Config struct {
	stream.Config
	Pool        *buffer.Pool
	Slabs       *memory.Slabs
	MaxRecord   int
	MaxChannels int // from one peer; half of them may be waiting for their inputs
	MaxTrunks   int // the same, for the trunks that hold them
	LargeBudget int // bytes of large records beyond each subtask's first
	LocalLinks  int // that the node's own channels are spread over
	// Latency and OpenTimeout are for subtasks that have none of their own.
	Latency     time.Duration
	OpenTimeout time.Duration
	// Notes hears what other nodes send by [Node.Note]. It must neither wait nor keep data.
	Notes func(from string, data []byte)
}

// Settings that are meant as "no limit" are cut down to these, which are as good, and can be added
// and multiplied without overflowing.
const (
	longest = 10 * 365 * 24 * time.Hour
	most    = math.MaxInt >> 4
)

func (c *Config) trim() {
	c.Liveness, c.Reconnect, c.OpenTimeout = min(c.Liveness, longest), min(c.Reconnect, longest), min(c.OpenTimeout, longest)
	c.MaxChannels, c.MaxTrunks = min(c.MaxChannels, most), min(c.MaxTrunks, most)
}

// times returns what holds for a subtask that has the given latency and timeout of its own, or zeros.
func (c *Config) times(latency, openTimeout time.Duration) (_, _ time.Duration) {
	return min(cmp.Or(latency, c.Latency), longest), min(cmp.Or(openTimeout, c.OpenTimeout), longest)
}

// A Node is one endpoint of the protocol. Its methods are safe for concurrent use.
type Node struct {
	Clock    *work.Clock
	Links    *stream.Table
	Registry *registry.Registry

	cfg    Config
	large  memory.Budget
	locals []*peer
	inEnv  recv.Env
	outEnv send.Env
}

// New returns a node without peers or subtasks.
func New(cfg Config, host Host) *Node {
	cfg.trim()
	n := &Node{cfg: cfg, Clock: work.NewClock(host), large: memory.Budget{Limit: cfg.LargeBudget, MaxRecord: cfg.MaxRecord}}
	n.outEnv = send.Env{Name: cfg.Name, Clock: n.Clock, BufferSize: cfg.BufferSize, Large: &n.large, Logger: cfg.Logger, Sender: n.sender}
	remember := max(cfg.OpenTimeout, cfg.Reconnect)
	n.Registry = registry.New(&n.inEnv, remember)
	n.inEnv = recv.Env{
		Name: cfg.Name, Clock: n.Clock, BufferSize: cfg.BufferSize, MaxRecord: cfg.MaxRecord, MaxChannels: cfg.MaxChannels, MaxTrunks: cfg.MaxTrunks,
		OrphanTime: remember, Encrypted: cfg.Encrypted, Large: &n.large, Slabs: cfg.Slabs, Directory: n.Registry,
	}
	n.Links = stream.NewTable(cfg.Config, n.Clock, host, cfg.Slabs, func(l *stream.Link) stream.User { return n.newPeer(l, false) })
	for range cfg.LocalLinks {
		n.locals = append(n.locals, n.newLoop())
	}
	return n
}

func (n *Node) sender(w *work.List, name string, cfg *send.Config) *send.Sender {
	if name == n.cfg.Name {
		h := fnv.New32a()
		h.Write([]byte(cfg.Exchange))
		return n.locals[(uint(h.Sum32())+uint(cfg.Subtask))%uint(len(n.locals))].sender
	}
	if l := n.Links.Link(w, name); l != nil {
		return peerOf(l).sender
	}
	return nil
}

// A Supply is where subtasks get their shares: the pool, or a part that is set aside.
type Supply interface {
	Open(minimum int) (*buffer.Share, error)
}

// open opens a share, if need be with memory that subtasks have kept only in case they want it.
func (n *Node) open(from Supply, minimum int) (*buffer.Share, error) {
	share, err := from.Open(minimum)
	if err == nil || n.cfg.Pool.Stats().Borrowed == 0 {
		return share, err
	}
	outputs, inputs := n.Registry.Subtasks()
	for _, o := range outputs {
		o.Shed()
	}
	for _, in := range inputs {
		in.Shed()
	}
	return from.Open(minimum)
}

// OpenOutput opens an output, and starts to open its channels. It takes cfg.Disk over.
func (n *Node) OpenOutput(cfg send.Config, to []fault.Endpoint, from Supply) (*send.Output, error) {
	var o *send.Output
	defer func() {
		if o == nil && cfg.Disk != nil {
			w := n.Clock.Begin()
			cfg.Disk.Tend(w, send.Pressure{Over: true})
			w.Finish()
		}
	}()
	cfg.Latency, cfg.OpenTimeout = n.cfg.times(cfg.Latency, cfg.OpenTimeout)
	if _, unreserved := from.(*buffer.Pool); unreserved && cfg.Reroute { // asking for the whole first makes a refusal name all that is needed
		whole, err := n.open(from, cfg.MinBuffers(len(to), n.cfg.BufferSize))
		if err != nil {
			return nil, err
		}
		whole.Close()
	}
	plain := cfg
	plain.Reroute = false
	minimum := plain.MinBuffers(len(to), n.cfg.BufferSize)
	err := n.addOutput(cfg.Exchange, cfg.Attempt, cfg.Subtask, from, minimum, func(share *buffer.Share, gone work.Task) registry.Output {
		o = send.NewOutput(&n.outEnv, cfg, share, gone, n.Clock.Now())
		return o
	})
	if err != nil {
		return nil, err
	}
	if err := o.SetConsumers(to, from.Open); err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// OpenKeep opens an output that is kept, with a share of so many buffers. Unless it fails, it
// takes cfg.Log over.
func (n *Node) OpenKeep(cfg disk.KeepConfig, from Supply, minimum int) (k *disk.Keep, err error) {
	err = n.addOutput(cfg.Exchange, cfg.Attempt, cfg.Subtask, from, minimum, func(share *buffer.Share, gone work.Task) registry.Output {
		k = disk.NewKeep(cfg, share, &n.large, n.Clock, gone)
		return k
	})
	return k, err
}

// addOutput lists the output that create returns, which takes a share of so many buffers over.
func (n *Node) addOutput(exchange string, attempt uint64, subtask int, from Supply, minimum int, create registry.NewOutput) error {
	share, err := n.open(from, minimum)
	if err != nil {
		return err
	}
	w := n.Clock.Begin()
	defer w.Finish()
	err = n.Registry.AddOutput(w, exchange, attempt, subtask, share, create)
	if err != nil {
		share.Close()
	}
	return err
}

// OpenInput opens an input, and accepts the channels that were waiting for it.
func (n *Node) OpenInput(cfg recv.Config, from Supply) (*recv.Input, error) {
	cfg.Latency, cfg.OpenTimeout = n.cfg.times(cfg.Latency, cfg.OpenTimeout)
	share, err := n.open(from, recv.MinBuffers)
	if err != nil {
		return nil, err
	}
	w := n.Clock.Begin()
	defer w.Finish()
	in, err := n.Registry.OpenInput(w, cfg, share)
	if err != nil {
		share.Close()
	}
	return in, err
}

// Abort gives up an exchange here, and on every node that this one has a link to.
func (n *Node) Abort(exchange string, attempt uint64, cause error) {
	w := n.Clock.Begin()
	defer w.Finish()
	n.Registry.Abort(w, exchange, attempt, cause)
	m := wire.AbortExchange{Exchange: exchange, Attempt: attempt, Abort: fault.Message(cause)}
	for _, l := range n.Links.Links() {
		peerOf(l).sender.Tell(w, m.Frame())
	}
}

// Close fails every subtask and takes leave of the peers. The returned channel is closed once
// they have heard all that was owed to them.
func (n *Node) Close() <-chan struct{} {
	n.Registry.Close()
	closed := n.Links.Close()
	w := n.Clock.Begin()
	defer w.Finish()
	for _, l := range n.Links.Links() {
		takeLeave(w, l)
	}
	return closed
}

// Kill drops the peers that are left after Close.
func (n *Node) Kill() {
	w := n.Clock.Begin()
	defer w.Finish()
	for _, l := range n.Links.Links() {
		l.End(w, fault.ErrNodeClosed)
	}
}

// Leaks returns where the deliveries that are still held were taken. It finds none unless
// the build is checked.
func (n *Node) Leaks() []string { return n.inEnv.Leaks.Stacks() }

// Stats is a snapshot of a node.
type Stats struct {
	LargeBytes int
	Peers      []stream.Stats
	Outputs    []send.Stats
	Inputs     []recv.Stats
}

// Stats returns a snapshot of the node, with or without the channels. It holds one subtask's
// lock at a time.
func (n *Node) Stats(channels bool) Stats {
	s := Stats{LargeBytes: n.large.Used()}
	for _, l := range n.Links.Links() {
		s.Peers = append(s.Peers, l.Stats())
	}
	outputs, inputs := n.Registry.Subtasks()
	for _, o := range outputs {
		if !o.Over() {
			s.Outputs = append(s.Outputs, o.Stats(channels))
		}
	}
	for _, in := range inputs {
		if !in.Lingers() {
			s.Inputs = append(s.Inputs, in.Stats(channels))
		}
	}
	return s
}
