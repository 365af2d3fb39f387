package testnet

import (
	"context"
	"math"
	"net"
	"sync"
)

// A Relay stands in front of one node and damages its links. Forward is the way
// to that node. Its methods are safe for concurrent use.
type Relay struct {
	addr     string
	listener net.Listener
	tasks    sync.WaitGroup

	mu       sync.Mutex
	changed  sync.Cond
	conns    map[net.Conn]bool
	discards bool
	budget   int // bytes that may still go forward
	flipIn   int // bytes forward up to one that is damaged; zero for none
}

// Relay puts a relay in front of a node, before any node has started. That node
// will not dial, so that no link goes around the relay.
func (n *Net) Relay(name string) *Relay {
	r := &Relay{addr: n.newAddr("relay to " + name), conns: map[net.Conn]bool{}, budget: math.MaxInt}
	r.changed.L, r.listener = &r.mu, n.Listen(r.addr)
	n.relays[name] = r
	target := n.addrs[name]
	r.tasks.Go(func() {
		for {
			near, err := r.listener.Accept()
			if err != nil {
				return
			}
			far, err := n.Dial(context.Background(), target)
			if err != nil {
				near.Close()
				continue
			}
			r.change(func() { r.conns[near], r.conns[far] = true, true })
			r.tasks.Go(func() { r.copy(far, near, true) })
			r.tasks.Go(func() { r.copy(near, far, false) })
		}
	})
	return r
}

// Cut closes the present connections.
func (r *Relay) Cut() { r.change(r.cut) }

// Discard drops all bytes in both directions, and closes nothing.
func (r *Relay) Discard() { r.change(func() { r.discards = true }) }

// Allow lets only so many more bytes go forward. The rest wait.
func (r *Relay) Allow(bytes int) { r.change(func() { r.budget = bytes }) }

// Flip damages the byte that goes forward so many bytes from now.
func (r *Relay) Flip(after int) { r.change(func() { r.flipIn = after + 1 }) }

// Mend undoes Discard and Allow. Connections that may have lost bytes are cut.
func (r *Relay) Mend() {
	r.change(func() {
		if r.discards {
			r.cut()
		}
		r.discards, r.budget = false, math.MaxInt
	})
}

func (r *Relay) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
	r.changed.Broadcast()
}

func (r *Relay) cut() {
	for c := range r.conns {
		c.Close()
	}
	clear(r.conns)
}

func (r *Relay) close() {
	r.listener.Close()
	r.Cut()
	r.tasks.Wait()
}

func (r *Relay) copy(dst, src net.Conn, forward bool) {
	defer r.change(func() {
		src.Close()
		delete(r.conns, src)
		if !r.discards {
			dst.Close()
		}
	})
	buf := make([]byte, 32<<10)
	for {
		n, err := src.Read(buf)
		if err != nil {
			return
		}
		for rest := buf[:n]; len(rest) > 0; {
			size := r.admit(src, rest, forward)
			if size == 0 {
				break
			}
			if _, err := dst.Write(rest[:size]); err != nil {
				return
			}
			rest = rest[size:]
		}
	}
}

// admit returns how much of b may pass now, or zero if all of it is to be dropped.
func (r *Relay) admit(src net.Conn, b []byte, forward bool) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for forward && r.budget == 0 && r.conns[src] {
		r.changed.Wait()
	}
	switch {
	case r.discards || !r.conns[src]:
		return 0
	case !forward:
		return len(b)
	}
	size := min(len(b), r.budget)
	r.budget -= size
	if 0 < r.flipIn && r.flipIn <= size {
		b[r.flipIn-1] ^= 0x10
	}
	r.flipIn = max(r.flipIn-size, 0)
	return size
}
