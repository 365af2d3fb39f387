package link

import (
	"errors"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/internal/core/wire"
)

const (
	// MaxPeers bounds the links that others can make a node keep.
	MaxPeers = 4096

	minBackoff   = 2 * time.Millisecond
	maxBackoff   = time.Second
	minHeartbeat = 5 * time.Millisecond
)

// ErrRefused in the error of a dial means that nothing listens there.
var ErrRefused = errors.New("connection refused")

var errSuperseded = errors.New("another connection took its place")

// A Dial is one attempt to connect. The host connects, sends Hello and reads the
// reply. It ends the attempt with either Complete or Fail.
type Dial struct {
	peer      *peer
	helloSent bool
}

// Peer returns the name of the node to connect to.
func (d *Dial) Peer() string { return d.peer.name }

// Hello returns the message to send, or an error if the attempt has become
// pointless.
func (d *Dial) Hello() (wire.Hello, error) {
	p := d.peer
	p.node.lock()
	defer p.node.unlock()
	if p.gone || p.conn != nil {
		return wire.Hello{}, errSuperseded
	}
	d.helloSent = true
	return p.node.hello(p.name, p), nil
}

// Complete takes the reply. It returns nil if the connection is of no use, and
// the host then closes it.
func (d *Dial) Complete(reply wire.Hello, s Socket) *Conn {
	p, n := d.peer, d.peer.node
	n.lock()
	defer n.unlock()
	p.dial = nil
	switch mismatch := n.check(reply); {
	case p.gone:
	case reply.From != p.name:
		p.dialFailed(errorf(ErrMismatch, "the address of node %q belongs to node %q", p.name, reply.From))
	case p.remembers != 0 && reply.Incarnation != p.remembers:
		p.fail(p.restarted(), true)
	case reply.Status == wire.StatusRefused:
		p.dialFailed(errorf(ErrMismatch, "node %q refuses: %s", p.name, reply.Reason))
	case mismatch != nil:
		p.dialFailed(errorf(ErrMismatch, "%v", mismatch))
	case reply.Status != wire.StatusOK || reply.Remembers != p.incarnation:
		p.dialFailed(fmt.Errorf("node %q says: %s", p.name, reply.Reason))
	default:
		return p.attach(reply, s)
	}
	return nil
}

// Fail ends the attempt. An error that wraps [ErrMismatch] is one that trying
// again will not mend.
func (d *Dial) Fail(err error) {
	p := d.peer
	p.node.lock()
	defer p.node.unlock()
	p.dial = nil
	if !p.gone {
		p.dialFailed(err)
	}
}

// Accept answers a Hello. The host sends the reply, and closes the connection if
// the Conn is nil.
func (n *Node) Accept(h wire.Hello, s Socket) (wire.Hello, *Conn) {
	n.lock()
	defer n.unlock()
	p := n.byName[h.From]
	decline := func(status wire.Status, reason string) (wire.Hello, *Conn) {
		reply := n.hello(h.From, p)
		reply.Status, reply.Reason = status, reason
		return reply, nil
	}
	if err := n.check(h); err != nil {
		n.cfg.Logger.Warn("peer refused", "peer", h.From, "cause", err)
		return decline(wire.StatusRefused, err.Error())
	}
	if h.Remembers != 0 && (p == nil || h.Remembers != p.incarnation) {
		return decline(wire.StatusRetry, "the link that you remember is gone")
	}
	if p != nil && p.remembers != 0 && p.remembers != h.Incarnation {
		p.fail(p.restarted(), true)
		p = n.byName[h.From]
	}
	switch {
	case p == nil && n.closing:
		return decline(wire.StatusRetry, "it is closing")
	case p == nil && len(n.peers) >= MaxPeers:
		return decline(wire.StatusRetry, fmt.Sprintf("it has its limit of %d peers", MaxPeers))
	case p != nil && p.dial != nil && p.dial.helloSent && n.cfg.Name < p.name:
		return decline(wire.StatusRetry, "both sides dialled, and the lower name's connection stays")
	}
	p = n.peer(h.From)
	c := p.attach(h, s)
	return n.hello(h.From, p), c
}

// Connect makes the node dial a peer now and whenever the link is down. Until the
// link is up it returns ErrWouldBlock, and why the last attempt failed.
func (n *Node) Connect(name string, ready chan<- struct{}) (cause, err error) {
	n.lock()
	defer n.unlock()
	if n.closing {
		return nil, errNodeClosed
	}
	p := n.peer(name)
	if p.local {
		return nil, nil
	}
	n.watched[name] = append(remove(n.watched[name], ready), ready)
	switch {
	case p.conn != nil:
		return nil, nil
	case errors.Is(p.lastErr, ErrMismatch):
		return nil, p.lastErr
	}
	p.redial()
	return p.lastErr, ErrWouldBlock
}

