// Package netconn drives any net.Conn, TLS included, with a goroutine to read
// and one to write. It moves bytes between the connection and package stream, and
// leaves the handshake to its caller.
package netconn

import (
	"net"
	"sync"

	"github.com/shuffled/shuffled/transport/internal/stream"
)

// readBuffer is the most that one system call reads.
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
	conn.Closed(s.read(conn))
	s.Close()
	close(done)
	writer.Wait()
}

// read waits for one TLS record at a time, and then gathers those that have already arrived. Each
// handed over alone would wake the consumer.
func (s *Socket) read(conn *stream.Conn) (err error) {
	gather := func(to []byte) (n int) {
		for err == nil && n < len(to) && s.raw.holdsRecord() {
			var m int
			m, err = s.secured.Read(to[n:])
			n += m
		}
		return n
	}
	first := make([]byte, maxRecord)
	for err == nil {
		var n int
		n, err = s.secured.Read(first)
		if err == nil && s.raw.holdsRecord() {
			conn.Receive(first[:n], gather)
		} else if n > 0 {
			conn.Receive(first[:n], nil)
		}
	}
	return err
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
			batch := conn.Encode()
			for _, b := range batch {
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
