package host

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/parts"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/procgroup"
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

	// senders has nil for those that have not come. It is under mu until all have, and then
	// changes no more.
	mu      sync.Mutex
	senders []*session

	spec  protocol.Start // what the senders have in common
	tasks atomic.Pointer[[]*task]
	parts *parts.Set
	meter *admin.Job
}

func newHosted(h *Host, e *config.Exchange, s *protocol.Start) *hosted {
	j := &hosted{
		host: h, exchange: e, dataExchange: protocol.DataExchange(e.Name, s.Job), name: s.Job,
		log:     h.cfg.Logger.With("exchange", e.Name, "job", s.Job),
		changed: make(chan struct{}, 1), over: make(chan struct{}), senders: make([]*session, s.Senders),
		meter: h.cfg.Monitor.StartJob(e, s.Job, s.Senders, s.Producers),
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

// senderOf returns the sender that a producer belongs to: a job has either one sender, or
// one producer for each.
func (j *hosted) senderOf(producer int) *session { return j.senders[min(producer, len(j.senders)-1)] }

func (j *hosted) run() {
	defer j.host.retire()
	defer close(j.over)
	began := time.Now()
	err := j.conduct()
	j.fail(err)
	sessions := j.sessions()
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
			j.log.Error("job failed", "cause", config.InSettings(err.Error()))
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
	if family := j.family(); family != "" {
		procgroup.KillStrays(family)
	}
	if err := j.openTasks(); err != nil {
		return err
	}
	j.log.Info("job started", "senders", len(j.senders), "workers", len(j.started()))
	j.followSuspension()
	if err := j.tellAll(protocol.Notice{Op: protocol.OpStarted}); err != nil {
		return err
	}
	if err := j.work(); err != nil {
		return err
	}
	if j.outputLost() {
		return j.senders[0].failure(errors.New("it hung up before it had this node's output"))
	}
	if err := j.endRecords(); err != nil || j.parts == nil {
		return err
	}
	return j.commit()
}

// followSuspension keeps the workers stopped while any sender is. Any goroutine may call it.
func (j *hosted) followSuspension() {
	j.mu.Lock()
	defer j.mu.Unlock()
	suspended := slices.ContainsFunc(j.senders, func(s *session) bool { return s != nil && s.suspended.Load() })
	for _, t := range j.started() {
		t.worker.Suspend(suspended)
	}
}

// blame names the sender that an error of the transport is about, if any.
func (j *hosted) blame(err error) error {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		for _, s := range j.senders {
			if s.from.Node == e.Peer {
				return s.failure(err)
			}
		}
	}
	return err
}

func (j *hosted) tellAll(n protocol.Notice) error {
	for _, s := range j.senders {
		if err := s.tell(j.ctx, n); err != nil {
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
	for ended := wait.Go(workers.Wait); ; {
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
	return j.parts == nil && j.exchange.Ack == "" && j.senders[0].hungUp() &&
		slices.ContainsFunc(j.started(), func(t *task) bool { return len(t.done) > 0 })
}

// leaving reports whether the node is draining, and the job can go on without it.
func (j *hosted) leaving() bool {
	return protocol.Elastic(j.exchange, j.host.cfg.Embedded) && j.host.isDraining()
}
