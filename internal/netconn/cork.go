package netconn

import (
	"bufio"
	"errors"
	"net"
	"sync"
)

const corkSize = 128 << 10

// A Cork lies beneath TLS and gathers its records, which would otherwise cost a
// system call each, in both directions.
type Cork struct {
	net.Conn
	r *bufio.Reader // the reader's; nil until Widen

	mu sync.Mutex // TLS also writes from its reader, to answer a key update
	w  *bufio.Writer
	on bool
}

// NewCork wraps c. It passes everything straight through until Widen, so that a
// stranger's connection costs no buffers.
func NewCork(c net.Conn) *Cork { return &Cork{Conn: c} }

// Widen starts to buffer. It is called between the handshake and [Socket.Run].
func (c *Cork) Widen() {
	c.r, c.w = bufio.NewReaderSize(c.Conn, corkSize), bufio.NewWriterSize(c.Conn, corkSize)
}

func (c *Cork) Read(b []byte) (int, error) {
	if c.r == nil {
		return c.Conn.Read(b)
	}
	return c.r.Read(b)
}

func (c *Cork) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.on {
		return c.w.Write(b)
	}
	return c.Conn.Write(b)
}

// corked gathers what f writes.
func (c *Cork) corked(f func() error) error {
	if c.w == nil {
		return f()
	}
	c.mu.Lock()
	c.on = true
	c.mu.Unlock()
	err := f()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.on = false
	return errors.Join(err, c.w.Flush())
}
