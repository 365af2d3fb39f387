package link

import (
	"errors"
	"fmt"

	"github.com/shuffled/shuffled/internal/core/wire"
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

	errNodeClosed = fmt.Errorf("the node was %w", ErrClosed)
)

// A Failure is why a subtask has stopped for good.
type Failure struct {
	Peer        string // the node at the other end of the channel to blame, if any
	Unconfirmed uint64 // outputs only
	Err         error
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

func errorf(cause error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", cause, fmt.Sprintf(format, args...))
}

var causes = [...]error{
	wire.CodeAborted: ErrAborted, wire.CodeMismatch: ErrMismatch,
	wire.CodeTooLarge: ErrTooLarge, wire.CodeLimit: ErrLimit,
}

// abortFor returns the message that tells the other end of err.
func abortFor(err error) wire.Abort {
	for code, cause := range causes {
		if errors.Is(err, cause) {
			return wire.Abort{Code: wire.Code(code), Reason: err.Error()}
		}
	}
	return wire.Abort{Reason: err.Error()}
}

// remoteError is a failure that the other end of a channel reported.
type remoteError struct {
	role  string
	from  Endpoint
	abort wire.Abort
}

func (e *remoteError) Error() string {
	return fmt.Sprintf("%s %s gave up: %s", e.role, e.from, e.abort.Reason)
}

// Is makes every such error an ErrAborted, whatever its own cause.
func (e *remoteError) Is(target error) bool {
	return target == ErrAborted || e.abort.Code < wire.Code(len(causes)) && target == causes[e.abort.Code]
}
