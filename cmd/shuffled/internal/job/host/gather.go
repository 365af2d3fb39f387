package host

import (
	"bytes"
	"cmp"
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

// memoryPatience is how long a job waits for memory before its senders are told.
const memoryPatience = 500 * time.Millisecond

// A clashError refuses a sender because of a running job with the same name.
type clashError struct{ error }

// admit gives a session its place in the job. Any goroutine may call it.
func (j *hosted) admit(s *session) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	start, ending := s.start, laterError{fmt.Errorf("an earlier job %q is still ending", j.name)}
	switch difference := protocol.ShapeOf(j.exchange).Differs(start.Shape); {
	case j.ctx.Err() != nil:
		return ending
	case difference != "":
		return clashError{fmt.Errorf("job %q is running under another config: %s", j.name, difference)}
	case start.Senders != len(j.senders):
		return clashError{fmt.Errorf("job %q has %d senders, and this one says %d", j.name, len(j.senders), start.Senders)}
	}
	switch other := j.senders[start.Sender]; {
	case other != nil && (other.from.Node == s.from.Node || other.present.Err() != nil):
		return ending
	case other != nil:
		return clashError{fmt.Errorf("job %q is running, and already has sender %d/%d", j.name, start.Sender, start.Senders)}
	}
	j.senders[start.Sender] = s
	s.job.Store(j)
	j.meter.Admit(start.Sender, s.from.Node, start.Records)
	j.signal()
	return nil
}

// sessions returns those of the senders that have come. Any goroutine may call it.
func (j *hosted) sessions() []*session {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.senders), func(s *session) bool { return s == nil })
}

// gather waits for the senders.
func (j *hosted) gather() error {
	for late := time.After(j.host.cfg.StartWait); ; {
		if err := j.lost(); err != nil {
			return err
		}
		j.mu.Lock()
		missing := slices.Index(j.senders, nil)
		j.mu.Unlock()
		switch {
		case missing < 0:
			return nil
		case !slices.ContainsFunc(j.sessions(), func(s *session) bool { return !s.hungUp() }):
			// Waiting on would hold up a drain, and take in the senders of a later job of this name.
			return laterError{fmt.Errorf("job %q ended before all of its senders had come", j.name)}
		case j.leaving():
			return errDraining
		}
		select {
		case <-j.changed:
		case <-late:
			// The senders will say whether the job can do without this node.
			return laterError{fmt.Errorf("sender %d/%d of job %q did not come within %v", missing, len(j.senders), j.name, j.host.cfg.StartWait)}
		case <-j.ctx.Done():
			return context.Cause(j.ctx)
		}
	}
}

// agree settles the format and the header, on which the senders must not differ.
func (j *hosted) agree() error {
	j.spec = *j.senders[0].start
	var first *format.Reader
	for _, session := range j.senders {
		s := session.start
		if s.Format != j.spec.Format || s.Reroute != j.spec.Reroute {
			return fmt.Errorf("sender %d reads %s and sender %d reads %s: give the exchange a format", s.Sender, s.Format, j.spec.Sender, j.spec.Format)
		}
		if s.Output != j.spec.Output {
			return fmt.Errorf("senders %d and %d take the output for different formats: give the exchange an output-format", s.Sender, j.spec.Sender)
		}
		j.spec.Delimiter = cmp.Or(j.spec.Delimiter, s.Delimiter) // an empty input has none
		if s.Delimiter != 0 && s.Delimiter != j.spec.Delimiter {
			return fmt.Errorf("the columns of sender %d are separated by %q, and another's by %q: a job has one delimiter", s.Sender, s.Delimiter, j.spec.Delimiter)
		}
		if (unusual(s) || unusual(&j.spec)) && (s.Quoting != j.spec.Quoting || s.Spaced != j.spec.Spaced) {
			return fmt.Errorf("senders %d and %d differ in --quoting, or in the space after --delimiter: set those on the exchange", s.Sender, j.spec.Sender)
		}
		j.spec.Quoting = min(j.spec.Quoting, s.Quoting) // one that has not settled it may send unquoted rows
		j.spec.Rejects = j.spec.Rejects && s.Rejects
		if len(s.Header) == 0 || len(j.senders) == 1 {
			continue
		}
		r, err := format.NewReader(fmt.Sprint("sender ", s.Sender), bytes.NewReader(s.Header),
			format.Options{Format: s.Format, Delimiter: s.Delimiter, Spaced: s.Spaced, Quoting: s.Quoting, Header: true})
		if err != nil {
			return err
		}
		defer r.Close()
		if first == nil {
			first, j.spec.Header = r, s.Header
		} else if err := first.SameLayout(r); err != nil {
			return err
		}
	}
	return nil
}

// unusual reports whether a sender's records end elsewhere than they would by default.
func unusual(s *protocol.Start) bool {
	return s.Spaced || s.Quoting == format.Backslash || s.Quoting == format.None
}

// lost returns why the first of the senders that has failed did so.
func (j *hosted) lost() error {
	for _, s := range j.sessions() {
		if s.present.Err() != nil && !s.hungUp() {
			return s.failure(context.Cause(s.present))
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
			for _, s := range j.senders {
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