// Disregard takes back a ready channel given to Connect.
func (n *Node) Disregard(name string, ready chan<- struct{}) {
	n.lock()
	defer n.unlock()
	if waiting, ok := n.watched[name]; ok {
		n.watched[name] = remove(waiting, ready)
	}
}

// Redial skips the wait before the next attempt, as after a change of address.
func (n *Node) Redial(name string) {
	n.lock()
	defer n.unlock()
	if p := n.byName[name]; p != nil && p.conn == nil {
		p.dialAfresh()
		p.lastErr = nil
	}
}

func (n *Node) hello(to string, p *peer) wire.Hello {
	h := wire.Hello{
		MinVersion: wire.Version, MaxVersion: wire.Version, Checksums: n.cfg.Checksums,
		BufferSize: uint32(n.bufferSize), LivenessMillis: uint32(min(n.cfg.Liveness.Milliseconds(), 1<<31)),
		Incarnation: n.host.Random() | 1, From: n.cfg.Name, To: to,
	}
	if p != nil {
		h.Incarnation, h.Remembers = p.incarnation, p.remembers
	}
	return h
}

// check returns why this node and the sender of h cannot work together.
func (n *Node) check(h wire.Hello) error {
	me := n.cfg.Name
	switch {
	case h.MinVersion > wire.Version || h.MaxVersion < wire.Version:
		return fmt.Errorf("node %q speaks protocol versions %d to %d, and node %q speaks %d", h.From, h.MinVersion, h.MaxVersion, me, wire.Version)
	case h.To != me:
		return fmt.Errorf("node %q wants node %q and has reached node %q", h.From, h.To, me)
	case h.From == me:
		return fmt.Errorf("two nodes are named %q", me)
	case h.BufferSize != uint32(n.bufferSize):
		return fmt.Errorf("the buffer size is %d on node %q and %d on node %q", h.BufferSize, h.From, n.bufferSize, me)
	case h.Incarnation == 0:
		return fmt.Errorf("node %q gives no incarnation", h.From)
	}
	return nil
}

func (p *peer) restarted() error {
	return errorf(ErrPeerLost, "node %q has restarted, or has given this link up", p.name)
}

// attach makes s the link's connection, in place of any other.
func (p *peer) attach(h wire.Hello, s Socket) *Conn {
	n := p.node
	if p.conn != nil {
		p.disconnect()
	}
	c := &Conn{peer: p, socket: s, replayTo: p.acked + uint64(p.log.Len()), ackDue: true, askAck: true}
	c.interval = max(min(n.cfg.Liveness, time.Duration(h.LivenessMillis)*time.Millisecond)/5, minHeartbeat)
	c.encoder.Checksums = n.cfg.Checksums || h.Checksums
	c.decoder.Checksums, c.decoder.MaxData = c.encoder.Checksums, n.bufferSize
	p.conn, p.remembers, p.lastErr, p.presumedDead = c, h.Incarnation, nil, false
	p.heardAt, p.progressAt = n.now, n.now
	p.connections++
	n.cfg.Logger.Debug("link up", "peer", p.name)
	p.flushNow()
	p.wakeWatchers()
	n.choresBy(n.now + c.interval)
	return c
}

func (p *peer) wakeWatchers() {
	for _, ready := range p.node.watched[p.name] {
		p.node.signal(ready)
	}
}

func (p *peer) dialFailed(err error) {
	if p.conn != nil {
		return
	}
	if !errors.Is(err, errSuperseded) {
		p.lastErr = err
	}
	p.backOff()
	switch {
	case errors.Is(err, ErrRefused) && p.node.closing:
		p.fail(errNodeClosed, false)
	case errors.Is(err, ErrRefused):
		p.presumeDead()
	case errors.Is(err, ErrMismatch) && p.remembers == 0:
		p.node.cfg.Logger.Warn("peer does not fit", "peer", p.name, "cause", err)
		p.wakeWatchers()
		for _, ch := range p.outs.all() {
			if ch.state == opening && !ch.out.reroutes() {
				ch.cancel(err)
				ch.lose(err)
			}
		}
	}
}

// backOff sets the time of the next dial: at once after a connection that
// worked, and then twice as long each time, with jitter.
func (p *peer) backOff() {
	n := p.node
	p.dialAt = n.now
	if p.attempts > 0 {
		limit := min(minBackoff<<min(p.attempts, 16), maxBackoff)
		p.dialAt += limit/2 + time.Duration(n.host.Random()%uint64(limit/2))
	}
	p.attempts++
	p.redial()
}

func (p *peer) dialAfresh() {
	p.dialAt, p.attempts = p.node.now, min(p.attempts, 1)
	p.redial()
}

func (p *peer) redial() {
	n := p.node
	switch {
	case p.local || p.gone || p.conn != nil || p.dial != nil || !p.needed():
	case n.now < p.dialAt:
		n.choresBy(p.dialAt)
	default:
		p.dial = &Dial{peer: p}
		n.host.Dial(p.dial)
	}
}
