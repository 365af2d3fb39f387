package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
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
	begun   chan struct{} // closed once it has its tasks
	over    chan struct{}

	mu      sync.Mutex // held while admitting a sender
	clients []*client  // by sender

	spec  protocol.Start // what the senders have in common
	tasks atomic.Pointer[[]*task]
	parts *parts.Set
	meter *admin.Job
}

func newHosted(h *Host, e *config.Exchange, s *protocol.Start) *hosted {
	j := &hosted{
		host: h, exchange: e, dataExchange: protocol.DataExchange(e.Name, s.Job), name: s.Job,
		log:     h.cfg.Logger.With("exchange", e.Name, "job", s.Job),
		changed: make(chan struct{}, 1), begun: make(chan struct{}), over: make(chan struct{}),
		meter: h.cfg.Monitor.StartJob(e, s.Job, s.Senders, s.Producers),
	}
	for sender := range s.Senders {
		j.clients = append(j.clients, newClient(j, sender))
	}
	j.ctx, j.fail = context.WithCancelCause(h.ctx)
	return j
}

// signal has the job look at its senders and its host again. Any goroutine may call it.
func (j *hosted) signal() { wait.Signal(j.changed) }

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
	err := j.conduct()
	j.fail(err)
	j.mu.Lock()
	sessions := j.sessions()
	j.mu.Unlock()
	if j.parts != nil {
		j.parts.Discard()
	}
	turnedAway := errors.Is(err, errDraining) || errors.Is(err, errFull)
	if turnedAway {
		j.meter.Drop()
	}
	j.meter.End(err)
	if err == nil {
		j.log.Info("job finished", "took_seconds", time.Since(began).Seconds())
		// The senders' word that they have the last answers is still to come.
		for _, s := range sessions {
			<-s.present.Done()
		}
	} else {
		if !turnedAway {
			j.log.Error("job failed", "cause", err)
		}
		var told sync.WaitGroup
		for _, s := range sessions {
			told.Go(func() { s.dismiss(noticeOf(err, protocol.OpFailed)) })
		}
		told.Wait()
	}
	for _, t := range j.started() {
		if err != nil {
			t.in.Abort(err)
		}
		t.in.Close()
		t.closeSorter()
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
	j.followSuspension()
	close(j.begun)
	if err := j.work(); err != nil {
		return err
	}
	if j.outputLost() {
		return j.clients[0].failure(errors.New("it hung up before it had this node's output"))
	}
	if err := j.endRecords(); err != nil || j.parts == nil {
		return err
	}
	return j.commit()
}

// endRecords tells each sender that the workers have ended, and with how many of its records.
func (j *hosted) endRecords() error {
	// This is settled first: a sender that is told hangs up, and then counts as having
	// ended its records. The others would take a drain for the end of the job.
	left := !j.asked(protocol.StepEnd) && j.leaving()
	counts := make([]uint64, len(j.clients))
	for i, c := range j.clients {
		for _, t := range j.started() {
			counts[i] += t.done[i]
		}
		if counts[i] > 0 {
			if err := c.await(j.ctx); err != nil {
				return err
			}
		}
	}
	if j.parts == nil {
		j.host.release(j) // before a sender can hear, and use the name again
	}
	for i, c := range j.clients {
		if err := c.tell(j.ctx, protocol.Notice{Op: protocol.OpStepped, Step: protocol.StepEnd, Count: counts[i], Left: left}); err != nil {
			return j.blame(err)
		}
	}
	return nil
}

// followSuspension keeps the workers stopped while any sender is. Any goroutine may call it.
func (j *hosted) followSuspension() {
	j.mu.Lock()
	defer j.mu.Unlock()
	suspended := slices.ContainsFunc(j.clients, func(c *client) bool { return c.suspended.Load() })
	for _, t := range j.started() {
		t.worker.Suspend(suspended)
	}
}

// blame names the sender that an error of the transport is about, if any.
func (j *hosted) blame(err error) error {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		for _, c := range j.clients {
			if s := c.session.Load(); s != nil && s.from.Node == e.Peer {
				return c.failure(err)
			}
		}
	}
	return err
}

// agree settles the format and the header, on which the senders must not differ.
func (j *hosted) agree() error {
	sessions := j.sessions()
	j.spec = *sessions[0].start
	var first *format.Reader
	for _, session := range sessions {
		s := session.start
		if s.Format != j.spec.Format || s.Reroute != j.spec.Reroute {
			return fmt.Errorf("sender %d reads %s and sender %d reads %s: give the exchange a format", s.Sender, s.Format, j.spec.Sender, j.spec.Format)
		}
		if (s.NeedsDialect() || j.spec.NeedsDialect()) && (s.Quoting != j.spec.Quoting || s.Spaced != j.spec.Spaced) {
			return fmt.Errorf("senders %d and %d differ in --quoting, or in the space after --delimiter: set those on the exchange", s.Sender, j.spec.Sender)
		}
		j.spec.Quoting = min(j.spec.Quoting, s.Quoting) // one that has not settled it may send unquoted rows
		j.spec.Rejects = j.spec.Rejects && s.Rejects
		if len(s.Header) == 0 || len(j.clients) == 1 {
			continue
		}
		r, err := format.NewReader(fmt.Sprint("sender ", s.Sender), bytes.NewReader(s.Header),
			format.Options{Format: s.Format, Delimiter: s.Delimiter, Spaced: s.Spaced, Quoting: s.Quoting})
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
		if err := j.lost(); err != nil {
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

// asked reports whether every sender is ready for a step. One that has not come has
// no need of this node.
func (j *hosted) asked(s protocol.Step) bool {
	return !slices.ContainsFunc(j.clients, func(c *client) bool {
		return c.session.Load() != nil && protocol.Step(c.step.Load()) < s && (j.parts != nil || !c.hungUp())
	})
}

// commit makes the parts the job's output, in step with the other nodes.
func (j *hosted) commit() error {
	for i, take := range []func() error{j.parts.Clear, j.parts.Name, j.parts.Seal} {
		s := protocol.StepClear + protocol.Step(i)
		for !j.asked(s) {
			for _, c := range j.clients {
				if err := context.Cause(c.session.Load().present); err != nil {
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
