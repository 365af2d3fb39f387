package host

import (
	"context"
	"errors"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/transport"
)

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
	h.cfg.Monitor.SetState(admin.Draining)
	for _, j := range h.jobs {
		j.signal()
	}
	h.running++ // the clients count as one more job
	go func() {
		if h.cfg.DrainClients != nil {
			h.cfg.DrainClients(h.ctx)
		}
		h.retire()
	}()
}

func (h *Host) isDraining() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.draining
}

// Wait returns nil once the host has been drained, and has said so to the other nodes
// and then to those who asked. Call it once.
func (h *Host) Wait(ctx context.Context) error {
	select {
	case <-h.idle:
		h.cfg.Monitor.SayDrained()
		close(h.drained)
		h.drainers.Wait()
		return nil
	case <-h.ctx.Done():
		return context.Cause(h.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// attendDrain returns an error only to refuse.
func (h *Host) attendDrain(s *session) error {
	if h.cfg.MayDrain != nil {
		if err := h.cfg.MayDrain(s.from.Node); err != nil {
			return err
		}
	}
	h.mu.Lock()
	if !h.draining || h.running > 0 {
		h.drainers.Add(1)
		defer h.drainers.Done()
	}
	h.mu.Unlock()
	h.cfg.Logger.Info("asked to drain", "peer", s.from.Node)
	h.Drain()

	giveBack, err := h.openForDrain(s)
	if err != nil {
		h.cfg.Logger.Warn("cannot answer a drain", "peer", s.from.Node, "cause", err)
		return nil
	}
	defer giveBack()
	defer s.out.Close()
	select {
	case <-h.drained:
		s.dismiss(protocol.Notice{Op: protocol.OpDrained})
	case <-s.present.Done():
	}
	return nil
}

// openForDrain opens a session's output at once, or the other end would stop waiting for
// it. A drain can last hours, so only one at a time may take from the reserve.
func (h *Host) openForDrain(s *session) (giveBack func(), err error) {
	for {
		err := s.opener(h)(h.node)
		switch {
		case !errors.Is(err, transport.ErrMemory):
			return func() {}, err
		case h.drainLoan.CompareAndSwap(false, true):
			repay, err := h.cfg.Reserve.Lend(s.present, h.node, reserve.OutputBuffers, s.opener(h))
			if err != nil {
				h.drainLoan.Store(false)
				return nil, err
			}
			return func() {
				repay()
				h.drainLoan.Store(false)
			}, nil
		case !wait.Sleep(s.present, 100*time.Millisecond):
			return nil, context.Cause(s.present)
		}
	}
}
