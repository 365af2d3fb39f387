package stream

import (
	"fmt"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// MaxPeers bounds the links that others can make a node keep.
	MaxPeers = 4096

	minHeartbeat = 5 * time.Millisecond
	// probeTime is how long a connected peer has to answer, beyond two round trips,
	// when another process claims its name.
	probeTime = 200 * time.Millisecond
)

// Accept answers a Hello. The host sends the reply, and closes the connection if
// the Conn is nil.
func (t *Table) Accept(h wire.Hello, s Socket) (wire.Hello, *Conn) {
	w := t.clock.Begin()
	defer w.Finish()
	unfit := t.cfg.check(h)
	if unfit != nil {
		t.cfg.Logger.Warn("peer refused", "peer", h.From, "cause", unfit)
	}
	for {
		l, reason := t.find(w, h.From, unfit == nil && h.Remembers == 0)
		if l == nil {
			reply := t.cfg.hello(h.From, t.host.Random()|1)
			reply.Status, reply.Reason = wire.StatusRetry, reason
			if unfit != nil {
				reply.Status, reply.Reason = wire.StatusRefused, unfit.Error()
			}
			return reply, nil
		}
		if reply, c, ok := l.accept(w, h, s, unfit); ok {
			return reply, c
		}
	}
}

const forgotten = "the link that you remember is gone"

// accept reports false if the link has ended, and the hello is for the next.
func (l *Link) accept(w *work.List, h wire.Hello, s Socket, unfit error) (reply wire.Hello, c *Conn, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	status, reason := wire.StatusRetry, ""
	switch {
	case l.gone.Load():
		return reply, nil, false
	case unfit != nil:
		status, reason = wire.StatusRefused, unfit.Error()
	case h.Remembers != 0 && h.Remembers != l.incarnation:
		reason = forgotten
	case l.remembers != 0 && l.remembers != h.Incarnation:
		status, reason = l.challenge(w)
		if status == wire.StatusOK {
			l.restarted(w)
			return reply, nil, false
		}
	case l.dial != nil && l.dial.helloSent && l.cfg.Name < l.name:
		reason = "both sides dialled, and the lower name's connection stays"
	default:
		status, c = wire.StatusOK, l.attach(w, h, s)
	}
	reply = l.hello()
	reply.Status, reply.Reason = status, reason
	return reply, c, true
}

// challenge decides on a new incarnation of the peer. It has restarted, unless the old
// one still answers: then two nodes have one name, and would knock each other off for
// ever if the newer were believed.
func (l *Link) challenge(w *work.List) (wire.Status, string) {
	c := l.conn
	switch {
	case c == nil:
		return wire.StatusOK, ""
	case c.probedAt != 0 && c.answeredAt < c.probedAt:
		if w.Overdue(c.probedAt, probeTime+2*l.RTT()) {
			return wire.StatusOK, ""
		}
	case c.probedAt != 0 && !w.Overdue(c.probedAt, 2*maxBackoff):
		c.probedAt, c.askAck = w.Now, true
		l.flushNow(w)
		l.cfg.Logger.Warn("peer refused", "peer", l.name, "cause", "another running node has its name")
		return wire.StatusRefused, fmt.Sprintf("the name %q is taken by another node, which is connected and answers", l.name)
	default:
		c.probedAt, c.askAck = w.Now, true
		l.flushNow(w)
	}
	return wire.StatusRetry, "it is finding out whether the last node of your name is still there"
}

func (c *Config) hello(to string, incarnation uint64) wire.Hello {
	return wire.Hello{
		Version: wire.Version, BufferSize: uint32(c.BufferSize), LivenessMillis: uint32(min(c.Liveness.Milliseconds(), 1<<31)),
		Incarnation: incarnation, From: c.Name, To: to,
	}
}

func (l *Link) hello() wire.Hello {
	h := l.cfg.hello(l.name, l.incarnation)
	h.Remembers = l.remembers
	return h
}

// check returns why this node and the sender of h cannot work together.
func (c *Config) check(h wire.Hello) error {
	switch me := c.Name; {
	case h.Version != wire.Version:
		return fmt.Errorf("node %q speaks version %d of the protocol, and node %q speaks version %d", h.From, h.Version, me, wire.Version)
	case h.To != me:
		return fmt.Errorf("node %q wants node %q and has reached node %q", h.From, h.To, me)
	case h.From == me:
		return fmt.Errorf("two nodes are named %q", me)
	case h.BufferSize != uint32(c.BufferSize):
		return fmt.Errorf("the buffer size is %d on node %q and %d on node %q", h.BufferSize, h.From, c.BufferSize, me)
	case h.Incarnation == 0:
		return fmt.Errorf("node %q gives no incarnation", h.From)
	}
	return nil
}

func (l *Link) restarted(w *work.List) {
	l.end(w, News{Over, fault.Errorf(fault.ErrPeerLost, "node %q has restarted, or has given this link up", l.name), true})
}

// attach makes s the link's connection, in place of any other.
func (l *Link) attach(w *work.List, h wire.Hello, s Socket) *Conn {
	if l.conn != nil {
		l.disconnect(w)
	}
	c := &Conn{link: l, socket: s, replayTo: l.acked + uint64(l.entries.Len()), ackDue: true, askAck: true}
	c.interval = max(min(l.cfg.Liveness, time.Duration(h.LivenessMillis)*time.Millisecond)/5, minHeartbeat)
	c.encoder.Checked = !l.cfg.Encrypted
	c.decoder = wire.Decoder{Checked: !l.cfg.Encrypted, MaxData: l.cfg.BufferSize}
	l.conn, l.remembers, l.silent = c, h.Incarnation, false
	l.heardAt, c.since = w.Now, w.Now
	l.connections++
	l.trouble.Store(nil)
	if l.connections == 1 {
		l.cfg.Logger.Debug("link up", "peer", l.name)
	} else {
		l.cfg.Logger.Info("link up again", "peer", l.name)
	}
	l.flushNow(w)
	l.wakeWatchers(w)
	l.alarm.Set(w, w.Now+c.interval)
	w.Do((*roomNews)(l))
	return c
}
