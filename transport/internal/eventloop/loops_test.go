package eventloop

import (
	"errors"
	"log/slog"
	"net"
	"testing"
)

// Package transport's tests drive sockets on the loops. These cover what they
// cannot reach.

func TestOnlyBareTCPRunsOnALoop(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	c, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if !Takes(c) || Takes(struct{ *net.TCPConn }{c.(*net.TCPConn)}) {
		t.Error("TCP is turned down, or a wrapper is taken, whose reads and writes a loop would go around")
	}
}

func TestStoppedLoopsLeaveGnetAlone(t *testing.T) {
	l := New(2, slog.New(slog.DiscardHandler))
	if _, err := l.admit(); err != nil {
		t.Fatal(err)
	}
	l.sockets.Done()
	if err := l.Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := l.admit(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a late socket gets %v", err)
	}
	l.whileRunning(func() error {
		t.Error("a stopped loop is woken")
		return nil
	})
}
