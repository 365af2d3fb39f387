package link

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/core/fifo"
	"github.com/shuffled/shuffled/watermark"
)

// A Host gives a node time, chance and connections. Its methods may be called
// with the node's lock held, so they must not wait or call the node.
type Host interface {
	// Now returns a positive time that never falls.
	Now() time.Duration
	// SetTimer asks for a call of [Node.Tick] at that time, in place of any
	// asked for before.
	SetTimer(at time.Duration)
	Random() uint64
	// Dial starts an attempt to connect.
	Dial(*Dial)
}

// Config holds a node's settings. Nothing here has a default.
type Config struct {
	Name        string
	Pool        *buffer.Pool
	Gate        watermark.Gate // copied for each peer
	MaxRecord   int
	MaxChannels int // from one peer; half of them may be waiting for their inputs
	WideInput   int // channels from which an input saves on control frames
	LargeBudget int // bytes of large records beyond each subtask's first
	Latency     time.Duration
	Liveness    time.Duration
	Reconnect   time.Duration
	OpenTimeout time.Duration
	Checksums   bool
	Encrypted   bool
	Logger      *slog.Logger
}

// An Endpoint is a subtask on a node.
type Endpoint struct {
	Node    string
	Subtask int
}

func (e Endpoint) String() string { return fmt.Sprintf("%d on node %q", e.Subtask, e.Node) }

// key names an output or an input within a node.
type key struct {
	exchange string
	subtask  int
}

// A Node is one endpoint of the protocol. Its methods are safe for concurrent
// use.
type Node struct {
	cfg        Config
	host       Host
	bufferSize int
	heap       bytebufferpool.Pool

	mu  sync.Mutex // guards the rest, and everything that it leads to
	now time.Duration

	self    *peer
	peers   []*peer // slices beside the maps keep every run repeatable
	byName  map[string]*peer
	watched map[string][]chan<- struct{} // peers to stay connected to, and who waits for that

	outputs   []*Output
	inputs    []*Input
	outputFor map[key]*Output
	inputFor  map[key]*Input
	parked    map[key][]*inChan // opened before their input
	orphans   fifo.Queue[*inChan]

	woken      int // inputs that have been signalled and have yet to look
	largeBytes int
	spare      []*block
	held       map[*Held]struct{} // in checked builds

	timers

	// Work that unlock does.
	batching  int // while set, data waits for the timer until a peer has this much
	scheduled fifo.Queue[*Output]
	signals   []chan<- struct{}
	flushes   []Socket
	closes    []Socket

	closing bool
	closed  chan struct{}
}

// NewNode returns a node without peers or subtasks.
func NewNode(cfg Config, host Host) *Node {
	n := &Node{
		cfg: cfg, host: host, bufferSize: cfg.Pool.Stats().Size,
		byName: map[string]*peer{}, watched: map[string][]chan<- struct{}{},
		outputFor: map[key]*Output{}, inputFor: map[key]*Input{}, parked: map[key][]*inChan{},
		held: map[*Held]struct{}{}, closed: make(chan struct{}),
	}
	n.self = newPeer(n, cfg.Name)
	n.self.local = true
	return n
}

func (n *Node) lock() {
	n.mu.Lock()
	n.now = n.host.Now()
}

// unlock finishes the work that the critical section put off, and then wakes
// subtasks and sockets. Putting it off keeps handlers from re-entering each
// other, and system calls out of the lock.
func (n *Node) unlock() {
	n.settle()
	n.batching = 0
	var (
		signalSpace [16]chan<- struct{}
		flushSpace  [8]Socket
	)
	signals, flushes, closes := append(signalSpace[:0], n.signals...), append(flushSpace[:0], n.flushes...), n.closes
	clear(n.signals)
	clear(n.flushes)
	n.signals, n.flushes, n.closes = n.signals[:0], n.flushes[:0], nil
	n.mu.Unlock()

	for _, ready := range signals {
		select {
		case ready <- struct{}{}:
		default:
		}
	}
	for _, s := range flushes {
		s.Flush()
	}
	for _, s := range closes {
		s.Close()
	}
}

// settle runs the outputs that have something to decide, and the local channels,
// until neither gives the other more to do.
func (n *Node) settle() {
	for {
		for n.scheduled.Len() > 0 {
			n.scheduled.Pop().advance()
		}
		if !n.self.deliverLocally() && n.scheduled.Len() == 0 {
			return
		}
	}
}

func (n *Node) signal(ready chan<- struct{}) { n.signals = append(n.signals, ready) }

// Close fails every subtask and takes leave of the peers. The returned channel
// is closed once they have heard all that was owed to them.
func (n *Node) Close() <-chan struct{} {
	n.lock()
	defer n.unlock()
	if n.closing {
		return n.closed
	}
	for _, o := range slices.Clone(n.outputs) {
		if !o.done {
			o.fail(errNodeClosed, "")
		}
	}
	for _, in := range slices.Clone(n.inputs) {
		in.fail(errNodeClosed, "")
	}
	n.closing = true
	if len(n.peers) == 0 {
		close(n.closed)
	}
	for _, p := range slices.Clone(n.peers) {
		p.takeLeave()
	}
	return n.closed
}

// Kill drops the peers that are left after Close.
func (n *Node) Kill() {
	n.lock()
	defer n.unlock()
	for len(n.peers) > 0 {
		n.peers[0].fail(errNodeClosed, false)
	}
}

func remove[T comparable](s []T, v T) []T {
	if i := slices.Index(s, v); i >= 0 {
		return slices.Delete(s, i, i+1)
	}
	return s
}
