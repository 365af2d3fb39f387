package netconn

import (
	"bufio"
	"net"
	"sync"
)

const (
	// corkSize is three TLS records. Larger writes measured slower.
	corkSize = 3 * maxRecord
	// maxRecord is the most that one TLS 1.3 record takes on the wire.
	maxRecord = 5 + 1<<14 + 256
)

// A Cork lies on the connection, beneath any TLS, and gathers headers, payloads and
// TLS records that would otherwise cost a system call each.
type Cork struct {
	net.Conn
	r *bufio.Reader // the reader's; nil until Widen

	mu sync.Mutex // TLS also writes from its reader, to answer a key update
	w  *bufio.Writer
	on bool
}

// NewCork wraps c. It passes everything straight through during the handshake, so
// that a stranger's connection costs no buffers.
func NewCork(c net.Conn) *Cork { return &Cork{Conn: c} }

// Widen starts to buffer. [Socket.Run] calls it.
func (c *Cork) Widen() {
	c.r, c.w = bufio.NewReaderSize(c.Conn, readBuffer), bufio.NewWriterSize(c.Conn, corkSize)
}

func (c *Cork) Read(b []byte) (int, error) {
	if c.r == nil {
		return c.Conn.Read(b)
	}
	return c.r.Read(b)
}

// holdsRecord reports whether TLS can read another record without waiting.
func (c *Cork) holdsRecord() bool { return c.r != nil && c.r.Buffered() >= maxRecord }

func (c *Cork) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.on && c.w != nil {
		return c.w.Write(b)
	}
	return c.Conn.Write(b)
}

// corked gathers what f writes.
func (c *Cork) corked(f func() error) error {
	c.mu.Lock()
	c.on = true
	c.mu.Unlock()
	err := f()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.on = false
	if err != nil || c.w == nil {
		return err
	}
	return c.w.Flush()
}
