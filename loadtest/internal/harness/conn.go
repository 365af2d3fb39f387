// Package harness runs the processes of a load test: children that are this
// same program, here or behind an agent on another host, and the messages
// between them and their parent. What the messages mean is left to its callers.
//
// A child ends when its parent closes the connection or dies, and in any case
// after a time limit.
package harness

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	maxMessage = 256 << 20
	kindError  = "error"
)

// ErrGone means that the other end closed the connection, or died.
var ErrGone = errors.New("the process has gone")

// A Message is one line of JSON.
type Message struct {
	Kind string          `json:"kind"`
	Body json.RawMessage `json:"body"`
}

// Decode reads the body of a message that must be of the given kind. If into is
// nil, the body is ignored.
func (m Message) Decode(kind string, into any) error {
	if m.Kind != kind {
		return fmt.Errorf("got message %q while waiting for %q", m.Kind, kind)
	}
	if into == nil {
		return nil
	}
	return json.Unmarshal(m.Body, into)
}

// A Conn carries messages between a parent and a child. Any goroutine may send,
// and one at a time may receive.
type Conn struct {
	lines *bufio.Scanner

	mu  sync.Mutex
	out *json.Encoder
}

// NewConn returns a connection that reads from r and writes to w.
func NewConn(r io.Reader, w io.Writer) *Conn {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxMessage)
	return &Conn{lines: lines, out: json.NewEncoder(w)}
}

// Send returns once the message has left this process.
func (c *Conn) Send(kind string, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Encode(Message{kind, data})
}

// Receive returns the next message, or the error with which the child failed.
func (c *Conn) Receive() (Message, error) {
	var m Message
	if !c.lines.Scan() {
		if err := c.lines.Err(); err != nil {
			return m, fmt.Errorf("%w: %w", ErrGone, err)
		}
		return m, ErrGone
	}
	if err := json.Unmarshal(c.lines.Bytes(), &m); err != nil {
		// A process that is killed may leave half a line.
		return m, fmt.Errorf("%w, or is not loadtest: %w", ErrGone, err)
	}
	if m.Kind == kindError {
		return m, fmt.Errorf("%s", errorText(m.Body))
	}
	return m, nil
}

func errorText(body json.RawMessage) string {
	var text string
	if json.Unmarshal(body, &text) != nil {
		return string(body)
	}
	return text
}

// Expect receives a message that must be of the given kind, and decodes it.
func (c *Conn) Expect(kind string, into any) error {
	m, err := c.Receive()
	if err != nil {
		return err
	}
	return m.Decode(kind, into)
}
