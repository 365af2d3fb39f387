package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"syscall"
	"time"

	"github.com/shuffled/shuffled/transport/internal/eventloop"
	"github.com/shuffled/shuffled/transport/internal/netconn"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const (
	// handshakeTimeout bounds the greetings on a new connection, TLS included.
	handshakeTimeout = 5 * time.Second
	// maxStrangers bounds the accepted connections that have yet to say who they
	// are. A new one pushes out the oldest, so that idlers cannot lock peers out.
	maxStrangers = 256

	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = 500 * time.Millisecond
)

var errNoAnswer = fmt.Errorf("no answer within %v: %w", handshakeTimeout, os.ErrDeadlineExceeded)

// A handshake is a new connection on its way to a driver.
type handshake struct {
	raw    net.Conn
	conn   net.Conn // raw, or TLS on top of it
	socket stream.Socket
	run    func(*stream.Conn)
	disarm func() bool
}

// begin picks the driver for raw, and has raw closed if ctx ends before finish.
func (n *Node) begin(ctx context.Context, raw net.Conn, secure func(net.Conn) *tls.Conn) *handshake {
	limitUnsent(raw)
	h := &handshake{raw: raw, conn: raw, disarm: context.AfterFunc(ctx, func() { raw.Close() })}
	if n.tls == nil && eventloop.Takes(raw) {
		s := n.loops.NewSocket(raw)
		h.socket, h.run = s, s.Start
		return h
	}
	cork := netconn.NewCork(raw)
	if n.tls != nil {
		h.conn = secure(cork)
	}
	s := netconn.NewSocket(h.conn, cork)
	h.socket, h.run = s, s.Run
	return h
}

// finish hands the connection to its driver, or closes it.
func (h *handshake) finish(conn *stream.Conn, err error) {
	if !h.disarm() && err == nil {
		err = context.DeadlineExceeded
	}
	if conn != nil && err == nil {
		h.run(conn)
		return
	}
	h.raw.Close()
	if conn != nil {
		conn.Closed(err)
	}
}

func (h *handshake) send(hello wire.Hello) error {
	_, err := h.conn.Write(hello.Append(nil))
	return err
}

// connect carries out one attempt to reach a peer.
func (n *Node) connect(d *stream.Dial) {
	n.mu.Lock()
	addr := n.addrs[d.Peer()]
	n.mu.Unlock()
	if addr == "" {
		d.Fail(errors.New("its address is not known, and it has not connected"))
		return
	}
	raw, err := n.reach(addr)
	if err != nil {
		d.Fail(classify(err))
		return
	}
	ctx, cancel := context.WithTimeoutCause(n.ctx, handshakeTimeout, errNoAnswer)
	defer cancel()
	h := n.begin(ctx, raw, func(c net.Conn) *tls.Conn {
		cfg := n.tls.Clone()
		cfg.ServerName = d.Peer()
		return tls.Client(c, cfg)
	})
	reply, err := h.greet(d)
	if err != nil {
		if ctx.Err() != nil { // which has closed the connection
			err = context.Cause(ctx)
		}
		if aboutCertificate(err) {
			n.logger.Warn("certificate refused", "peer", d.Peer(), "address", addr, "cause", err)
		}
		d.Fail(classify(fmt.Errorf("handshake with %s: %w", addr, err)))
		h.finish(nil, err)
		return
	}
	h.finish(d.Complete(reply, h.socket), nil)
}

func (h *handshake) greet(d *stream.Dial) (wire.Hello, error) {
	if t, ok := h.conn.(*tls.Conn); ok {
		if err := t.Handshake(); err != nil {
			return wire.Hello{}, err
		}
	}
	hello, err := d.Hello()
	if err == nil {
		err = h.send(hello)
	}
	if err != nil {
		return wire.Hello{}, err
	}
	return wire.ReadHello(h.conn)
}

// A dialError is a failed attempt at a connection, marked with what it means.
type dialError struct {
	error
	kind error
}

func (e dialError) Unwrap() []error { return []error{e.error, e.kind} }

// errCertificate marks a refusal for which package tls has no type, such as that of a client
// without a certificate.
var errCertificate = errors.New("the certificate was refused")

