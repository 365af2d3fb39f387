package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// maxChildren bounds the processes that an agent runs at once.
	maxChildren = 64
	greetWithin = 5 * time.Second
	// greeting names the version of all messages, the callers' included.
	greeting = "shuffled loadtest 2\n"
	kindHi   = "hi"
)

// Hosts are the addresses of the two ends of a connection to an agent.
type Hosts struct{ Here, There netip.Addr }

func hostsOf(c net.Conn) Hosts {
	ip := func(a net.Addr) netip.Addr { return a.(*net.TCPAddr).AddrPort().Addr().Unmap() }
	return Hosts{ip(c.LocalAddr()), ip(c.RemoteAddr())}
}

// Agent starts one child for each connection to a TCP listener, until ctx ends.
// The child's arguments come from args alone: a caller can send it messages, but
// has no say in what is run.
func Agent(ctx context.Context, l net.Listener, args func(Hosts) []string) error {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { l.Close() })

	slots := make(chan struct{}, maxChildren)
	for {
		c, err := l.Accept()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case slots <- struct{}{}:
			sessions.Go(func() {
				hangUp(c, relay(ctx, c, args(hostsOf(c))))
				<-slots
			})
		default:
			hangUp(c, fmt.Errorf("the agent already runs %d processes", maxChildren))
		}
	}
}

func hangUp(c net.Conn, reason error) {
	if reason != nil && c.SetWriteDeadline(time.Now().Add(greetWithin)) == nil {
		_ = NewConn(c, c).Send(kindError, reason.Error()) // a courtesy
	}
	c.Close()
}

// relay joins a connection to a new child, until either ends.
func relay(ctx context.Context, c net.Conn, args []string) error {
	defer context.AfterFunc(ctx, func() { c.Close() })()
	got := make([]byte, len(greeting))
	if err := c.SetReadDeadline(time.Now().Add(greetWithin)); err != nil {
		return err
	}
	if _, err := io.ReadFull(c, got); err != nil || string(got) != greeting {
		return errors.New("this is an agent of another version of loadtest; run the same on both hosts")
	}
	if err := c.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	p, err := spawn(ctx, "", args)
	if err != nil {
		return err
	}
	defer p.stop()
	if err := NewConn(c, c).Send(kindHi, nil); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(p.stdin, c) // ends when hangUp closes c, at the latest
		p.stdin.Close()
	}()
	_, err = io.Copy(c, p.stdout)
	return err
}

// Dial has the agent at addr start a child, which ends with ctx.
func Dial(ctx context.Context, addr string) (*Child, Hosts, error) {
	c, err := (&net.Dialer{Timeout: greetWithin}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, Hosts{}, fmt.Errorf("no agent answers: %w", err)
	}
	release := context.AfterFunc(ctx, func() { c.Close() })
	child := &Child{NewConn(c, c), func() {
		release()
		c.Close()
	}}
	late := time.AfterFunc(greetWithin, func() { c.Close() })
	defer late.Stop()
	if _, err = io.WriteString(c, greeting); err == nil {
		err = child.Expect(kindHi, nil)
	}
	if err != nil {
		child.Close()
		return nil, Hosts{}, fmt.Errorf("agent %s: %w", addr, err)
	}
	return child, hostsOf(c), nil
}
