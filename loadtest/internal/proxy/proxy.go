// Package proxy stands between two TCP endpoints on this host and plays the
// network: a long link, a narrow one, or a broken one.
//
// It owns the faults and the count of what they did. It leaves to its caller
// when each fault begins and ends, and knows nothing of the bytes it carries.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	// maxConnections bounds memory together with maxHeld. Further ones are reset.
	maxConnections = 128
	dialTimeout    = 5 * time.Second
	acceptPause    = 10 * time.Millisecond
)

// Faults is the state of the link. The zero value is a perfect one.
type Faults struct {
	// Delay is added in each direction, so a round trip takes twice as long.
	Delay time.Duration
	// Bandwidth limits each direction to so many bytes a second, shared by all
	// connections. Zero is no limit.
	Bandwidth int64
	// Stall stops all bytes, and loses none: they flow again when it ends.
	Stall bool
	// Discard accepts bytes and drops them, and hides a close from the other
	// side. TCP never delivers a stream with a hole, so a connection that has
	// lost anything stays silent for good, as if a firewall had forgotten it.
	Discard bool
	// Refuse closes the port, so that dials fail. Open connections go on.
	Refuse bool
}

// Direction names one way through the proxy.
type Direction int

// The two directions.
const (
	Forward  Direction = iota // from the side that dialled to the target
	Backward                  // from the target to the side that dialled
)

// Stats counts what has happened since Start.
type Stats struct {
	Forward, Backward int64 // bytes delivered
	Held              int64 // bytes read and not yet delivered, now
	Discarded         int64 // bytes dropped by Discard
	Flipped           int64 // bytes damaged by Flip
	Accepted          int64 // connections
	Cut               int64 // connections ended by Cut
	Open              int   // connections, now
}

// Proxy relays connections from a loopback port to one target. Its methods
// may be called from any goroutine.
type Proxy struct {
	addr, target string
	link         *link
	ctx          context.Context
	cancel       context.CancelFunc
	running      sync.WaitGroup

	mu            sync.Mutex   // guards the fields below
	listener      net.Listener // nil while refusing, and after Close
	conns         map[*connection]struct{}
	accepted, cut int64
}

// Start listens on a free loopback port and relays to target, a host and port.
func Start(target string, f Faults) (*Proxy, error) {
	if _, _, err := net.SplitHostPort(target); err != nil {
		return nil, fmt.Errorf("proxy: target: %w", err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	p := &Proxy{addr: l.Addr().String(), target: target, link: newLink(), conns: map[*connection]struct{}{}, listener: l}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	if err := p.Set(f); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	p.running.Go(func() { p.accept(l) })
	return p, nil
}

// Addr is the address to dial in place of the target's.
func (p *Proxy) Addr() string { return p.addr }

// Faults returns what was last set.
func (p *Proxy) Faults() Faults { return p.link.now().Faults }

// Set replaces the faults, on open connections too. Bytes on their way keep
// their time of arrival. Ending Refuse fails if the port was taken meanwhile.
func (p *Proxy) Set(f Faults) error {
	if f.Delay < 0 || f.Bandwidth < 0 {
		return fmt.Errorf("proxy: delay (%v) and bandwidth (%d) must not be negative", f.Delay, f.Bandwidth)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.ctx.Err() != nil:
		return fmt.Errorf("proxy: %w", net.ErrClosed)
	case f.Refuse:
		p.stopListening()
	case p.listener == nil:
		l, err := net.Listen("tcp", p.addr)
		if err != nil {
			return fmt.Errorf("proxy: reopening the port: %w", err)
		}
		p.listener = l
		p.running.Go(func() { p.accept(l) })
	}
	p.link.set(f)
	return nil
}

// Cut resets both sides of every open connection, drops what they had on the
// way, and returns how many there were.
func (p *Proxy) Cut() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(p.conns)
	for c := range p.conns {
		c.reset()
	}
	clear(p.conns)
	p.cut += int64(n)
	return n
}

// Flip inverts one byte in the middle of the next read in direction d. Calls
// add up, one read each; Stats tells how many have struck.
func (p *Proxy) Flip(d Direction) { p.link.lanes[d].flips.Add(1) }

// Stats returns the counters.
func (p *Proxy) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Stats{
		Forward:   p.link.lanes[Forward].delivered.Load(),
		Backward:  p.link.lanes[Backward].delivered.Load(),
		Held:      p.link.held.Load(),
		Discarded: p.link.discarded.Load(),
		Flipped:   p.link.flipped.Load(),
		Accepted:  p.accepted,
		Cut:       p.cut,
		Open:      len(p.conns),
	}
}

// Close resets every connection and waits for the proxy's goroutines. It
// always returns nil.
func (p *Proxy) Close() error {
	p.mu.Lock()
	p.cancel()
	p.stopListening()
	for c := range p.conns {
		c.reset()
	}
	p.mu.Unlock()
	p.running.Wait()
	return nil
}

func (p *Proxy) stopListening() {
	if p.listener != nil {
		_ = p.listener.Close() // the port is released either way
		p.listener = nil
	}
}

func (p *Proxy) accept(l net.Listener) {
	for {
		near, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, which may pass
			time.Sleep(acceptPause)
		default:
			p.admit(near)
		}
	}
}

// admit dials on the accepting goroutine, which bounds the dials in progress.
func (p *Proxy) admit(near net.Conn) {
	dialer := net.Dialer{Timeout: dialTimeout}
	far, err := dialer.DialContext(p.ctx, "tcp", p.target)
	if err != nil {
		resetSocket(near)
		return
	}
	c := newConnection(p.link, near, far)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener == nil || len(p.conns) == maxConnections {
		c.reset()
		return
	}
	p.conns[c] = struct{}{}
	p.accepted++
	p.running.Go(func() {
		c.run()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.conns, c)
	})
}
