package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/internal/cli/admin"
	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/internal/cli/format"
	"github.com/shuffled/shuffled/internal/cli/job/protocol"
	"github.com/shuffled/shuffled/internal/cli/job/wait"
	"github.com/shuffled/shuffled/internal/cli/parts"
	"github.com/shuffled/shuffled/transport"
)

// A hosted is one node's share of a job. It belongs to the goroutine of run, but
// for the fields that say otherwise.
type hosted struct {
	host         *Host
	exchange     *config.Exchange
	dataExchange string
	name         string
	log          *slog.Logger

	ctx     context.Context // ends when the job fails
	fail    context.CancelCauseFunc
	changed chan struct{} // a sender has come, gone or asked for a step, or the host drains
	over    chan struct{}

	mu      sync.Mutex
	clients []*client // by sender; needs mu only until all have come

	spec  protocol.Start // what the senders have in common
	tasks atomic.Pointer[[]*task]
	parts *parts.Set
	meter *admin.Job
}

func newHosted(h *Host, e *config.Exchange, s *protocol.Start) *hosted {
	j := &hosted{
		host: h, exchange: e, dataExchange: protocol.DataExchange(e.Name, s.Job), name: s.Job,
		log:     h.cfg.Logger.With("exchange", e.Name, "job", s.Job),
		changed: make(chan struct{}, 1), over: make(chan struct{}), clients: make([]*client, s.Senders),
	}
	j.ctx, j.fail = context.WithCancelCause(h.ctx)
	return j
}

// admit adds a sender. Any goroutine may call it.
func (j *hosted) admit(c *client, s *protocol.Start) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.ctx.Err() != nil:
		return laterError{fmt.Errorf("an earlier job %q is still ending", j.name)}
	case s.Senders != len(j.clients):
		return fmt.Errorf("job %q has %d senders, and this one says %d", j.name, len(j.clients), s.Senders)
	}
	switch other := j.clients[s.Sender]; {
	case other != nil && (other.from.Node == c.from.Node || other.present.Err() != nil):
		return laterError{fmt.Errorf("an earlier job %q is still ending", j.name)}
	case other != nil:
		return fmt.Errorf("job %q is running, and already has sender %d/%d", j.name, s.Sender, s.Senders)
	}
	c.start, j.clients[s.Sender] = s, c
	c.job.Store(j)
	wait.Signal(j.changed)
	return nil
}

// started returns the job's tasks, once it has them. Any goroutine may call it.
func (j *hosted) started() []*task {
	if tasks := j.tasks.Load(); tasks != nil {
		return *tasks
	}
	return nil
}

func (j *hosted) run() {
	defer j.host.retire()
	defer close(j.over)
	began := time.Now()
	j.meter = j.host.cfg.Monitor.StartJob(j.exchange, j.name)
	err := j.conduct()
	j.fail(err)
	j.mu.Lock()
	clients := slices.DeleteFunc(slices.Clone(j.clients), func(c *client) bool { return c == nil })
	j.mu.Unlock()
	if j.parts != nil {
		j.parts.Discard()
	}
	j.meter.End(err)
	if err == nil {
		j.log.Info("job finished", "took_seconds", time.Since(began).Seconds())
		// The senders' word that they have the last answers is still to come.
		for _, c := range clients {
			<-c.present.Done()
		}
	} else {
		j.log.Error("job failed", "cause", err)
		last := protocol.Notice{Op: protocol.OpFailed, Text: protocol.Clip(err.Error())}
		if errors.As(err, new(laterError)) {
			last.Op = protocol.OpLater
		}
		var told sync.WaitGroup
		for _, c := range clients {
			told.Go(func() { c.dismiss(last) })
		}
		told.Wait()
	}
	for _, t := range j.started() {
		if err != nil {
			t.in.Abort(err)
		}
		t.in.Close()
	}
	j.host.release(j)
}

func (j *hosted) conduct() error {
	if err := j.gather(); err != nil {
		return err
	}
	if err := j.agree(); err != nil {
		return err
	}
	if err := j.openTasks(); err != nil {
		return err
	}
	j.log.Info("job started", "senders", len(j.clients), "workers", len(j.started()))
	if err := j.tellAll(protocol.Notice{Op: protocol.OpStarted}); err != nil {
		return err
	}
	if err := j.work(); err != nil {
		return err
	}
	if j.outputLost() {
		return j.clients[0].failure(errors.New("it hung up before it had this node's output"))
	}
	if j.parts == nil {
		j.host.release(j) // before a sender can hear, and use the name again
	}
	for i, c := range j.clients {
		n := protocol.Notice{Op: protocol.OpStepped, Step: protocol.StepEnd, Left: !j.asked(protocol.StepEnd) && j.leaving()}
		for _, t := range j.started() {
			n.Count += t.done[i]
		}
		if err := c.tell(j.ctx, n); err != nil {
			return j.blame(err)
		}
	}
	if j.parts == nil {
		return nil
	}
	return j.commit()
}

