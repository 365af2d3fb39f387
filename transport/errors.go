package transport

import (
	"errors"
	"fmt"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/fault"
)

// ErrWouldBlock is returned, unwrapped, by a subtask with a Ready channel when a
// call cannot go on yet. Nothing has been done; repeat the call after a signal.
var ErrWouldBlock = fault.ErrWouldBlock

// These end one call, and leave the subtask as it was. They are not the standard library's
// errors of the same meaning, since a broken link's error may wrap those.
var (
	// ErrDeadline means that a call gave up at the time set by SetDeadline.
	ErrDeadline = errors.New("the deadline has passed")
	// ErrProducerEnded is what [Input.Err] returns, unwrapped, when the producer given to
	// [Input.NextFrom] has ended and others have not.
	ErrProducerEnded = errors.New("the producer has ended")
)

// A Cause is an engine's own account of a failure:
//
//	type Cause struct {
//		Code uint32
//		Data []byte // up to 4 KiB
//		Text string
//	}
//
// Abort with an error that is or wraps a *Cause, and [errors.As] finds the same Code and Data
// in the errors of the other ends, however many exchanges pass it on.
type Cause = fault.Cause

// The causes of an [Error], for use with [errors.Is]. When a subtask's context
// ends, the cause is the context's.
var (
	// ErrInvalid is a mistake in a call or a setting. The call had no effect,
	// unless its own comment says that it fails the subtask.
	ErrInvalid = fault.ErrInvalid
	// ErrMemory means that the pool cannot guarantee a subtask's minimum.
	ErrMemory = buffer.ErrMemory
	// ErrTooLarge means that a record or an event is over the limit. From a write
	// it refuses that one record, unless it is the consumer's node that objects.
	ErrTooLarge = fault.ErrTooLarge
	// ErrClosed means that the subtask or its node was closed.
	ErrClosed = fault.ErrClosed
	// ErrAborted means that the other end gave up. The message has its reason. For the
	// reason alone, [errors.As] finds an interface{ Reason() string }.
	ErrAborted = fault.ErrAborted
	// ErrTimeout means that the other end did not open in time.
	ErrTimeout = fault.ErrTimeout
	// ErrPeerLost means that the other end's node closed, restarted, or stayed
	// out of reach.
	ErrPeerLost = fault.ErrPeerLost
	// ErrMismatch means that two ends disagree on names, certificates, settings,
	// routing or the exchange's shape.
	ErrMismatch = fault.ErrMismatch
	// ErrLimit means that a node takes no more channels from its peer.
	ErrLimit = fault.ErrLimit
	// ErrProtocol means that a peer broke the protocol and was cut off.
	ErrProtocol = fault.ErrProtocol
)

// An Error is what every method of an [Output] or an [Input] returns, apart from
// [ErrWouldBlock] and [ErrProducerEnded].
type Error struct {
	Exchange string
	Subtask  int
	Output   bool   // the subtask is a producer
	Peer     string // the node at the other end of the channel that failed, if any
	// Unconfirmed counts the records written to a failed output that no consumer
	// has confirmed. They may or may not have been read. On each channel they are
	// the last ones written; [Output.Stats] has the counts by channel.
	Unconfirmed uint64
	Err         error
}

// Error implements the error interface.
func (e *Error) Error() string {
	role := "consumer"
	if e.Output {
		role = "producer"
	}
	text := fmt.Sprintf("exchange %q, %s %d: %v", e.Exchange, role, e.Subtask, e.Err)
	if e.Unconfirmed > 0 {
		text += fmt.Sprintf(" (%d records unconfirmed)", e.Unconfirmed)
	}
	return text
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// wrap returns err as an Error of the subtask that e names.
func (e *Error) wrap(err error) error {
	if err == nil || err == ErrWouldBlock { //nolint:errorlint // a failure may wrap anything that a caller aborted with
		return err
	}
	wrapped := *e
	wrapped.Err = err
	if f, ok := errors.AsType[*fault.Failure](err); ok {
		wrapped.Peer, wrapped.Unconfirmed, wrapped.Err = f.Peer, f.Unconfirmed, f.Err
	}
	return &wrapped
}

func invalid(format string, args ...any) error { return fault.Errorf(ErrInvalid, format, args...) }
