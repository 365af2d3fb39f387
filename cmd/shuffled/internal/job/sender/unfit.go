package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/transport"
)

// A node that is there but unfit for the job is treated as one that is down: it is
// tried again, and fails the job only if that cannot do without it. But somebody has
// to mend it, so the user is warned.

// maxRedial is the longest pause before asking such a node again.
const maxRedial = 2 * time.Second

// A refusal is a node's word that it will not take the job, for now or because its config differs.
type refusal struct {
	error
	trouble trouble // none if it will soon pass by itself
}

// A trouble is a way for a node to be unfit. The words for each can differ from one
// attempt to the next, by a time or a port.
type trouble int

const (
	badLink trouble = 1 << iota
	refusing
	full
)

func (s *sender) elastic() bool { return protocol.Elastic(s.Exchange, s.Embedded) }

// reach waits for a link to a node.
func (s *sender) reach(m *member) error {
	for suspicious := false; ; {
		look, cancel := context.WithTimeout(s.keeping, redial)
		err := s.node.Connect(look, m.name)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || s.keeping.Err() != nil {
			return err
		}
		// A node that is just stopping fails a dial in odd ways too, but not twice.
		why := whyDown(s.node, m.name)
		odd := why != nil && !slices.ContainsFunc([]error{errUnreached, syscall.ECONNREFUSED, transport.ErrPeerLost, transport.ErrClosed},
			func(down error) bool { return errors.Is(why, down) })
		if odd && suspicious {
			s.warnOnce(m, badLink, why)
		}
		suspicious = odd
	}
}

// leaveOut reports whether a session has ended in err because its node is unfit.
func (s *sender) leaveOut(m *member, err error) bool {
	switch r, _ := errors.AsType[refusal](err); {
	case errors.Is(err, transport.ErrMismatch):
		s.warnOnce(m, badLink, err)
	case r.trouble == 0:
		return false
	case s.allRefuse():
		s.fail(s.at(m.name, config.Usage(err))) // so it is this end that is wrong
	default:
		s.warnOnce(m, r.trouble, err)
	}
	return true
}

func (s *sender) allRefuse() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.began && !slices.ContainsFunc(s.nodes, func(m *member) bool {
		r, _ := errors.AsType[refusal](m.excuse)
		return r.trouble != refusing
	})
}

func (s *sender) warnOnce(m *member, kind trouble, why error) {
	s.mu.Lock()
	told := m.warned&kind != 0
	m.warned |= kind
	s.mu.Unlock()
	if told || s.keeping.Err() != nil {
		return
	}
	plan := "is needed"
	if s.elastic() {
		plan = "is left out"
	}
	s.Console.Warn(fmt.Sprintf("node %q %s, and will be tried again: %v", m.name, plan, why))
}
