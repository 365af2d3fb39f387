// Package sim runs the real protocol core on one goroutine, with a fake clock and
// network, so that a seed gives the same run every time. It owns the hosts, the
// drivers, the subtasks and the judgement of what they see. It uses package node as
// package transport does.
//
// A seed draws one to three nodes (plan.go), exchanges between them (script.go),
// and faults (faults.go). The run fails if
//
//   - a record or an event is changed, repeated, out of order or missing, other
//     than by rerouting that is marked and counted (oracle.go);
//   - a subtask fails although every break mended in time (task.go);
//   - data is written past the high watermark (tap.go);
//   - memory changes while a consumer holds it (consumer.go);
//   - the subtasks stop getting anywhere, or a pool is not whole at the end (here).
//
// To run many seeds, and to replay one with a trace:
//
//	go test ./transport/internal/sim -run Simulation -seeds 100000
//	go test ./transport/internal/sim -run Simulation -seed 42
package sim

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// patience outlasts all the deadlines that a subtask can wait for in a row.
const patience = 3*openTimeout + reconnectWindow

// Options adds to a run. The zero value adds nothing.
type Options struct {
	// Trace is told all that happens, without changing it.
	Trace io.Writer
	// Tamper may change each frame on its way. The first of a connection is the
	// acknowledgement that says where to resume.
	Tamper func(f *wire.Frame, first bool)
}

// Run plays one seed, and returns the first promise that was broken.
func Run(seed uint64, opts Options) error {
	w := newWorld(seed, opts)
	return w.guard(func() {
		w.plan()
		w.finish()
	})
}

// finish runs the job to its end, and then the nodes to theirs.
func (w *world) finish() {
	if !w.runUntil(patience, func() bool { return !slices.ContainsFunc(w.tasks, (*task).running) }) {
		w.failf("no progress since %v\n%s", w.progressAt, w.report())
	}
	w.faults = nil
	if !w.runUntil(patience, func() bool { return w.leak() == "" }) {
		w.failf("after the job, %s", w.leak())
	}
	for _, m := range w.machines {
		m.close(func(graceful bool) {
			if !graceful && !w.shaken {
				w.failf("%s cannot take leave of its peers", m)
			}
		})
	}
	w.runUntil(patience, func() bool { return !slices.ContainsFunc(w.machines, func(m *machine) bool { return !m.dead }) })
	if w.audit(); w.leak() != "" {
		w.failf("after closing, %s", w.leak())
	}
}

func (w *world) leak() string {
	for _, m := range slices.Concat(w.machines, w.retired) {
		if leak := m.leak(); leak != "" {
			return leak
		}
	}
	return ""
}

// report describes the subtasks that have not ended.
func (w *world) report() string {
	var b strings.Builder
	for _, x := range w.exchanges {
		fmt.Fprintln(&b, x)
		for _, p := range x.producers {
			if p.running() && p.out != nil {
				s := p.out.Stats(true)
				fmt.Fprintf(&b, "%s: %d acts to go, backlog %v, %d of %d buffers, blocked %+v\n", p, len(p.script), s.Backlog, s.Buffers, s.BufferLimit, s.Blocked)
				for _, ch := range s.Channels {
					fmt.Fprintf(&b, "    %+v\n", ch)
				}
			}
		}
		for _, c := range x.consumers {
			if c.running() && c.in != nil {
				s := c.in.Stats(true)
				fmt.Fprintf(&b, "%s: past barrier %d, gated %v, %d of %d buffers, %+v\n", c, c.barrier, c.gated, s.Buffers, s.BufferLimit, c.habits)
				for _, ch := range s.Channels {
					fmt.Fprintf(&b, "    %+v\n", ch)
				}
			}
		}
	}
	return b.String()
}
