package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/transport"
)

// A session is a node's end of its talk with a sender or an operator. The host's
// listener calls handle and hangUp, and any goroutine may send replies.
type session struct {
	from transport.Endpoint
	// present ends with the session, and its cause says how.
	present context.Context
	leave   context.CancelCauseFunc

	turn  chan struct{} // held while using the next three
	out   *transport.Output
	ready chan struct{}
	sent  uint64

	start *protocol.Start        // set before job
	job   atomic.Pointer[hosted] // nil until that has admitted it

	received  atomic.Uint64 // replies
	step      atomic.Int64
	suspended atomic.Bool
}

func newSession(ctx context.Context, from transport.Endpoint) *session {
	s := &session{from: from, turn: make(chan struct{}, 1), ready: make(chan struct{}, 1)}
	s.present, s.leave = context.WithCancelCause(ctx)
	return s
}

// opener returns the function that opens the output for replies.
func (s *session) opener(h *Host) func(reserve.Opener) error {
	return func(on reserve.Opener) (err error) {
		s.out, err = on.OpenOutput(h.ctx, transport.OutputConfig{
			Exchange: protocol.ReplyExchange(s.from.Node), Subtask: s.from.Subtask, To: []transport.Endpoint{s.from}, Ready: s.ready,
		})
		return err
	}
}

// handle acts on a request after the first.
func (s *session) handle(r *protocol.Request) {
	j := s.job.Load()
	if j == nil {
		return
	}
	switch r.Op {
	case protocol.OpReceived:
		s.received.Store(r.Count)
		for _, t := range j.started() {
			t.confirm()
		}
	case protocol.OpStalled:
		for _, t := range j.started() {
			t.worker.Stalled()
		}
	case protocol.OpRecall, protocol.OpLast:
		for _, t := range j.started() {
			switch producer := int(r.Count); {
			case r.Count >= uint64(j.spec.Producers) || j.senderOf(producer) != s:
			case r.Op == protocol.OpLast:
				t.worker.Finished(producer)
			default:
				t.worker.Recall(producer)
			}
		}
	case protocol.OpSuspend, protocol.OpContinue:
		s.suspended.Store(r.Op == protocol.OpSuspend)
		j.followSuspension()
	case protocol.OpStep:
		s.step.Store(int64(r.Step))
		j.signal()
		for _, t := range j.started() {
			t.worker.Finished(s.start.Sender)
		}
	}
}

func (s *session) hangUp(err error) {
	if err == nil {
		err = protocol.ErrHungUp
	}
	s.leave(err)
	if j := s.job.Load(); j != nil {
		j.signal()
	}
}

// hungUp reports whether the sender ended the session because it had no more
// need of this node.
func (s *session) hungUp() bool { return errors.Is(context.Cause(s.present), protocol.ErrHungUp) }

// failure returns err as the fault of this sender.
func (s *session) failure(err error) error {
	if errors.Is(err, errStopped) {
		return errStopped
	}
	if e, ok := errors.AsType[*transport.Error](err); ok {
		err = e.Err
	}
	var remote interface{ Reason() string }
	if errors.As(err, &remote) {
		err = errors.New(remote.Reason()) // what comes before it numbers a session, which means nothing to a user
	}
	return fmt.Errorf("sender %d/%d failed: %w", s.start.Sender, s.start.Senders, err)
}

// send sends a reply made of head and body, and returns how many have been sent.
func (s *session) send(ctx context.Context, head, body []byte) (uint64, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	for {
		space, err := s.out.Reserve(0, len(head)+len(body))
		if err == nil {
			copy(space[copy(space, head):], body)
			err = s.out.Commit(len(space))
		}
		switch {
		case err == nil:
			s.sent++
			return s.sent, nil
		case s.hungUp():
			return 0, nil
		case !errors.Is(err, transport.ErrWouldBlock):
			return 0, err
		}
		select {
		case <-s.ready:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

func (s *session) tell(ctx context.Context, n protocol.Notice) error {
	body, err := json.Marshal(n)
	if err == nil {
		_, err = s.send(ctx, []byte{protocol.KindNotice}, body)
	}
	return err
}

// dismiss gives the sender a last notice, and a little time to take it.
func (s *session) dismiss(n protocol.Notice) {
	if s.present.Err() != nil {
		return // so a node that is stopped counts as lost, which a job may survive
	}
	ctx, cancel := context.WithTimeout(s.present, protocol.Farewell)
	defer cancel()
	if s.tell(ctx, n) == nil {
		<-ctx.Done()
	}
	if n.Text != "" {
		s.out.Abort(errors.New(n.Text)) // which overtakes whatever the notice is queued behind
	}
}
