package host

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/cli/job/protocol"
	"github.com/shuffled/shuffled/internal/cli/job/wait"
	"github.com/shuffled/shuffled/transport"
)

// A client is a node's end of one session. The host's listener calls handle and
// hangUp, and any goroutine may send replies.
type client struct {
	from transport.Endpoint
	// present ends with the session, and its cause says how.
	present context.Context
	leave   context.CancelCauseFunc

	turn  chan struct{} // held while using the next three
	out   *transport.Output
	ready chan struct{}
	sent  uint64

	job      atomic.Pointer[hosted]
	start    *protocol.Start // set before job
	received atomic.Uint64   // replies
	step     atomic.Int64
}

func newClient(ctx context.Context, from transport.Endpoint) *client {
	c := &client{from: from, turn: make(chan struct{}, 1), ready: make(chan struct{}, 1)}
	c.present, c.leave = context.WithCancelCause(ctx)
	return c
}

func (c *client) open(ctx context.Context, node *transport.Node) (err error) {
	c.out, err = wait.ForMemory(c.present, func() (*transport.Output, error) {
		return node.OpenOutput(ctx, transport.OutputConfig{
			Exchange: protocol.ReplyExchange(c.from.Node), Subtask: c.from.Subtask, To: []transport.Endpoint{c.from}, Ready: c.ready,
		})
	})
	return err
}

// handle acts on a request after the first. It passes over those that it does not know.
func (c *client) handle(r *protocol.Request) {
	j := c.job.Load()
	if j == nil {
		return
	}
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
	case protocol.OpStep:
		c.step.Store(int64(r.Step))
		wait.Signal(j.changed)
		for _, t := range j.started() {
			t.worker.Finished(c.start.Sender)
		}
	}
}

func (c *client) hangUp(err error) {
	if err == nil {
		err = protocol.ErrHungUp
	}
	c.leave(err)
	if j := c.job.Load(); j != nil {
		wait.Signal(j.changed)
	}
}

// hungUp reports whether the sender ended the session because it had no more
// need of this node.
func (c *client) hungUp() bool { return errors.Is(context.Cause(c.present), protocol.ErrHungUp) }

// send sends a reply made of head and body, and returns how many have been sent.
func (c *client) send(ctx context.Context, head, body []byte) (uint64, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	for {
		space, err := c.out.Reserve(0, len(head)+len(body))
		if err == nil {
			copy(space[copy(space, head):], body)
			err = c.out.Commit(len(space))
		}
		switch {
		case err == nil:
			c.sent++
			return c.sent, nil
		case c.hungUp():
			return 0, nil
		case !errors.Is(err, transport.ErrWouldBlock):
			return 0, err
		}
		select {
		case <-c.ready:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}

func (c *client) tell(ctx context.Context, n protocol.Notice) error {
	body, err := json.Marshal(n)
	if err == nil {
		_, err = c.send(ctx, []byte{protocol.KindNotice}, body)
	}
	return err
}

// dismiss gives the sender a last notice, and a little time to take it.
func (c *client) dismiss(n protocol.Notice) {
	if c.present.Err() != nil {
		return // so a node that is stopped counts as lost, which a job may survive
	}
	ctx, cancel := context.WithTimeout(c.present, protocol.Farewell)
	defer cancel()
	if c.tell(ctx, n) == nil {
		<-ctx.Done()
	}
	if n.Text != "" {
		c.out.Abort(errors.New(n.Text)) // which overtakes whatever the notice is queued behind
	}
}