// certificateAlerts are those of RFC 8446, section 6.2: bad, unsupported, revoked, expired and
// unknown certificate, unknown authority, bad status response, and certificate required.
var certificateAlerts = []uint64{42, 43, 44, 45, 46, 48, 113, 116}

// aboutCertificate reports whether either end has refused the other's certificate.
func aboutCertificate(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		alert := reflect.ValueOf(op.Err) // its type is not exported
		return alert.CanUint() && slices.Contains(certificateAlerts, alert.Uint())
	}
	_, ours := errors.AsType[*tls.CertificateVerificationError](err)
	_, name := errors.AsType[x509.HostnameError](err)
	return ours || name || errors.Is(err, errCertificate)
}

// fromNetwork reports whether a handshake was ended by the connection or the peer.
func fromNetwork(err error) bool {
	_, ok := errors.AsType[net.Error](err)
	return ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func classify(err error) error {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return dialError{err, stream.ErrRefused}
	case aboutCertificate(err), errors.Is(err, errExposed):
		return dialError{err, ErrMismatch}
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return fmt.Errorf("%w (it hung up, as it does if only one side uses TLS)", err)
	}
	return err
}

// acceptAll outlasts errors such as running out of descriptors.
func (n *Node) acceptAll() {
	pause := minAcceptPause
	for {
		raw, err := n.listener.Accept()
		switch {
		case err == nil:
			pause = minAcceptPause
			n.meet(&raw)
			n.tasks.Go(func() { n.accept(&raw) })
			continue
		case n.ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		}
		n.logger.Warn("cannot accept connections; trying again", "cause", err)
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxAcceptPause)
		case <-n.ctx.Done():
			return
		}
	}
}

// meet notes a stranger, by pointer because a net.Conn need not be comparable.
func (n *Node) meet(raw *net.Conn) {
	var oldest net.Conn
	n.mu.Lock()
	if len(n.strangers) == maxStrangers {
		oldest = *n.strangers[0]
		n.strangers = slices.Delete(n.strangers, 0, 1)
	}
	n.strangers = append(n.strangers, raw)
	n.mu.Unlock()
	if oldest != nil {
		oldest.Close()
	}
}

func (n *Node) accept(raw *net.Conn) {
	ctx, cancel := context.WithTimeout(n.ctx, handshakeTimeout)
	defer cancel()
	h := n.begin(ctx, *raw, func(c net.Conn) *tls.Conn { return tls.Server(c, n.tls) })
	hello, err := h.identify()
	n.mu.Lock()
	n.strangers = slices.DeleteFunc(n.strangers, func(c *net.Conn) bool { return c == raw })
	n.mu.Unlock()
	if err != nil {
		if aboutCertificate(err) {
			n.logger.Warn("certificate refused", "from", h.raw.RemoteAddr(), "cause", err)
		} else {
			n.logger.Debug("connection refused", "from", h.raw.RemoteAddr(), "cause", err)
		}
		h.finish(nil, err)
		return
	}
	reply, conn := n.core.Links.Accept(hello, h.socket)
	h.finish(conn, h.send(reply))
}

// identify reads the peer's hello, and holds its name against its certificate.
func (h *handshake) identify() (wire.Hello, error) {
	t, secure := h.conn.(*tls.Conn)
	if !secure {
		return wire.ReadHello(h.conn)
	}
	if err := t.Handshake(); err != nil {
		// Once a cipher is agreed, all that the client has left to show is its certificate.
		if t.ConnectionState().CipherSuite != 0 && !fromNetwork(err) {
			err = dialError{err, errCertificate}
		}
		return wire.Hello{}, err
	}
	hello, err := wire.ReadHello(t)
	if err != nil {
		return hello, err
	}
	chains := t.ConnectionState().VerifiedChains
	if len(chains) == 0 {
		return hello, errors.New("the peer's certificate was not verified")
	}
	err = chains[0][0].VerifyHostname(hello.From)
	if err != nil {
		refusal := wire.Hello{Status: wire.StatusRefused, From: hello.To, To: hello.From, Reason: err.Error()}
		err = errors.Join(err, h.send(refusal))
	}
	return hello, err
}
