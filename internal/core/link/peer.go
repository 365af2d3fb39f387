package link

import (
	"time"

	"github.com/shuffled/shuffled/internal/core/fifo"
	"github.com/shuffled/shuffled/internal/core/wire"
	"github.com/shuffled/shuffled/watermark"
)

// A peer is the link to one other node, for one incarnation: a reliable, ordered
// stream of frames each way that outlives its connections. Channels see nothing
// of a break that mends. The node is its own peer for local channels.
type peer struct {
	node  *Node
	name  string
	local bool
	due   bool // the local frames are to be delivered before the lock is given up
	gone  bool

	incarnation uint64
	remembers   uint64 // the other side's incarnation; zero until they have met
	conn        *Conn  // nil while the link is down
	rtt         time.Duration

	// The frames that are not yet acknowledged. The first is number acked, and
	// the first written of them have gone to the present connection.
	log      fifo.Queue[entry]
	acked    uint64
	written  int
	highest  uint64 // one past the highest number that any connection was given
	queued   int    // bytes in the log beyond written
	received uint64

	gate       watermark.Gate
	gated      fifo.Queue[*outChan] // wait for the gate, in turn
	credits    []*inChan            // owe a Credit frame, which is made when it can be sent
	backlogs   []*outChan           // likewise a Backlog frame
	owesCredit bool                 // that is awaited, and was held back
	lazy       bool                 // is in node.lazy

	outs            table[outChan]
	ins             table[inChan]
	lastOut, lastIn uint32
	parked          int

	heardAt, downAt time.Duration
	progressAt      time.Duration // when the log last began or shrank
	presumedDead    bool          // its unbound records have been rerouted
	dial            *Dial
	dialAt          time.Duration
	attempts        int
	lastErr         error

	peakUnsent, connections  int
	bytesSent, bytesReceived uint64
}

// An entry is a frame in the log, and a reference to its payload's memory.
type entry struct {
	frame wire.Frame
	block *block
}

func newPeer(n *Node, name string) *peer {
	return &peer{node: n, name: name, gate: n.cfg.Gate}
}

// peer returns the link to the named node, starting one if need be.
func (n *Node) peer(name string) *peer {
	if name == n.cfg.Name {
		return n.self
	}
	p := n.byName[name]
	if p == nil {
		p = newPeer(n, name)
		p.incarnation, p.downAt, p.dialAt = n.host.Random()|1, n.now, n.now
		n.byName[name] = p
		n.peers = append(n.peers, p)
		n.choresBy(n.now)
	}
	return p
}

// chores keeps the link alive, or finds that it is not.
func (p *peer) chores() {
	n := p.node
	if p.gone {
		return
	}
	if c := p.conn; c != nil {
		switch {
		case n.overdue(p.heardAt, n.cfg.Liveness):
			p.detach(errorf(ErrTimeout, "nothing heard for %v", n.cfg.Liveness))
		case p.log.Len() > 0 && n.overdue(p.progressAt, 2*n.cfg.Liveness+n.cfg.Reconnect):
			p.violate(errorf(ErrProtocol, "it sends but does not read"))
			return
		default:
			c.heartbeat()
			return
		}
	}
	if p.gone {
		return
	}
	if p.remembers != 0 && n.overdue(p.heardAt, n.cfg.Liveness) {
		p.presumeDead()
	}
	switch {
	case p.remembers == 0 && !p.needed():
		p.fail(errNodeClosed, false)
	case n.overdue(p.downAt, n.cfg.Reconnect) && (p.remembers != 0 || p.log.Len() > 2*p.outs.len+maxLog):
		p.fail(errorf(ErrPeerLost, "node %q has been out of reach for %v: %v", p.name, n.cfg.Reconnect, p.lastErr), true)
	default:
		p.redial()
	}
}

// needed reports whether there is a reason to dial.
func (p *peer) needed() bool {
	_, watched := p.node.watched[p.name]
	return p.outs.len+p.ins.len > 0 || p.remembers != 0 && p.log.Len() > 0 || watched && !p.node.closing
}

// presumeDead gives up the channels whose records can go elsewhere. The others
// wait for the link to mend.
func (p *peer) presumeDead() {
	if p.presumedDead {
		return
	}
	p.presumedDead = true
	err := errorf(ErrPeerLost, "node %q does not answer: %v", p.name, p.lastErr)
	for _, ch := range p.outs.all() {
		if ch.state == open && ch.out.reroutes() {
			ch.cancel(err)
			ch.lose(err)
		}
	}
}

// disconnect fences the connection. What it has not delivered stays in the log.
func (p *peer) disconnect() {
	p.node.closes = append(p.node.closes, p.conn.socket)
	p.conn = nil
	for ; p.written > 0; p.written-- {
		p.queued += p.log.At(p.written - 1).frame.Weight()
	}
}

// detach takes the link down, to be dialled again.
func (p *peer) detach(err error) {
	n, c := p.node, p.conn
	p.disconnect()
	p.downAt, p.lastErr = n.now, err
	if n.closing && !p.owesConfirmation() {
		p.fail(errNodeClosed, false)
		return
	}
	n.cfg.Logger.Debug("link down", "peer", p.name, "cause", err)
	if c.synced {
		p.attempts = 0
	}
	p.backOff()
}

// violate cuts off a peer that has broken the protocol.
func (p *peer) violate(err error) {
	p.node.cfg.Logger.Warn("peer cut off", "peer", p.name, "cause", err)
	p.fail(&violation{p.name, err}, false)
}

type violation struct {
	peer string
	err  error
}

func (v *violation) Error() string   { return "node \"" + v.peer + "\" was cut off: " + v.err.Error() }
func (v *violation) Unwrap() []error { return []error{ErrProtocol, v.err} }

// fail ends the incarnation, and every channel that depends on it. Channels that
// were never accepted have sent no record, so with retry they start over.
func (p *peer) fail(err error, retry bool) {
	n := p.node
	if p.gone {
		return
	}
	p.gone = true
	delete(n.byName, p.name)
	n.peers = remove(n.peers, p)
	if p.conn != nil {
		n.closes = append(n.closes, p.conn.socket)
		p.conn = nil
	}
	for p.log.Len() > 0 {
		p.log.Pop().block.release()
	}
	p.written, p.queued = 0, 0
	for _, ch := range p.ins.all() {
		if !ch.detached {
			ch.lose(err)
		}
	}
	for _, ch := range p.outs.all() {
		switch {
		case ch.state == closed || ch.peer != p:
		case ch.state == opening && retry && !n.closing:
			ch.connect()
		default:
			ch.lose(err)
		}
	}
	if _, watched := n.watched[p.name]; watched && !n.closing {
		n.peer(p.name)
	}
	if next := n.byName[p.name]; next != nil {
		next.lastErr = err
		if !retry {
			next.attempts = p.attempts + 1
			next.backOff()
		}
	}
	if n.closing && len(n.peers) == 0 {
		close(n.closed)
	}
}

// takeLeave starts the goodbye of a closing node.
func (p *peer) takeLeave() {
	switch {
	case p.conn != nil:
		p.conn.askAck = true
		p.flushNow()
	case !p.owesConfirmation():
		p.fail(errNodeClosed, false)
	}
}

// owesConfirmation reports whether a producer would fail, with all its records
// delivered, if this node went away now.
func (p *peer) owesConfirmation() bool {
	for i := range p.log.Len() {
		if p.log.At(i).frame.Kind == wire.KindDone {
			return true
		}
	}
	return false
}
