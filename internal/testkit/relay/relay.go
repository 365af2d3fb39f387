// Package relay passes a test's connections on, and damages them on demand.
package relay

import (
	"math"
	"net"
	"sync"
)

// A Relay stands in front of one node and damages its links. Forward is the way
// to that node. Its methods are safe for concurrent use.
type Relay struct {
	listener net.Listener
	stopped  chan struct{} // closed when it accepts no more
	tasks    sync.WaitGroup

	mu       sync.Mutex
	changed  sync.Cond
	conns    map[net.Conn]bool
	discards bool
	stalled  bool
	budget   int // bytes that may still go forward
	flipIn   int // bytes forward up to one that is damaged; zero for none
}

// New joins each connection that l accepts to one that dial makes.
func New(l net.Listener, dial func() (net.Conn, error)) *Relay {
	r := &Relay{listener: l, stopped: make(chan struct{}), conns: map[net.Conn]bool{}, budget: math.MaxInt}
	r.changed.L = &r.mu
	r.tasks.Go(func() {
		defer close(r.stopped)
		for {
			near, err := r.listener.Accept()
			if err != nil {
				return
			}
			r.change(func() { r.conns[near] = true }) // so that a cut during the dial is not missed
			far, err := dial()
			if err != nil {
				near.Close()
				r.change(func() { delete(r.conns, near) })
				continue
			}
			r.change(func() { r.conns[far] = true })
			r.tasks.Go(func() { r.copy(far, near, true) })
			r.tasks.Go(func() { r.copy(near, far, false) })
		}
	})
	return r
}

// Cut closes the present connections.
func (r *Relay) Cut() { r.change(r.cut) }

// Drop is Cut, and returns how many connections were being passed on.
func (r *Relay) Drop() (count int) {
	r.change(func() {
		count = len(r.conns) / 2
		r.cut()
	})
	return count
}

// Discard drops all bytes in both directions, and closes nothing.
func (r *Relay) Discard() { r.change(func() { r.discards = true }) }

// Stall holds all bytes back, in both directions.
func (r *Relay) Stall() { r.change(func() { r.stalled = true }) }

// Allow lets only so many more bytes go forward. The rest wait.
func (r *Relay) Allow(bytes int) { r.change(func() { r.budget = bytes }) }

// Flip damages the byte that goes forward so many bytes from now.
func (r *Relay) Flip(after int) { r.change(func() { r.flipIn = after + 1 }) }

// Mend undoes Discard, Stall and Allow. Connections that may have lost bytes are cut.
func (r *Relay) Mend() {
	r.change(func() {
		if r.discards {
			r.cut()
		}
		r.discards, r.stalled, r.budget = false, false, math.MaxInt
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

// Close stops the relay, and cuts its connections.
func (r *Relay) Close() {
	r.listener.Close()
	<-r.stopped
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
	for (r.stalled || forward && r.budget == 0) && r.conns[src] {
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
