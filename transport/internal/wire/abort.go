package wire

import (
	"bytes"
	"fmt"
)

// Code says why a channel was given up. Unknown codes mean CodeAborted.
type Code uint64

// The codes.
const (
	CodeAborted Code = iota
	CodeMismatch
	CodeTooLarge
	CodeLimit
	CodeEnough   // no failure: the consumer wants no more
	CodeExchange // the whole exchange is given up
)

// Abort gives channels up.
type Abort struct {
	Code   Code
	Reason string
	Engine uint64 // the engine's own code plus one, or zero
	Data   []byte // the engine's own bytes
}

// Frame returns the message as a frame of KindCancel or KindRefuse.
func (m *Abort) Frame(kind Kind) Frame {
	return Frame{
		Kind: kind, Args: [maxArgs]uint64{uint64(m.Code), m.Engine, uint64(len(m.Data))},
		Payload: append(bytes.Clone(m.Data), clip(m.Reason)...),
	}
}

// Abort reads a frame of KindCancel or KindRefuse.
func (f *Frame) Abort() *Abort {
	split := min(f.Args[2], uint64(len(f.Payload)), MaxCause)
	m := &Abort{Code: Code(f.Args[0]), Engine: f.Args[1], Reason: Printable(clip(string(f.Payload[split:])))}
	if split > 0 {
		m.Data = bytes.Clone(f.Payload[:split])
	}
	return m
}

// AbortExchange gives up every end of an exchange, up to an attempt.
type AbortExchange struct {
	Exchange string
	Attempt  uint64
	*Abort
}

// Frame returns the message as a frame.
func (m AbortExchange) Frame() Frame {
	f := m.Abort.Frame(KindAbort)
	f.Args[3], f.Args[4], f.Payload = m.Attempt, uint64(len(m.Exchange)), append([]byte(m.Exchange), f.Payload...)
	return f
}

// AbortExchange reads a frame of KindAbort.
func (f *Frame) AbortExchange() (AbortExchange, error) {
	name, rest := f.Payload[:min(f.Args[4], uint64(len(f.Payload)))], *f
	rest.Payload = f.Payload[len(name):]
	if !ValidName(string(name)) {
		return AbortExchange{}, fmt.Errorf("%w: it aborts an exchange with a bad name", ErrMalformed)
	}
	return AbortExchange{string(name), f.Args[3], rest.Abort()}, nil
}
