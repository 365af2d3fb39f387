package testnet

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
)

func (n *Net) piped() bool { return n.Kind == Pipe || n.Kind == PipeTLS }

func (n *Net) newAddr(name string) string {
	if n.piped() || n.Kind == Local {
		return name
	}
	return reservePort(n.t)
}

// Addr returns the address at which the named node listens while it runs. At other
// times connections to it are refused.
func (n *Net) Addr(name string) string { return n.addrs[name] }

// Listen listens at one of the Net's addresses.
func (n *Net) Listen(addr string) net.Listener {
	n.t.Helper()
	if n.piped() {
		l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
		n.pipes.Store(addr, l)
		return l
	}
	l, err := net.Listen("tcp", addr)
	Check(n.t, err)
	return l
}

// Dial connects to one of the Net's addresses, without TLS.
func (n *Net) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if !n.piped() {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	if v, ok := n.pipes.Load(addr); ok {
		l := v.(*pipeListener)
		near, far := net.Pipe()
		select {
		case l.conns <- far:
			return near, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-l.closed:
		}
	}
	return nil, fmt.Errorf("dial %s: %w", addr, syscall.ECONNREFUSED)
}

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }
