package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/transport"
)

const (
	// rejoinWait is how long a node that joins a running job waits for all of its senders.
	// It is more than their longest pause between two dials.
	rejoinWait = 2 * time.Second
	// memoryPatience is how long a job waits for memory before its senders are told.
	memoryPatience = 500 * time.Millisecond
)

// admit gives a session its place in the job. Any goroutine may call it. Each refusal
// that is no laterError must be a protocol.Notice.NameClash.
func (j *hosted) admit(s *session) (*client, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	start, ending := s.start, laterError{fmt.Errorf("an earlier job %q is still ending", j.name)}
	switch own := protocol.Shape(j.exchange); {
	case j.ctx.Err() != nil:
		return nil, ending
	case start.Shape != own:
		return nil, fmt.Errorf("job %q is running with its exchange as {%s}, and this sender has {%.300s}", j.name, own, start.Shape)
	case start.Senders != len(j.clients):
		return nil, fmt.Errorf("job %q has %d senders, and this one says %d", j.name, len(j.clients), start.Senders)
	}
	c := j.clients[start.Sender]
	switch other := c.session.Load(); {
	case other != nil && (other.from.Node == s.from.Node || other.present.Err() != nil):
		return nil, ending
	case other != nil:
		return nil, fmt.Errorf("job %q is running, and already has sender %d/%d", j.name, start.Sender, start.Senders)
	}
	c.session.Store(s)
	s.client.Store(c)
	j.meter.Admit(c.index, s.from.Node, start.Records)
	for _, t := range j.started() {
		t.attachMeter()
	}
	j.signal()
	return c, nil
}

// sessions returns those of the senders that have come. Any goroutine may call it.
func (j *hosted) sessions() (sessions []*session) {
	for _, c := range j.clients {
		if s := c.session.Load(); s != nil {
			sessions = append(sessions, s)
		}
	}
	return sessions
}

// gather waits for the senders.
func (j *hosted) gather() error {
	began, late := time.Now(), time.After(j.host.cfg.StartWait)
	for tick := time.Tick(rejoinWait / 8); ; {
		if err := j.lost(); err != nil {
			return err
		}
		missing := slices.IndexFunc(j.clients, func(c *client) bool { return c.session.Load() == nil })
		switch {
		case missing < 0:
			return nil
		case !slices.ContainsFunc(j.sessions(), func(s *session) bool { return !s.hungUp() }):
			// Waiting on would hold up a drain, and take in the senders of a later job of this name.
			return laterError{fmt.Errorf("job %q ended before all of its senders had come", j.name)}
		case j.leaving():
			return errDraining
		case time.Since(began) >= rejoinWait && j.canStartShort():
			return nil
		}
		select {
		case <-j.changed:
		case <-tick:
		case <-late:
			return j.clients[missing].absence(j.host.cfg.StartWait)
		case <-j.ctx.Done():
			return context.Cause(j.ctx)
		}
	}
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

// canStartShort reports whether the node may join a job without some of its senders.
// They have agreed on another node by then, and one that has finished may have gone: a
// draining node of the first release can tell it that the job is over. Without ack, it
// takes sender 0 to have the output.
func (j *hosted) canStartShort() bool {
	return protocol.Elastic(j.exchange, j.host.cfg.Embedded) && j.meter.Underway() &&
		(j.exchange.Ack != "" || j.clients[0].session.Load() != nil)
}

// lost returns why the first of the senders that has failed did so.
func (j *hosted) lost() error {
	for _, c := range j.clients {
		if s := c.session.Load(); s != nil && s.present.Err() != nil && !s.hungUp() {
			return c.failure(context.Cause(s.present))
		}
	}
	return nil
}

// openInput waits a while for other jobs to give back what they have borrowed.
func (j *hosted) openInput(cfg transport.InputConfig) (*transport.Input, error) {
	began, told := time.Now(), false
	in, err := wait.ForMemory(j.ctx, func() (*transport.Input, error) {
		if !told && time.Since(began) > memoryPatience {
			told = true
			for _, s := range j.sessions() {
				_ = s.tell(j.ctx, protocol.Notice{Op: protocol.OpWarning, Text: "it is waiting for other jobs to give memory back"}) // lost finds a dead one
			}
		}
		return j.host.node.OpenInput(j.host.ctx, cfg)
	})
	if errors.Is(err, transport.ErrMemory) {
		return nil, errFull
	}
	return in, err
}
