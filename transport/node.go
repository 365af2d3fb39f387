package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/core/eventloop"
	"github.com/shuffled/shuffled/internal/core/link"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// An Endpoint is a subtask on a node. An empty Node stands for one's own.
type Endpoint struct {
	Node    string
	Subtask int
}

// A Node is one endpoint of the network, with one pool of buffers. Its methods
// are safe for concurrent use.
type Node struct {
	name       string
	core       *link.Node
	pool       *buffer.Pool
	bufferSize int
	maxRecord  int
	linger     time.Duration
	logger     *slog.Logger

	listener net.Listener
	dial     func(ctx context.Context, addr string) (net.Conn, error)
	tls      *tls.Config
	loops    *eventloop.Loops

	started time.Time
	timer   *time.Timer
	ctx     context.Context // ends when the node has taken leave of its peers
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	close   func() error

	mu        sync.Mutex // never held while calling core
	addrs     map[string]string
	strangers []*net.Conn // accepted and not yet through the handshake, oldest first
}

// NewNode starts a node. It connects to peers when channels need them.
func NewNode(cfg Config) (*Node, error) {
	lc, err := cfg.protocol()
	if err != nil {
		return nil, err
	}
	n := &Node{
		name: lc.Name, pool: lc.Pool, bufferSize: lc.Pool.Stats().Size, maxRecord: lc.MaxRecord,
		linger: lc.Liveness, logger: lc.Logger, listener: cfg.Listener, dial: cfg.Dial,
		loops: eventloop.New(cfg.eventLoops(), lc.Logger), started: time.Now(), addrs: map[string]string{},
	}
	maps.Copy(n.addrs, cfg.Peers)
	if n.tls, err = cfg.mutualTLS(); err != nil {
		return nil, err
	}
	if n.dial == nil {
		n.dial = dialTCP
	}
	if cfg.Listen != "" {
		if n.listener, err = net.Listen("tcp", cfg.Listen); err != nil {
			return nil, fmt.Errorf("node %q: %w", n.name, err)
		}
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.timer = time.NewTimer(time.Hour)
	n.core = link.NewNode(lc, (*host)(n))
	n.close = sync.OnceValue(n.shutDown)
	n.tasks.Go(n.keepTime)
	if n.listener != nil {
		n.tasks.Go(n.acceptAll)
	}
	return n, nil
}

// Name returns the node's name.
func (n *Node) Name() string { return n.name }

// Addr returns the address that the node listens on, or "" if it does not.
func (n *Node) Addr() string {
	if n.listener == nil {
		return ""
	}
	return n.listener.Addr().String()
}

// SetPeer sets the address at which to dial a node from now on.
func (n *Node) SetPeer(name, addr string) {
	n.mu.Lock()
	n.addrs[name] = addr
	n.mu.Unlock()
	n.core.Redial(name)
}

// Connect waits until there is a connection to the named node, and from then on
// keeps one up. Outputs connect by themselves; Connect is for a node that does
// not listen and has inputs, and for finding out whether a peer is there.
func (n *Node) Connect(ctx context.Context, name string) error {
	if !wire.ValidName(name) {
		return badName("node", name)
	}
	ready := make(chan struct{}, 1)
	defer n.core.Disregard(name, ready)
	for {
		cause, err := n.core.Connect(name, ready)
		if err == nil {
			return nil
		}
		if errors.Is(err, ErrWouldBlock) {
			if err = context.Cause(ctx); err != nil && cause != nil {
				err = fmt.Errorf("%w: %w", err, cause)
			}
		}
		if err != nil {
			return fmt.Errorf("connecting to node %q: %w", name, err)
		}
		select {
		case <-ready:
		case <-ctx.Done():
		case <-n.ctx.Done():
		}
	}
}

// Close fails the subtasks that are still running, tells their other ends, and
// stops the node. It waits up to [Config.LivenessTimeout] for peers to hear what
// they are owed.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	linger := time.NewTimer(n.linger)
	defer linger.Stop()
	select {
	case <-n.core.Close():
	case <-linger.C:
		n.core.Kill()
	}
	n.stop()
	if n.listener != nil {
		n.listener.Close()
	}
	n.tasks.Wait()
	err := n.loops.Stop()
	if leaks := n.core.Leaks(); len(leaks) > 0 {
		err = errors.Join(err, invalid("%d batches were never released; they were taken at\n%s", len(leaks), strings.Join(leaks, "\n")))
	}
	return err
}

func (n *Node) keepTime() {
	defer n.timer.Stop()
	for {
		select {
		case <-n.timer.C:
			n.core.Tick()
		case <-n.ctx.Done():
			return
		}
	}
}

// resolve returns e as the protocol knows it.
func (n *Node) resolve(e Endpoint) link.Endpoint {
	if e.Node == "" {
		e.Node = n.name
	}
	return link.Endpoint(e)
}

// host is a Node as a [link.Host].
type host Node

func (h *host) Now() time.Duration        { return time.Since(h.started) + 1 }
func (h *host) SetTimer(at time.Duration) { h.timer.Reset(at - h.Now()) }
func (h *host) Random() uint64            { return rand.Uint64() }
func (h *host) Dial(d *link.Dial)         { h.tasks.Go(func() { (*Node)(h).connect(d) }) }
