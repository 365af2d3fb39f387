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
	"github.com/shuffled/shuffled/internal/logqueue"
	"github.com/shuffled/shuffled/transport/internal/eventloop"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/replay"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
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
	core       *node.Node
	pool       *buffer.Pool
	bufferSize int
	maxRecord  int
	linger     time.Duration
	log        *logqueue.Queue
	logger     *slog.Logger

	dir     *store.Dir // nil without a SpillDir
	replays *replay.Service

	listener net.Listener
	dial     func(ctx context.Context, addr string) (net.Conn, error) // nil for TCP
	tls      *tls.Config
	loops    *eventloop.Loops
	// loopbackOnly is set unless the node has TLS, or has been told to do without.
	loopbackOnly bool

	started time.Time
	timer   *time.Timer
	ctx     context.Context // ends when the node has taken leave of its peers
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	close   func() error

	mu        sync.Mutex // never held while calling core
	addrs     map[string]string
	kept      map[string]bool // peers that Connect has reached
	strangers []*net.Conn     // accepted and not yet through the handshake, oldest first
}

// NewNode starts a node. It connects to peers when channels need them.
func NewNode(cfg Config) (*Node, error) {
	lc, err := cfg.protocol()
	if err != nil {
		return nil, err
	}
	log := queueFor(cfg.Logger)
	lc.Logger = log.Logger()
	n := &Node{
		name: lc.Name, pool: lc.Pool, bufferSize: lc.BufferSize, maxRecord: lc.MaxRecord,
		linger: lc.Liveness, log: log, logger: lc.Logger, dial: cfg.Dial,
		loops: eventloop.New(cfg.eventLoops(), lc.Logger), started: time.Now(), addrs: map[string]string{}, kept: map[string]bool{},
	}
	maps.Copy(n.addrs, cfg.Peers)
	n.tls, err = cfg.mutualTLS()
	if err != nil {
		return nil, err
	}
	n.loopbackOnly = n.tls == nil && !cfg.Insecure
	n.dir, err = cfg.openDir(n.name)
	if err != nil {
		return nil, err
	}
	lc.Notes = func(from string, data []byte) { n.replays.Hear(from, data) }
	n.listener, err = n.listen(&cfg)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("node %q: %w", n.name, err), n.closeDir())
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.timer = time.NewTimer(time.Hour)
	n.core = node.New(lc, (*host)(n))
	n.replays = n.newReplays(lc.MaxTrunks)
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
	if l := n.core.Links.Existing(name); l != nil {
		w := n.core.Clock.Begin()
		l.Moved(w)
		w.Finish()
	}
}

// Forget drops what the node knows of a peer: its address, its link, and any Connect to it.
// Channels to and from it fail with [ErrPeerLost], which spares them the wait for a node that
// is known to be gone. A peer that is still running may connect again.
func (n *Node) Forget(name string) {
	n.mu.Lock()
	kept := n.kept[name]
	delete(n.addrs, name)
	delete(n.kept, name)
	n.mu.Unlock()
	if kept {
		n.core.Links.Watch(name, -1)
	}
	if l := n.core.Links.Existing(name); l != nil {
		w := n.core.Clock.Begin()
		l.End(w, fault.Errorf(ErrPeerLost, "node %q has been forgotten", name))
		w.Finish()
	}
}

// Abort fails every end of an exchange whose attempt is no higher than the given one: here,
// and on each node that this one has a link to. Those nodes remember it for
// [Config.OpenTimeout] or [Config.ReconnectTimeout], whichever is longer, so that an end which
// opens late fails at once. To run the exchange again, give it a higher attempt.
func (n *Node) Abort(exchange string, attempt uint64, reason error) error {
	if !wire.ValidName(exchange) {
		return badName("exchange", exchange)
	}
	n.core.Abort(exchange, attempt, orAborted(reason))
	return nil
}

// Connect waits until there is a connection to the named node, and from then on
// keeps one up. Outputs connect by themselves; Connect is for a node that does
// not listen and has inputs, and for finding out whether a peer is there. One that
// fails leaves nothing behind, and [Node.Forget] undoes one that succeeds.
func (n *Node) Connect(ctx context.Context, name string) error {
	if !wire.ValidName(name) {
		return badName("node", name)
	}
	if name == n.name {
		return nil
	}
	n.core.Links.Watch(name, 1)
	err := n.await(ctx, name)
	n.mu.Lock()
	keep := err == nil && !n.kept[name]
	if keep {
		n.kept[name] = true
	}
	n.mu.Unlock()
	if !keep {
		n.core.Links.Watch(name, -1)
	}
	if err != nil {
		return fmt.Errorf("connecting to node %q: %w", name, err)
	}
	return nil
}

func (n *Node) await(ctx context.Context, name string) error {
	ready := make(chan struct{}, 1)
	for {
		w := n.core.Clock.Begin()
		l, cause, err := n.core.Links.Link(w, name), error(nil), fault.ErrNodeClosed
		if l != nil {
			cause, err = l.Await(w, ready)
		}
		w.Finish()
		if !errors.Is(err, ErrWouldBlock) {
			return err
		}
		if ctx.Err() != nil {
			l.Disregard(ready)
			if cause != nil {
				return fmt.Errorf("%w: %w", context.Cause(ctx), cause)
			}
			return context.Cause(ctx)
		}
		select {
		case <-ready:
		case <-ctx.Done():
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
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	if n.listener != nil {
		n.listener.Close()
	}
	n.tasks.Wait()
	err := errors.Join(n.loops.Stop(), n.closeDir())
	n.log.Flush(logPatience)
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
			n.core.Clock.Tick()
		case <-n.ctx.Done():
			return
		}
	}
}

// resolve returns e as the protocol knows it.
func (n *Node) resolve(e Endpoint) fault.Endpoint {
	if e.Node == "" {
		e.Node = n.name
	}
	return fault.Endpoint(e)
}

// host is a Node as a [node.Host].
type host Node

func (h *host) Now() time.Duration        { return time.Since(h.started) + 1 }
func (h *host) SetTimer(at time.Duration) { h.timer.Reset(at - h.Now()) }
func (h *host) Go(f func())               { go f() }
func (h *host) Random() uint64            { return rand.Uint64() }

// Dial may be called late, from a subtask's goroutine. No task may start once shutDown waits
// for them, and by then the link has ended.
func (h *host) Dial(d *stream.Dial) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() == nil {
		h.tasks.Go(func() { (*Node)(h).connect(d) })
	}
}
