// Package netconn drives any net.Conn, TLS included, with a goroutine to read
// and one to write. It moves bytes between the connection and package stream, and
// leaves the handshake to its caller.
package netconn

import (
	"net"
	"sync"

	"github.com/shuffled/shuffled/transport/internal/stream"
)

const readBuffer = 128 << 10

// A Socket is one connection.
type Socket struct {
	secured net.Conn
	raw     *Cork
	wake    chan struct{}
}

// NewSocket wraps a connection. If secured is TLS, raw is the connection beneath
// it; otherwise they are the same.
func NewSocket(secured net.Conn, raw *Cork) *Socket {
	return &Socket{secured: secured, raw: raw, wake: make(chan struct{}, 1)}
}

// Flush implements [stream.Socket].
func (s *Socket) Flush() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Close implements [stream.Socket]. It skips TLS's closing alert, which can wait
// for a peer that does not read. The protocol has its own end markers.
func (s *Socket) Close() { s.raw.Close() }

// Run drives the connection until it ends.
func (s *Socket) Run(conn *stream.Conn) {
	s.raw.Widen()
	var writer sync.WaitGroup
	done := make(chan struct{})
	writer.Go(func() { s.write(conn, done) })
	buf := make([]byte, readBuffer)
	for {
		n, err := s.read(buf)
		if n > 0 {
			conn.Receive(buf[:n])
		}
		if err != nil {
			conn.Closed(err)
			break
		}
	}
	s.Close()
	close(done)
	writer.Wait()
}

// read gathers what has already arrived. TLS returns one record at a time, and
// each handed over alone would wake the consumer.
func (s *Socket) read(buf []byte) (n int, err error) {
	for more := true; more && err == nil && n < len(buf); more = s.raw.holdsRecord() {
		var m int
		m, err = s.secured.Read(buf[n:])
		n += m
	}
	return n, err
}

func (s *Socket) write(conn *stream.Conn, done <-chan struct{}) {
	for {
		select {
		case <-s.wake:
		case <-done:
			return
		}
		if !conn.Collect() {
			continue
		}
		err := s.raw.corked(func() error {
			for _, b := range conn.Encode() {
				if _, err := s.secured.Write(b); err != nil {
					return err
				}
			}
			return nil
		})
		conn.Written(0)
		if err != nil {
			s.Close()
			return
		}
	}
}
