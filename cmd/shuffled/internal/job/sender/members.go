package sender

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
)

const (
	// redial is the pause before asking a node again, and between looks at one that is down.
	redial = 100 * time.Millisecond
	// stragglerWait is how long a job that can do without some nodes waits for them.
	stragglerWait = 250 * time.Millisecond
)

var (
	errUnreached = errors.New("it has not been reached")
	errSilent    = errors.New("it is connected, and has not taken the job")
)

// A member is a node that has workers of the job. Its fields are under members.mu.
type member struct {
	name    string
	session *session      // nil between sessions
	working bool          // it has started the job in this session, and not ended it
	step    protocol.Step // the last that it took
	left    bool          // it took the last to drain
	excuse  error         // why it has not started
	warned  trouble       // what the user has been told since it last worked
}

// members is the part of a sender that keeps a session with each node.
type members struct {
	mu      sync.Mutex
	nodes   []*member
	began   bool // some node has started
	asked   protocol.Step
	changed chan struct{}

	sessions atomic.Int64 // opened so far
	keeping  context.Context
	release  context.CancelFunc
	keepers  sync.WaitGroup
}

func (s *sender) enlist() {
	s.changed = make(chan struct{}, 1)
	s.keeping, s.release = context.WithCancel(s.ctx)
	for _, name := range slices.Compact(slices.Clone(s.workers)) {
		m := &member{name: name}
		s.nodes = append(s.nodes, m)
		s.keepers.Go(func() { s.keep(m) })
	}
}

func (s *sender) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	wait.Signal(s.changed)
}

// keep has a node work for the job, and again whenever it comes back.
func (s *sender) keep(m *member) {
	for pause := redial; ; pause = min(2*pause, maxRedial) {
		err := s.reach(m)
		if err == nil {
			err = s.attend(m)
		}
		var working, over bool
		s.update(func() {
			working, m.session, m.excuse = m.working, nil, err
			// A sender with no more records stays, since a node starts at once only with all senders.
			over = err == nil && !m.left || s.asked > 0 && s.Senders == 1
			if err != nil && s.keeping.Err() == nil && working && !s.spec.Reroute {
				s.fail(s.at(m.name, err))
			}
			m.working = false
		})
		if err != nil && working && s.keeping.Err() == nil {
			s.Console.Warn(fmt.Sprintf("node %q is lost, and the others have its records: %v", m.name, err))
		}
		if !s.leaveOut(m, err) {
			pause = redial
		}
		if over || !wait.Sleep(s.keeping, pause) {
			return
		}
	}
}

// attend holds one session. It returns nil if the node saw its share through.
func (s *sender) attend(m *member) error {
	start := s.spec
	start.Records = s.tally().Read
	session, err := dial(s.keeping, s.node, m.name, int(s.sessions.Add(1)), protocol.Request{Op: protocol.OpStart, Start: &start})
	if err != nil {
		return err
	}
	defer session.close()
	defer context.AfterFunc(s.ctx, func() { session.abort(context.Cause(s.ctx)) })()
	s.update(func() { m.session, m.step = session, 0 })
	if s.ctx.Err() == nil && s.keeping.Err() != nil {
		return nil // dismiss has been, and missed this session
	}
	for received, last := uint64(1), false; ; received++ {
		kind, body, err := session.next()
		if err != nil {
			session.abort(err)
			return err
		}
		if kind == protocol.KindNotice {
			last, err = s.takeNotice(m, session, body)
		} else {
			err = s.output.take(kind, body)
		}
		pause := last || session.replies.Buffered() == 0
		if err == nil && pause {
			err = s.output.flush()
		}
		if err != nil {
			return s.endSession(m, session, err)
		}
		if pause && s.spec.Reroute {
			session.ask(protocol.Request{Op: protocol.OpReceived, Count: received})
		}
		if last {
			return nil
		}
	}
}

// endSession fails the job for a reply that has led to err, unless that is a refusal.
func (s *sender) endSession(m *member, session *session, err error) error {
	if errors.As(err, new(refusal)) {
		return err
	}
	if errors.Is(err, protocol.ErrMalformed) {
		err = s.at(m.name, err)
	}
	s.fail(err)
	session.abort(context.Cause(s.ctx))
	return err
}

// takeNotice reports whether the notice is the session's last.
func (s *sender) takeNotice(m *member, session *session, body []byte) (last bool, err error) {
	n, err := protocol.ParseNotice(body)
	if err != nil {
		return false, err
	}
	if err := s.output.flush(); err != nil {
		return false, err
	}
	text := admin.Printable(n.Text)
	switch n.Op {
	case protocol.OpLater:
		if n.Warn {
			return true, refusal{errors.New(text), full}
		}
		return true, refusal{errors.New(text), 0}
	case protocol.OpRefused:
		if s.elastic() && !n.Clash {
			return true, refusal{errors.New(text), refusing}
		}
		return true, s.at(m.name, config.Usage(errors.New(text)))
	case protocol.OpFailed:
		return true, s.at(m.name, errors.New(text))
	case protocol.OpWarning:
		s.Console.Warn(s.at(m.name, errors.New(text)).Error())
	case protocol.OpRedelivered:
		s.redelivered.Add(n.Count)
	case protocol.OpStarted:
		var asked protocol.Step
		s.update(func() { m.working, m.warned, s.began, asked = true, 0, true, s.asked })
		if asked > 0 {
			session.ask(protocol.Request{Op: protocol.OpStep, Step: asked})
		}
	case protocol.OpStepped:
		s.done.Add(n.Count)
		last = n.Step == protocol.StepSeal || s.Exchange.Dir == ""
		s.update(func() { m.step, m.working, m.left = n.Step, !last, n.Left })
	}
	return last, nil
}
