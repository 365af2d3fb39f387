// Package host is a node's end of a job: it gathers the senders, runs the node's
// workers, and sends their output back or commits it as parts. It leaves messages
// to package protocol, processes to package worker, and files to package parts.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/sorter"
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
	Logger   *slog.Logger
	Monitor  *admin.Monitor

	// The rest may be nil. Reserve has one output's buffers for the host.
	Reserve *reserve.Reserve
	// MayDrain returns why the named peer may not drain the node, or nil if it may.
	MayDrain func(peer string) error
	// DrainClients moves on whomever else the node serves. It runs while the jobs end.
	DrainClients func(context.Context)
}

// A Host runs one node's workers for whichever senders come. Its methods are safe
// for concurrent use.
type Host struct {
	cfg   Config
	node  *transport.Node
	ctx   context.Context
	stop  context.CancelCauseFunc
	tasks sync.WaitGroup
	// sorting is as large as the pool, and the sorters of all jobs share it.
	sorting *sorter.Budget

	mu       sync.Mutex
	jobs     map[string]*hosted // by data exchange, while their names are taken
	running  int                // jobs, with those that are taking their leave
	draining bool
	idle     chan struct{} // closed once draining with no job

	drained   chan struct{}  // closed once the other nodes know that too
	drainers  sync.WaitGroup // sessions that wait to hear of it; added to under mu, before idle is closed
	drainLoan atomic.Bool    // one of them has memory from the reserve
}

// New starts to take jobs on a node. Close it before the node.
func New(node *transport.Node, cfg Config) (*Host, error) {
	h := &Host{cfg: cfg, node: node, jobs: map[string]*hosted{}, idle: make(chan struct{}), drained: make(chan struct{})}
	pool := node.Stats().Pool
	h.sorting = sorter.NewBudget(int64(pool.Total) * int64(pool.Size))
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	control, err := node.OpenInput(h.ctx, transport.InputConfig{Exchange: protocol.ControlExchange, Elastic: true, Events: true})
	if err != nil {
		h.stop(err)
		return nil, err
	}
	h.tasks.Go(func() { h.listen(control) })
	return h, nil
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
	sessions := map[transport.Endpoint]*session{}
	for control.Next() {
		from := control.Producer()
		s := sessions[from]
		if e := control.Event(); e != nil {
			if e.Kind == transport.EventProducerEnded && s != nil {
				delete(sessions, from)
				s.hangUp(e.Err)
			}
			continue
		}
		r, err := protocol.ParseRequest(control.Record())
		switch {
		case s != nil && err != nil:
			s.hangUp(err)
		case s != nil:
			s.handle(&r)
		case len(sessions) >= maxSessions:
			h.cfg.Logger.Warn("too many sessions; one is ignored", "peer", from.Node, "limit", maxSessions)
		default:
			s = newSession(h.ctx, from)
			sessions[from] = s
			h.tasks.Go(func() { h.attend(s, &r, err) })
		}
	}
	h.stop(fmt.Errorf("the control input failed: %w", control.Err()))
}

// A laterError is a refusal that may soon be lifted.
type laterError struct{ error }

var (
	errDraining = laterError{errors.New("it is draining")}
	errFull     = laterError{errors.New("its pool has no memory for another job")}
)

// noticeOf returns a session's last notice, which is of op unless err may soon pass.
func noticeOf(err error, op string) protocol.Notice {
	if errors.As(err, new(laterError)) {
		op = protocol.OpLater
	}
	return protocol.Notice{Op: op, Text: protocol.Clip(err.Error()), Warn: errors.Is(err, errFull), Clash: errors.As(err, new(clashError))}
}

// attend sees a session through, from its first request.
func (h *Host) attend(s *session, r *protocol.Request, err error) {
	switch {
	case err != nil:
	case r.Version != protocol.Version:
		err = fmt.Errorf("it speaks version %d of the job protocol, and the sender version %d", protocol.Version, r.Version)
	case r.Op == protocol.OpDrain:
		err = h.attendDrain(s)
	case r.Op != protocol.OpStart || r.Start == nil:
		err = fmt.Errorf("a session cannot begin with %.20q", r.Op)
	default:
		err = h.attendSender(s, r.Start)
	}
	if err != nil {
		h.refuse(s, err)
	}
	if s.out != nil {
		s.out.Close()
	}
}

// refuse tells a session why it cannot be served, even if the pool is full.
func (h *Host) refuse(s *session, why error) {
	if !errors.As(why, new(laterError)) || errors.Is(why, errFull) {
		h.cfg.Logger.Warn("sender refused", "peer", s.from.Node, "cause", why)
	}
	if s.out == nil {
		giveBack, err := h.cfg.Reserve.Lend(s.present, h.node, reserve.OutputBuffers, s.opener(h))
		if err != nil {
			h.cfg.Logger.Warn("cannot answer a sender", "peer", s.from.Node, "cause", err)
			return
		}
		defer giveBack()
		defer s.out.Close()
	}
	s.dismiss(noticeOf(why, protocol.OpRefused))
}

func (h *Host) attendSender(s *session, start *protocol.Start) error {
	if err := cmp.Or(start.Check(), config.CheckName(start.Exchange)); err != nil {
		return err
	}
	if err := s.opener(h)(h.node); errors.Is(err, transport.ErrMemory) {
		return errFull
	} else if err != nil {
		return laterError{err}
	}
	s.start = start
	if err := h.join(s); err != nil {
		return err
	}
	<-s.job.Load().over
	return nil
}

// join makes a session a sender of the job that it names, which starts if it is new.
// One that is running keeps its exchange, whatever the config has become.
func (h *Host) join(s *session) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	name := protocol.DataExchange(s.start.Exchange, s.start.Job)
	if err := h.makeWay(s, name); err != nil {
		return err
	}
	j := h.jobs[name]
	if j == nil {
		e, err := h.exchangeFor(s.start)
		if err != nil {
			return err
		}
		j = newHosted(h, e, s.start)
		h.jobs[name] = j
		h.running++
		defer h.tasks.Go(j.run)
	}
	return j.admit(s)
}

// exchangeFor returns the exchange of a new job, if the node can take that.
func (h *Host) exchangeFor(s *protocol.Start) (*config.Exchange, error) {
	e, err := h.cfg.Exchange(s.Exchange)
	if err == nil && e.Standing {
		err = fmt.Errorf("in its config, exchange %q is standing and takes no jobs", e.Name)
	}
	if err != nil {
		return nil, err
	}
	_, workers := e.SubtasksOn(h.node.Name())
	switch difference, pool := protocol.ShapeOf(e).Differs(s.Shape), h.node.Stats().Pool; {
	case difference != "":
		return nil, fmt.Errorf("its config differs on exchange %q: %s. Give both the same file, and reload the node", e.Name, difference)
	case workers == 0:
		return nil, fmt.Errorf("it has no worker of exchange %q", e.Name)
	case h.draining:
		return nil, errDraining
	case pool.Total-pool.Guaranteed < workers*reserve.InputBuffers:
		return nil, errFull
	}
	return e, nil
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
	h.running--
	if h.running == 0 && h.draining {
		close(h.idle)
	}
}
