package stacks

import (
	"context"
	"errors"
	"io"
	"math"
	"net"

	"github.com/hashicorp/yamux"
	"github.com/xtaci/smux"
)

func acceptOne(addr string, announce func(string) error) (net.Conn, error) {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	if err := announce(l.Addr().String()); err != nil {
		return nil, err
	}
	return l.Accept()
}

func acceptStreams[S io.Reader](n int, t tuning, accept func() (S, error)) ([]inlet, error) {
	inlets := make([]inlet, n)
	for i := range inlets {
		s, err := accept()
		if err != nil {
			return nil, err
		}
		inlets[i] = func(w io.Writer) error {
			// smux has a WriteTo, which copies nothing, and which ends with io.EOF.
			if _, err := io.CopyBuffer(w, s, make([]byte, t.batch)); !errors.Is(err, io.EOF) {
				return err
			}
			return nil
		}
	}
	return inlets, nil
}

func openStreams[S io.WriteCloser](n int, open func() (S, error)) ([]outlet, error) {
	outlets := make([]outlet, n)
	for i := range outlets {
		s, err := open()
		if err != nil {
			return nil, err
		}
		outlets[i] = streamOutlet{s}
	}
	return outlets, nil
}

type streamOutlet struct{ io.WriteCloser }

func (o streamOutlet) send(batch *[]byte) error {
	defer batches.Put(batch)
	_, err := o.Write(*batch)
	return err
}

func (o streamOutlet) finish() error { return o.Close() }

func yamuxConfig(t tuning) *yamux.Config {
	c := yamux.DefaultConfig()
	c.MaxStreamWindowSize = max(uint32(t.window), c.MaxStreamWindowSize) // the default is also the least
	c.LogOutput = io.Discard
	return c
}

func listenYamux(addr string, n int, t tuning, announce func(string) error) ([]inlet, error) {
	conn, err := acceptOne(addr, announce)
	if err != nil {
		return nil, err
	}
	session, err := yamux.Server(conn, yamuxConfig(t))
	if err != nil {
		return nil, err
	}
	return acceptStreams(n, t, session.AcceptStream)
}

func dialYamux(ctx context.Context, addr string, n int, t tuning) ([]outlet, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	session, err := yamux.Client(conn, yamuxConfig(t))
	if err != nil {
		return nil, err
	}
	return openStreams(n, session.OpenStream)
}

func smuxConfig(n int, t tuning) *smux.Config {
	c := smux.DefaultConfig()
	c.Version = 2 // version 1 has no window for each stream
	c.MaxFrameSize = math.MaxUint16
	c.MaxStreamBuffer = t.window
	c.MaxReceiveBuffer = max(c.MaxReceiveBuffer, 2*n*t.window)
	return c
}

func listenSmux(addr string, n int, t tuning, announce func(string) error) ([]inlet, error) {
	conn, err := acceptOne(addr, announce)
	if err != nil {
		return nil, err
	}
	session, err := smux.Server(conn, smuxConfig(n, t))
	if err != nil {
		return nil, err
	}
	return acceptStreams(n, t, session.AcceptStream)
}

func dialSmux(ctx context.Context, addr string, n int, t tuning) ([]outlet, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	session, err := smux.Client(conn, smuxConfig(n, t))
	if err != nil {
		return nil, err
	}
	return openStreams(n, session.OpenStream)
}
