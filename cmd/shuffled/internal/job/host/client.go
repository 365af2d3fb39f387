package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/transport"
)

// A client is one sender's place in a hosted job, which may start before the sender has
// come. Any goroutine may call its methods.
type client struct {
	job      *hosted
	index    int
	session  atomic.Pointer[session] // nil until it has come
	welcomed chan struct{}           // closed once it has been told that the job has started

	received  atomic.Uint64 // replies
	step      atomic.Int64
	suspended atomic.Bool

	mu     sync.Mutex // held while closing welcomed
	header []byte     // for it to be given then
}

func newClient(j *hosted, index int) *client {
	return &client{job: j, index: index, welcomed: make(chan struct{})}
}

// handle acts on a request after the first. It passes over those that it does not know.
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
	case protocol.OpRecall:
		for _, t := range j.started() {
			if r.Count < uint64(j.spec.Producers) && t.sender(int(r.Count)) == c.index {
				t.worker.Recall(int(r.Count))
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

// welcome tells a sender that has come of the job that has started, before any other reply.
func (c *client) welcome() {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(c.welcomed)
	j, s := c.job, c.session.Load()
	if start := s.start; start.Format != j.spec.Format || start.Reroute != j.spec.Reroute || start.Quoting < j.spec.Quoting {
		// The workers were started without it. Next time they will agree with it, or say why not.
		j.fail(laterError{fmt.Errorf("sender %d came late, and reads its input differently", c.index)})
		return
	}
	err := s.tell(j.ctx, protocol.Notice{Op: protocol.OpStarted, Recalls: s.start.Recalls, Dialect: s.start.NeedsDialect()})
	if err == nil && c.header != nil {
		_, err = s.send(j.ctx, []byte{protocol.KindHeader}, c.header)
	}
	if err != nil {
		j.fail(j.blame(err))
	}
}

func (c *client) isWelcomed() bool {
	select {
	case <-c.welcomed:
		return true
	default:
		return false
	}
}

// start returns what the sender has asked for, once it has come.
func (c *client) start(ctx context.Context) (*protocol.Start, error) {
	if err := c.await(ctx); err != nil {
		return nil, err
	}
	return c.session.Load().start, nil
}

// await waits until the sender can be sent replies. One that has sent records here has a
// link, so it is about to come. But one of the first release may be waiting out its own open
// timeout, which is a little over StartWait, on a node that went without answering it.
func (c *client) await(ctx context.Context) error {
	if c.isWelcomed() {
		return nil
	}
	patience := 2 * max(c.job.host.cfg.StartWait, config.DefaultStartWait)
	select {
	case <-c.welcomed:
		return nil
	case <-time.After(patience):
		c.job.fail(c.absence(patience))
		return context.Cause(c.job.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// absence leaves it to the senders to say whether the job can do without this node.
func (c *client) absence(waited time.Duration) error {
	j := c.job
	return laterError{fmt.Errorf("sender %d/%d of job %q did not come within %v", c.index, len(j.clients), j.name, waited)}
}

// send sends a reply made of head and body, and returns how many have been sent.
func (c *client) send(ctx context.Context, head, body []byte) (uint64, error) {
	if err := c.await(ctx); err != nil {
		return 0, err
	}
	return c.session.Load().send(ctx, head, body)
}

// sendHeader does not wait for a sender that may never come.
func (c *client) sendHeader(ctx context.Context, answer []byte) error {
	c.mu.Lock()
	keep := c.session.Load() == nil
	if keep {
		c.header = bytes.Clone(answer)
	}
	c.mu.Unlock()
	if keep {
		return nil
	}
	_, err := c.send(ctx, []byte{protocol.KindHeader}, answer)
	return err
}

// tell passes over a sender that has not come.
func (c *client) tell(ctx context.Context, n protocol.Notice) error {
	s := c.session.Load()
	if s == nil {
		return nil
	}
	if err := c.await(ctx); err != nil {
		return err
	}
	return s.tell(ctx, n)
}

func (c *client) hungUp() bool {
	s := c.session.Load()
	return s != nil && s.hungUp()
}

func (c *client) failure(err error) error {
	if errors.Is(err, errStopped) {
		return errStopped
	}
	if e, ok := errors.AsType[*transport.Error](err); ok {
		err = e.Err
	}
	if _, reason, found := strings.Cut(err.Error(), " gave up: "); found && errors.Is(err, transport.ErrAborted) {
		err = errors.New(reason) // what comes before it numbers a session, which means nothing to a user
	}
	return fmt.Errorf("sender %d/%d failed: %w", c.index, len(c.job.clients), err)
}
