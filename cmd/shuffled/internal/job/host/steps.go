package host

import (
	"context"
	"slices"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
)

// A job ends in steps, which its senders ask for and every node takes: the end of
// the records and then, if it writes parts, the three that commit those.

// asked reports whether every sender is ready for a step.
func (j *hosted) asked(step protocol.Step) bool {
	return !slices.ContainsFunc(j.senders, func(s *session) bool {
		return protocol.Step(s.step.Load()) < step && (j.parts != nil || !s.hungUp())
	})
}

// endRecords tells each sender that the workers have ended, and with how many of its records.
func (j *hosted) endRecords() error {
	// This is settled first: a sender that is told hangs up, and then counts as having
	// ended its records. The others would take a drain for the end of the job.
	left := !j.asked(protocol.StepEnd) && j.leaving()
	if j.parts == nil {
		j.host.release(j) // before a sender can hear, and use the name again
	}
	for _, s := range j.senders {
		var done uint64
		for _, t := range j.started() {
			done += t.done[s]
		}
		if err := s.tell(j.ctx, protocol.Notice{Op: protocol.OpStepped, Step: protocol.StepEnd, Count: done, Left: left}); err != nil {
			return j.blame(err)
		}
	}
	return nil
}

// commit makes the parts the job's output, in step with the other nodes.
func (j *hosted) commit() error {
	for i, take := range []func() error{j.parts.Clear, j.parts.Name, j.parts.Seal} {
		step := protocol.StepClear + protocol.Step(i)
		for !j.asked(step) {
			for _, s := range j.senders {
				if err := context.Cause(s.present); err != nil {
					return s.failure(err)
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
		if step == protocol.StepSeal {
			j.host.release(j)
		}
		if err := j.tellAll(protocol.Notice{Op: protocol.OpStepped, Step: step}); err != nil {
			return err
		}
	}
	return nil
}
