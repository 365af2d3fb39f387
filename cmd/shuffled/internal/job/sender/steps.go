package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
)

// members.go keeps a session with each node. This file takes them all through a job
// together: its start, the steps at its end, and the parting.

// awaitStart waits for the nodes that the job needs.
func (s *sender) awaitStart() error {
	late := time.After(s.StartWait)
	var enough <-chan time.Time
	for {
		s.mu.Lock()
		began := s.began
		absent := slices.DeleteFunc(slices.Clone(s.nodes), func(m *member) bool { return m.working || m.step > 0 })
		s.mu.Unlock()
		if len(absent) == 0 {
			return nil
		}
		if began && s.elastic() && enough == nil {
			enough, late = time.After(stragglerWait), nil
		}
		select {
		case <-s.changed:
		case <-enough:
			return nil
		case <-late:
			return s.absence(absent)
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
}

func (s *sender) absence(absent []*member) error {
	var reasons []error
	for _, m := range absent {
		why := whyDown(s.node, m.name)
		s.mu.Lock()
		switch {
		case why != nil:
		case m.excuse != nil:
			why = m.excuse
		case s.Senders > 1:
			why = errors.New("it is waiting for another sender")
		default:
			why = errSilent
		}
		s.mu.Unlock()
		reasons = append(reasons, fmt.Errorf("node %q did not start the job within %v: %w", m.name, s.StartWait, why))
	}
	return errors.Join(reasons...)
}

// askAll sends a request to every node that is at work.
func (s *sender) askAll(r protocol.Request) {
	var sessions []*session
	s.mu.Lock()
	s.asked = max(s.asked, r.Step)
	for _, m := range s.nodes {
		if m.working {
			sessions = append(sessions, m.session)
		}
	}
	s.mu.Unlock()
	for _, session := range sessions {
		session.ask(r)
	}
}

// takeStep waits until the nodes at work have taken a step. With rerouting, every
// record has its answer by then, so a node that is down is not waited for.
//
// While other senders may have records, this one stays: a node that is only cut off
// would take its going for a death, and one that comes back cannot start without it.
func (s *sender) takeStep(next protocol.Step) error {
	s.askAll(protocol.Request{Op: protocol.OpStep, Step: next})
	for lastWork := time.Now(); ; {
		s.mu.Lock()
		// A latecomer may have taken records before its word that it has started is here.
		c := s.tally()
		short := c.Done+c.Rejected < c.Read
		behind := slices.DeleteFunc(slices.Clone(s.nodes), func(m *member) bool {
			return m.step >= next || !m.working && (!short || m.session == nil)
		})
		allEnded := s.Senders == 1 || slices.ContainsFunc(s.nodes, func(m *member) bool { return m.step >= next && !m.left })
		s.mu.Unlock()
		if s.spec.Reroute && allEnded {
			behind = slices.DeleteFunc(behind, func(m *member) bool { return whyDown(s.node, m.name) != nil })
		}
		if len(behind) > 0 {
			lastWork = time.Now()
		}
		if len(behind) == 0 && (allEnded || time.Since(lastWork) > s.StartWait) || s.ctx.Err() != nil {
			return context.Cause(s.ctx)
		}
		select {
		case <-s.changed:
		case <-time.After(redial):
		case <-s.ctx.Done():
		}
	}
}

// dismiss ends the sessions that are left, because of err if it is not nil.
func (s *sender) dismiss(err error) {
	s.release()
	for _, m := range s.nodes {
		s.mu.Lock()
		session := m.session
		s.mu.Unlock()
		switch {
		case session == nil:
		case err != nil:
			session.abort(err)
		case whyDown(s.node, m.name) != nil:
			session.abort(protocol.ErrHungUp)
		default:
			session.hangUp()
		}
	}
	select {
	case <-wait.Go(s.keepers.Wait):
	case <-time.After(protocol.Farewell / 4): // one is stuck on standard output
	}
}