// gather waits for all of the senders.
func (j *hosted) gather() error {
	late := time.After(j.host.cfg.StartWait)
	for {
		j.mu.Lock()
		clients := slices.Clone(j.clients)
		j.mu.Unlock()
		if err := lost(clients); err != nil {
			return err
		}
		missing := slices.Index(clients, nil)
		if missing < 0 {
			return nil
		}
		if abandoned(clients) {
			// Waiting on would hold up a drain, and take in the senders of a later job of this name.
			return laterError{fmt.Errorf("job %q ended before all of its senders had come", j.name)}
		}
		select {
		case <-j.changed:
		case <-late:
			// Whether the job can do without this node is for the senders to say.
			return laterError{fmt.Errorf("sender %d/%d of job %q did not come within %v", missing, len(clients), j.name, j.host.cfg.StartWait)}
		case <-j.ctx.Done():
			return context.Cause(j.ctx)
		}
	}
}

// abandoned reports whether some senders have come, and all of those have hung up.
func abandoned(clients []*client) bool {
	some := false
	for _, c := range clients {
		if c != nil && !c.hungUp() {
			return false
		}
		some = some || c != nil
	}
	return some
}

// lost returns why the first of the senders that has failed did so.
func lost(clients []*client) error {
	for _, c := range clients {
		if c != nil && c.present.Err() != nil && !c.hungUp() {
			return c.failure(context.Cause(c.present))
		}
	}
	return nil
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
	return fmt.Errorf("sender %d/%d failed: %w", c.start.Sender, c.start.Senders, err)
}

// blame names the sender that an error of the transport is about, if any.
func (j *hosted) blame(err error) error {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		for _, c := range j.clients {
			if c.from.Node == e.Peer {
				return c.failure(err)
			}
		}
	}
	return err
}

// agree settles the format and the header, on which the senders must not differ.
func (j *hosted) agree() error {
	j.spec = *j.clients[0].start
	var first *format.Reader
	for _, c := range j.clients {
		s := c.start
		if s.Format != j.spec.Format || s.Reroute != j.spec.Reroute {
			return fmt.Errorf("sender %d reads %s and sender 0 reads %s: give the exchange a format", s.Sender, s.Format, j.spec.Format)
		}
		j.spec.Rejects = j.spec.Rejects && s.Rejects
		if len(s.Header) == 0 || len(j.clients) == 1 {
			continue
		}
		r, err := format.NewReader(fmt.Sprint("sender ", s.Sender), bytes.NewReader(s.Header), format.Options{Format: s.Format, Delimiter: s.Delimiter})
		if err != nil {
			return err
		}
		defer r.Close()
		if first == nil {
			first, j.spec.Header, j.spec.Delimiter = r, s.Header, s.Delimiter
		} else if err := first.SameHeader(r); err != nil {
			return err
		}
	}
	return nil
}

func (j *hosted) tellAll(n protocol.Notice) error {
	for _, c := range j.clients {
		if err := c.tell(j.ctx, n); err != nil {
			return j.blame(err)
		}
	}
	return nil
}

// work runs the workers to their ends, or to the first failure.
func (j *hosted) work() error {
	var workers sync.WaitGroup
	for _, t := range j.started() {
		workers.Go(func() {
			if err := t.run(); err != nil {
				j.fail(err)
			}
		})
	}
	ended := make(chan struct{})
	go func() {
		workers.Wait()
		close(ended)
	}()
	for {
		if err := lost(j.clients); err != nil {
			j.fail(err)
		}
		// An input that takes any producer, or that opened after one had finished,
		// would not end by itself.
		if j.asked(protocol.StepEnd) || j.leaving() {
			for _, t := range j.started() {
				t.in.Leave()
			}
		}
		select {
		case <-j.changed:
		case <-ended:
			return context.Cause(j.ctx)
		}
	}
}

// outputLost reports whether records were done whose output had nobody to go to.
// Sender 0 may end a job without having heard that a latecomer has started, and
// cannot tell from its own books that other senders have given that node records.
func (j *hosted) outputLost() bool {
	return j.parts == nil && j.exchange.Ack == "" && j.clients[0].hungUp() &&
		slices.ContainsFunc(j.started(), func(t *task) bool { return slices.Max(t.done) > 0 })
}

// leaving reports whether the node is draining, and the job can go on without it.
func (j *hosted) leaving() bool {
	return protocol.Elastic(j.exchange, j.host.cfg.Embedded) && j.host.isDraining()
}

// asked reports whether every sender is ready for a step.
func (j *hosted) asked(s protocol.Step) bool {
	return !slices.ContainsFunc(j.clients, func(c *client) bool {
		return protocol.Step(c.step.Load()) < s && (j.parts != nil || !c.hungUp())
	})
}

// commit makes the parts the job's output, in step with the other nodes.
func (j *hosted) commit() error {
	for i, take := range []func() error{j.parts.Clear, j.parts.Name, j.parts.Seal} {
		s := protocol.StepClear + protocol.Step(i)
		for !j.asked(s) {
			for _, c := range j.clients {
				if err := context.Cause(c.present); err != nil {
					return c.failure(err)
				}
			}
			select {
			case <-j.changed:
			case <-j.ctx.Done():
				return context.Cause(j.ctx)
			}
		}
		if err := take(); err != nil {
			return err
		}
		if s == protocol.StepSeal {
			j.host.release(j)
		}
		if err := j.tellAll(protocol.Notice{Op: protocol.OpStepped, Step: s}); err != nil {
			return err
		}
	}
	return nil
}
