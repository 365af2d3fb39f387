package host

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/transport"
)

// A client is one sender's place in a hosted job. Any goroutine may call its methods.
type client struct {
	job     *hosted
	index   int
	session atomic.Pointer[session] // nil until it has come, which it has once the job starts

	received  atomic.Uint64 // replies
	step      atomic.Int64
	suspended atomic.Bool
}

// handle acts on a request after the first.
func (c *client) handle(r *protocol.Request) {
	j := c.job
	switch r.Op {
	case protocol.OpReceived:
		c.received.Store(r.Count)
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
			case r.Count >= uint64(j.spec.Producers) || t.sender(producer) != c.index:
			case r.Op == protocol.OpLast:
				t.worker.Finished(producer)
			default:
				t.worker.Recall(producer)
			}
		}
	case protocol.OpSuspend, protocol.OpContinue:
		c.suspended.Store(r.Op == protocol.OpSuspend)
		j.followSuspension()
	case protocol.OpStep:
		c.step.Store(int64(r.Step))
		j.signal()
		for _, t := range j.started() {
			t.worker.Finished(c.index)
		}
	}
}

// send sends a reply made of head and body, and returns how many have been sent.
func (c *client) send(ctx context.Context, head, body []byte) (uint64, error) {
	return c.session.Load().send(ctx, head, body)
}

func (c *client) tell(ctx context.Context, n protocol.Notice) error {
	return c.session.Load().tell(ctx, n)
}

func (c *client) hungUp() bool { return c.session.Load().hungUp() }

func (c *client) failure(err error) error {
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
	return fmt.Errorf("sender %d/%d failed: %w", c.index, len(c.job.clients), err)
}
