package host

import (
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
)

// A node cannot tell a sender that was killed from one that is cut off, and keeps its job
// for reconnect-wait. A sender that resumes the job settles the matter.

var (
	errResumed    = errors.New("its sender has gone, and another has resumed the job")
	errEarlierRun = laterError{errors.New("an earlier run of the job is still ending")}
)

// makeWay ends the earlier runs of a job that a session resumes, and returns an error
// until their workers are gone. It needs mu.
func (h *Host) makeWay(s *session, dataExchange string) (err error) {
	if s.start.Resume == 0 {
		return nil
	}
	for _, j := range h.jobs {
		for _, old := range j.sessions() {
			switch {
			case old.start.Resume == 0 || old.from.Node == s.from.Node:
			case admin.LinkTo(h.node, old.from.Node).Connected:
				if old.start.Resume == s.start.Resume {
					err = errEarlierRun // the link has yet to notice
				}
			case old.start.Resume == s.start.Resume || j.dataExchange == dataExchange:
				old.hangUp(errResumed)
				j.fail(errResumed)
				err = errEarlierRun
			}
		}
	}
	return err
}

// family returns what the workers of all of a job's runs are marked with, or "" if it
// cannot be resumed. Nodes that share a machine must leave each other's alone.
func (j *hosted) family() string {
	switch {
	case j.spec.Resume == 0:
		return ""
	case j.host.cfg.Embedded:
		return fmt.Sprintf("%016x", j.spec.Resume)
	}
	return fmt.Sprintf("%016x", j.spec.Resume^xxhash.Sum64String(j.host.node.Name()))
}
