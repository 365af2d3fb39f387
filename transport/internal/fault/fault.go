// Package fault names the ways in which a subtask can fail, and carries a failure
// from one end of a channel to the other.
package fault

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// The causes of failure. Package transport documents them.
var (
	ErrWouldBlock = errors.New("would block")
	ErrInvalid    = errors.New("invalid use")
	ErrClosed     = errors.New("closed")
	ErrTooLarge   = errors.New("too large")
	ErrTimeout    = errors.New("timed out")
	ErrPeerLost   = errors.New("peer lost")
	ErrAborted    = errors.New("aborted")
	ErrMismatch   = errors.New("the two ends disagree")
	ErrProtocol   = errors.New("protocol violation")
	ErrLimit      = errors.New("over a limit")

	// ErrNodeClosed fails whatever is left when a node closes.
	ErrNodeClosed = fmt.Errorf("the node was %w", ErrClosed)
	// ErrEnough ends the channels of a consumer that wants no more records.
	ErrEnough = errors.New("the consumer has enough")
)

// Errorf returns an error that has one of the causes above.
func Errorf(cause error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", cause, fmt.Sprintf(format, args...))
}

// An Endpoint is a subtask on a node.
type Endpoint struct {
	Node    string
	Subtask int
}

func (e Endpoint) String() string { return fmt.Sprintf("%d on node %q", e.Subtask, e.Node) }

// A Failure is why a subtask has stopped for good.
type Failure struct {
	Peer        string // the node at the other end of the channel to blame, if any
	Unconfirmed uint64 // outputs only
	Err         error
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// A Violation is the error of the channels to a peer that broke the protocol.
type Violation struct {
	Peer string
	Err  error
}

func (v *Violation) Error() string   { return fmt.Sprintf("node %q was cut off: %v", v.Peer, v.Err) }
func (v *Violation) Unwrap() []error { return []error{ErrProtocol, v.Err} }

// A Cause is an engine's own account of a failure. It is public, as transport.Cause.
type Cause struct {
	Code uint32
	Data []byte
	Text string
}

func (c *Cause) Error() string {
	if c.Text == "" {
		return fmt.Sprint("cause ", c.Code)
	}
	return c.Text
}

// Whole is the failure of every end of an exchange at once. It is an ErrAborted.
type Whole struct{ Err error }

func (e Whole) Error() string   { return e.Err.Error() }
func (e Whole) Unwrap() []error { return []error{ErrAborted, e.Err} }

var causes = [...]error{
	wire.CodeAborted: ErrAborted, wire.CodeMismatch: ErrMismatch,
	wire.CodeTooLarge: ErrTooLarge, wire.CodeLimit: ErrLimit,
}

// Message returns what tells the other end of err.
func Message(err error) *wire.Abort {
	m := &wire.Abort{Reason: err.Error()}
	for code, cause := range causes {
		if code != int(wire.CodeAborted) && errors.Is(err, cause) {
			m.Code = wire.Code(code)
			break
		}
	}
	//nolint:errorlint // what wraps one of these is a failure of another exchange
	if _, whole := err.(Whole); whole {
		m.Code = wire.CodeExchange
	} else if err == ErrEnough {
		m.Code = wire.CodeEnough
	}
	// Each hop puts its own words in front, and those are the ones to lose.
	if r, ok := errors.AsType[*Remote](err); ok && len(m.Reason) > wire.MaxText {
		m.Reason = r.Abort.Reason
	}
	if c, ok := errors.AsType[*Cause](err); ok {
		m.Engine, m.Data = uint64(c.Code)+1, bytes.Clone(c.Data)
		if len(c.Data) > wire.MaxCause {
			m.Data, m.Reason = nil, fmt.Sprintf("(%d bytes of its cause are over the limit of %d) %s", len(c.Data), wire.MaxCause, m.Reason)
		}
	}
	return m
}

// Remote is a failure that another node reported.
type Remote struct {
	Who   string // such as: producer 2 on node "a"
	Abort *wire.Abort
}

func (e *Remote) Error() string { return e.Who + " gave up: " + e.Abort.Reason }

// Reason returns what the other end said, without who it is.
func (e *Remote) Reason() string { return e.Abort.Reason }

// Unwrap makes every such error an ErrAborted, beside its own causes.
func (e *Remote) Unwrap() []error {
	m, all := e.Abort, []error{ErrAborted}
	if m.Code < wire.Code(len(causes)) {
		all = append(all, causes[m.Code])
	}
	if m.Engine != 0 {
		all = append(all, &Cause{Code: uint32(m.Engine - 1), Data: m.Data, Text: m.Reason})
	}
	return all
}
