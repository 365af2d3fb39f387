package sender

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/transport"
)

// A session is a sender's end of its talk with one node. One goroutine reads the
// replies, and any may ask.
type session struct {
	replies  *transport.Input
	requests *transport.Output
	answered bool // belongs to the reader

	mu     sync.Mutex // held while writing to requests
	closed bool
}

// dial waits for a node, and opens a session with its first request. The number
// must be new to this end.
func dial(ctx context.Context, from *transport.Node, to string, number int, first protocol.Request) (*session, error) {
	if to != from.Name() {
		if err := from.Connect(ctx, to); err != nil {
			return nil, err
		}
	}
	// The session outlasts ctx, so that close can give the node a reason.
	lasting := context.WithoutCancel(ctx)
	replies, err := wait.ForMemory(ctx, func() (*transport.Input, error) {
		return from.OpenInput(lasting, transport.InputConfig{Exchange: protocol.ReplyExchange(from.Name()), Subtask: number, FirstProducer: number, Producers: 1})
	})
	if err != nil {
		return nil, err
	}
	requests, err := wait.ForMemory(ctx, func() (*transport.Output, error) {
		return from.OpenOutput(lasting, transport.OutputConfig{Exchange: protocol.ControlExchange, Subtask: number, To: []transport.Endpoint{{Node: to}}})
	})
	if err != nil {
		replies.Close()
		return nil, err
	}
	s := &session{replies: replies, requests: requests}
	defer context.AfterFunc(ctx, func() { s.abort(context.Cause(ctx)) })()
	first.Version = protocol.Version
	s.ask(first)
	return s, nil
}

// ask sends a request. If it cannot, the reader of replies gets the error.
func (s *session) ask(r protocol.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	b, err := json.Marshal(r)
	if err == nil {
		err = s.requests.Write(0, b)
	}
	if err != nil {
		s.replies.Abort(err)
	}
}

// next returns the next reply, which is valid until the next call.
func (s *session) next() (kind byte, body []byte, err error) {
	if !s.answered {
		s.answered = true
		defer s.watchRequests()()
	}
	if !s.replies.Next() {
		if e, ok := errors.AsType[*transport.Error](s.replies.Err()); ok {
			if inner, ok := errors.AsType[*transport.Error](e.Err); ok {
				e = inner // that of the requests
			}
			return 0, nil, e.Err
		}
		return 0, nil, errors.New("it ended the session")
	}
	reply := s.replies.Record()
	if len(reply) == 0 {
		return 0, nil, protocol.ErrMalformed
	}
	return reply[0], reply[1:], nil
}

// watchRequests passes a failure of the requests on to the reader, until stop is called.
// If a node goes before it has opened its replies, nothing else ends the wait for them.
func (s *session) watchRequests() (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for wait.Sleep(ctx, redial) {
			s.mu.Lock()
			if s.closed {
				stop()
			} else if err := s.requests.Err(); err != nil {
				s.replies.Abort(err)
				stop()
			}
			s.mu.Unlock()
		}
	}()
	return stop
}

// abort fails the session at both ends. Any goroutine may call it.
func (s *session) abort(reason error) {
	s.requests.Abort(reason)
	s.replies.Abort(reason)
}

// hangUp ends the session in good order, as far as the node listens. Any
// goroutine may call it.
func (s *session) hangUp() {
	late := time.AfterFunc(protocol.Farewell, func() { s.abort(protocol.ErrHungUp) })
	defer late.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.closed = true
		_ = s.requests.Finish(context.Background()) // the sender has all that it needs of the node
		s.requests.Close()
		s.replies.Abort(protocol.ErrHungUp)
	}
}

// close frees the session. It belongs to the reader of replies.
func (s *session) close() {
	s.hangUp()
	s.replies.Close()
}
