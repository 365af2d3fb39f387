package proxy

import (
	"net"
	"sync"
	"sync/atomic"
)

// socketBuffer stops the kernel from growing a receive buffer to megabytes,
// which would hide a narrow link from the sender. Much less than this makes
// loopback, with its 64 KiB segments, stutter.
const socketBuffer = 192 << 10

// connection is one relayed connection: two sockets, and a pipe each way.
type connection struct {
	link      *link
	near, far net.Conn
	silent    atomic.Bool   // it has lost something to Discard
	broken    chan struct{} // closed by reset
	once      sync.Once
}

func newConnection(l *link, near, far net.Conn) *connection {
	for _, c := range []net.Conn{near, far} {
		if tcp, ok := c.(*net.TCPConn); ok {
			_ = tcp.SetReadBuffer(socketBuffer) // a dead socket fails its first read
		}
	}
	return &connection{link: l, near: near, far: far, broken: make(chan struct{})}
}

// run relays until both sides have closed, or the connection is reset.
func (c *connection) run() {
	pipes := []*pipe{newPipe(c, Forward, c.near, c.far), newPipe(c, Backward, c.far, c.near)}
	var wg sync.WaitGroup
	for _, p := range pipes {
		wg.Go(p.read)
		wg.Go(p.deliver)
	}
	wg.Wait()
	for _, p := range pipes {
		c.link.held.Add(-p.held.Load())
		_ = p.from.Close()
	}
}

// discards reports whether whatever is passing now is lost.
func (c *connection) discards(f Faults) bool {
	if f.Discard {
		c.silent.Store(true)
	}
	return c.silent.Load()
}

func (c *connection) reset() {
	c.once.Do(func() {
		// Both come first, since run closes them as soon as its goroutines have noticed.
		dropOnClose(c.near)
		dropOnClose(c.far)
		close(c.broken)
		_, _ = c.near.Close(), c.far.Close()
	})
}

// resetSocket closes c so that its peer sees an error, not an end of stream.
func resetSocket(c net.Conn) {
	dropOnClose(c)
	_ = c.Close()
}

func dropOnClose(c net.Conn) {
	if tcp, ok := c.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
}
