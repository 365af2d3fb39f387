//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"

	"github.com/shuffled/shuffled/internal/testkit/relay"
)

// A link stands in front of a node. It can be narrow, and can be cut.
type link struct {
	addr     string
	relay    *relay.Relay
	refusals atomic.Int64 // still to come, if positive
	made     atomic.Int64 // connections since the last cut
}

// newLink leads to target, at so many bytes a second for each connection.
func newLink(t *testing.T, target string, perSecond rate.Limit) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	l := &link{addr: listener.Addr().String()}
	l.relay = relay.New(listener, func() (net.Conn, error) {
		if l.refusals.Add(-1) >= 0 {
			return nil, errors.New("the link is down")
		}
		c, err := net.Dial("tcp", target)
		if err != nil {
			return nil, err
		}
		l.made.Add(1)
		return narrowConn{c, t.Context(), rate.NewLimiter(perSecond, narrowWrite)}, nil
	})
	t.Cleanup(l.relay.Close)
	return l
}

// cut returns how many connections there were.
func (l *link) cut() int {
	l.made.Store(0)
	return l.relay.Drop()
}

// outage cuts the connections, turns so many new ones away, and waits for all to be back.
func (l *link) outage(t *testing.T, attempts int64) {
	t.Helper()
	l.refusals.Store(attempts)
	cut := l.cut()
	eventually(t, func() error {
		if back := int(l.made.Load()); back < cut {
			return fmt.Errorf("%d of %d connections are back", back, cut)
		}
		return nil
	})
}

const narrowWrite = 4 << 10

type narrowConn struct {
	net.Conn
	ctx   context.Context
	limit *rate.Limiter
}

func (c narrowConn) Write(b []byte) (written int, err error) {
	for piece := range slices.Chunk(b, narrowWrite) {
		if err := c.limit.WaitN(c.ctx, len(piece)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
