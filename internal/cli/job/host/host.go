// Package host is a node's end of a job: it gathers the senders, runs the node's
// workers, and sends their output back or commits it as parts. It leaves messages
// to package protocol, processes to package worker, and files to package parts.
package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/shuffled/shuffled/internal/cli/admin"
	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/internal/cli/job/protocol"
	"github.com/shuffled/shuffled/internal/cli/job/wait"
	"github.com/shuffled/shuffled/transport"
)

// maxSessions bounds the senders that one node talks with.
const maxSessions = 1024

var errStopped = errors.New("the node was stopped")

// Config describes a Host.
type Config struct {
	// Exchange looks an exchange up. Its commands are the only ones that the host runs.
	Exchange func(name string) (*config.Exchange, error)
	// StartWait is how long a job waits for all of its senders.
	StartWait time.Duration
	// Embedded says that the host serves one job in its sender's process, so that parts
	// need no folder named after the job.
	Embedded bool
	Monitor  *admin.Monitor // may be nil
	Logger   *slog.Logger
}

// A Host runs one node's workers for whichever senders come. Its methods are safe
// for concurrent use.
type Host struct {
	cfg   Config
	node  *transport.Node
	ctx   context.Context
	stop  context.CancelCauseFunc
	tasks sync.WaitGroup

	mu       sync.Mutex
	jobs     map[string]*hosted // by data exchange, while their names are taken
	running  int                // jobs, with those that are taking their leave
	draining bool
	idle     chan struct{} // closed once draining with no job

	drainers sync.WaitGroup // sessions that wait to hear of it; added to under mu, before idle is closed
}

// New starts to take jobs on a node. Close it before the node.
func New(node *transport.Node, cfg Config) (*Host, error) {
	h := &Host{cfg: cfg, node: node, jobs: map[string]*hosted{}, idle: make(chan struct{})}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	control, err := node.OpenInput(h.ctx, transport.InputConfig{Exchange: protocol.ControlExchange, Elastic: true, Events: true})
	if err != nil {
		h.stop(err)
		return nil, err
	}
	h.tasks.Go(func() { h.listen(control) })
	return h, nil
}

// Drain stops taking jobs, and leaves those that are routed by load once their
// workers have finished what they hold. Other jobs run to their ends.
func (h *Host) Drain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.draining {
		return
	}
	h.draining = true
	h.cfg.Logger.Info("draining", "jobs", h.running)
	if h.cfg.Monitor != nil {
		h.cfg.Monitor.SetState(admin.Draining)
	}
	for _, j := range h.jobs {
		wait.Signal(j.changed)
	}
	if h.running == 0 {
		close(h.idle)
	}
}

// Wait returns nil once the host has been drained, and has said so to those who asked.
func (h *Host) Wait(ctx context.Context) error {
	select {
	case <-h.idle:
		h.drainers.Wait()
		return nil
	case <-h.ctx.Done():
		return context.Cause(h.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close abandons the running jobs, and returns when their workers are gone.
func (h *Host) Close() {
	h.stop(errStopped)
	h.tasks.Wait()
}

// listen reads every session's requests. It waits for nothing else, so that one
// sender cannot hold up another.
func (h *Host) listen(control *transport.Input) {
	defer control.Close()
	clients := map[transport.Endpoint]*client{}
	for control.Next() {
		from := control.Producer()
		c := clients[from]
		if e := control.Event(); e != nil {
			if e.Kind == transport.EventProducerEnded && c != nil {
				delete(clients, from)
				c.hangUp(e.Err)
			}
			continue
		}
		r, err := protocol.ParseRequest(control.Record())
		switch {
		case c != nil && err != nil:
			c.hangUp(err)
		case c != nil:
			c.handle(&r)
		case len(clients) >= maxSessions:
			h.cfg.Logger.Warn("too many sessions; one is ignored", "peer", from.Node, "limit", maxSessions)
		default:
			c = newClient(h.ctx, from)
			clients[from] = c
			h.tasks.Go(func() { h.attend(c, &r, err) })
		}
	}
	h.stop(fmt.Errorf("the control input failed: %w", control.Err()))
}

// A laterError is a refusal that may soon be lifted.
type laterError struct{ error }

// attend sees a session through, from its first request.
func (h *Host) attend(c *client, r *protocol.Request, err error) {
	if err := c.open(h.ctx, h.node); err != nil {
		h.cfg.Logger.Warn("cannot answer a sender", "peer", c.from.Node, "cause", err)
		return
	}
	defer c.out.Close()
	switch {
	case err != nil:
	case r.Version != protocol.Version:
		err = fmt.Errorf("it speaks version %d of the job protocol, and the sender version %d", protocol.Version, r.Version)
	case r.Op == protocol.OpDrain:
		h.attendDrain(c)
		return
	case r.Op != protocol.OpStart || r.Start == nil:
		err = fmt.Errorf("a session cannot begin with %.20q", r.Op)
	default:
		var j *hosted
		if j, err = h.join(c, r.Start); err == nil {
			<-j.over
			return
		}
	}
	op := protocol.OpLater
	if !errors.As(err, new(laterError)) {
		op = protocol.OpRefused
		h.cfg.Logger.Warn("sender refused", "peer", c.from.Node, "cause", err)
	}
	c.dismiss(protocol.Notice{Op: op, Text: protocol.Clip(err.Error())})
}

func (h *Host) attendDrain(c *client) {
	h.mu.Lock()
	if !h.draining || h.running > 0 {
		h.drainers.Add(1)
		defer h.drainers.Done()
	}
	h.mu.Unlock()
	h.cfg.Logger.Info("asked to drain", "peer", c.from.Node)
	h.Drain()
	select {
	case <-h.idle:
		c.dismiss(protocol.Notice{Op: protocol.OpDrained})
	case <-c.present.Done():
	}
}

// join makes c a sender of the job that it names, which starts if it is new.
func (h *Host) join(c *client, s *protocol.Start) (*hosted, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	if err := config.CheckName(s.Exchange); err != nil {
		return nil, err
	}
	e, err := h.cfg.Exchange(s.Exchange)
	if err != nil {
		return nil, err
	}
	if own := protocol.Shape(e); own != s.Shape {
		return nil, fmt.Errorf("its config has exchange %q as {%s}, and the sender's as {%.300s}", e.Name, own, s.Shape)
	}
	if _, workers := e.SubtasksOn(h.node.Name()); workers == 0 {
		return nil, fmt.Errorf("it has no worker of exchange %q", e.Name)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	name := protocol.DataExchange(e.Name, s.Job)
	j := h.jobs[name]
	switch {
	case j == nil && h.draining:
		return nil, laterError{errors.New("it is draining")}
	case j == nil:
		j = newHosted(h, e, s)
		h.jobs[name] = j
		h.running++
		h.tasks.Go(j.run)
	}
	return j, j.admit(c, s)
}

// release frees a job's name.
func (h *Host) release(j *hosted) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.jobs[j.dataExchange] == j {
		delete(h.jobs, j.dataExchange)
	}
}

// retire notes that a job is over.
func (h *Host) retire() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running--; h.running == 0 && h.draining {
		close(h.idle)
	}
}

func (h *Host) isDraining() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.draining
}
