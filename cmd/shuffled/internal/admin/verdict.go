package admin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// A Limit is the part of a job that sets its pace.
type Limit string

// The limits.
const (
	LimitWorker  Limit = "worker"
	LimitNetwork Limit = "network"
	LimitSender  Limit = "sender"
)

const (
	// mostly is the share of its time from which something counts as waiting.
	mostly = 0.5
	// stuckAfter is the seconds without progress from which a worker is stuck,
	// and silentAfter those without a report from which a sender is out of reach.
	stuckAfter  = 2.0
	silentAfter = 3.0
	// overdue is how many times its usual time a read or an answer must also be late.
	overdue = 3
	// glance is how many workers can be taken in at once, and notable how many are
	// picked out of more.
	glance, notable = 16, 8
)

// A Verdict says why a job is no faster.
type Verdict struct {
	Limit  Limit  `json:"limit"`
	Reason string `json:"reason"`
	// Worker is the one that holds the job up most, if Limit is LimitWorker and one stands
	// out, and Seconds is for how long it has.
	Worker  *WorkerName `json:"worker,omitempty"`
	Seconds float64     `json:"seconds,omitempty"`
	HotKey  *HotKey     `json:"hot_key,omitempty"`
	// Named has the subtasks of all the workers that hold the job up or are clearly slow.
	Named []int `json:"named_workers,omitempty"`
}

// A WorkerName picks out a worker of a job.
type WorkerName struct {
	Subtask int    `json:"subtask"`
	Node    string `json:"node"`
}

func (w WorkerStatus) name() string { return fmt.Sprintf("worker %d on node %s", w.Subtask, w.Node) }

// judge follows backpressure to its source. Everything upstream of the limit
// waits too, so it starts at the far end: the workers' output, then the workers,
// then the way to them. The job's nodes that do not answer are given as missing.
func judge(j *JobStatus, missing []NodeStatus) Verdict {
	excuse(j.Workers)
	// Only a load route goes on without a node.
	v, found := nodesAway(missing), len(missing) > 0 && (!j.byLoad() || len(j.Workers) == 0)
	if len(j.Awaited) > 0 {
		v, found = sendersAwaited(j), true
	}
	if !found {
		v, found = judgeOutput(j)
	}
	if !found {
		v, found = judgeWorkers(j)
	}
	if !found {
		v = judgeSenders(j, missing)
	}
	v.nameSlow(j)
	v.HotKey = hotKey(j)
	return v
}

func (j *JobStatus) byLoad() bool {
	return j.Route == config.RouteLoad || j.Route == config.RouteLoadRescale
}

func sendersAwaited(j *JobStatus) Verdict {
	var names []string
	for _, index := range j.Awaited[:min(len(j.Awaited), notable)] {
		names = append(names, strconv.Itoa(index)+"/"+strconv.Itoa(j.SenderCount))
	}
	who := "sender " + names[0] + " has"
	if more := len(j.Awaited) - len(names); more > 0 {
		who = fmt.Sprintf("senders %s and %d more have", strings.Join(names, ", "), more)
	} else if len(names) > 1 {
		who = "senders " + strings.Join(names, ", ") + " have"
	}
	return Verdict{Limit: LimitSender, Reason: who + " not come, and the job cannot start until all have"}
}

func judgeOutput(j *JobStatus) (Verdict, bool) {
	w := most(j.Workers, func(w WorkerStatus) float64 { return w.Held })
	// It takes a while for output to back up to the workers, and where their answers
	// are confirmed it never does. Until then, only a worker that is busy can be slower.
	s := most(j.Senders, func(s SenderStatus) float64 { return s.Writing })
	if _, slower := judgeWorkers(j); s.Writing >= mostly && (w.Held >= mostly || !slower) {
		return Verdict{Limit: LimitSender, Reason: fmt.Sprintf(
			"sender %d is slow to pass the workers' output on: see what reads its standard output", s.Index)}, true
	}
	if w.Held < mostly {
		return Verdict{}, false
	}
	if v, found := silentSender(j); found {
		return v, true
	}
	// Output can also wait its turn behind that of a worker that is late.
	if v, found := judgeWorkers(j); found || len(j.Senders) == 0 {
		return v, found
	}
	return Verdict{Limit: LimitNetwork, Reason: fmt.Sprintf(
		"the output of %s waits to be sent %s of the time, though the sender is ready for it", w.name(), percent(w.Held))}, true
}

func judgeSenders(j *JobStatus, missing []NodeStatus) Verdict {
	if v, found := silentSender(j); found {
		return v
	}
	s := most(j.Senders, func(s SenderStatus) float64 { return s.Blocked })
	switch {
	case len(missing) > 0 && s.Blocked >= mostly && (j.Rate == 0 || j.Route == config.RouteLoadRescale):
		return nodesAway(missing) // or else the records go round them
	case s.Blocked >= mostly:
		return Verdict{Limit: LimitNetwork, Reason: fmt.Sprintf(
			"sender %d waits to send %s of the time, though the workers have room", s.Index, percent(s.Blocked))}
	case j.Rate == 0:
		return Verdict{Limit: LimitSender, Reason: "no records are being sent, and the workers have room"}
	}
	return Verdict{Limit: LimitSender, Reason: "the workers take records as fast as they are sent"}
}

func nodesAway(nodes []NodeStatus) Verdict {
	var clauses []string
	for _, state := range []State{Down, Drained} {
		var names []string
		for _, n := range nodes {
			if n.State == state {
				names = append(names, n.Name)
			}
		}
		if names != nil {
			clauses = append(clauses, fmt.Sprintf("on nodes that are %s: %s", state, strings.Join(names, ", ")))
		}
	}
	return Verdict{Limit: LimitNetwork, Reason: "the job has workers " + strings.Join(clauses, ", and ")}
}

// silentSender judges by a sender's silence. Its reports share a link with its
// records, so they are late, or have yet to come at all, when that link is full.
func silentSender(j *JobStatus) (Verdict, bool) {
	s := most(j.Senders, func(s SenderStatus) float64 { return s.Silent })
	who, silent := fmt.Sprint("sender ", s.Index), s.Silent
	if len(j.Senders) == 0 && slices.ContainsFunc(j.Workers, func(w WorkerStatus) bool { return w.Fed }) {
		who, silent = "the sender", j.Age
	}
	reason := fmt.Sprintf("nothing has been heard from %s for %s", who, span(silent))
	if j.Rate > 0 {
		reason = fmt.Sprintf("records are arriving, but no report from %s has got past them for %s", who, span(silent))
	}
	return Verdict{Limit: LimitNetwork, Reason: reason}, silent >= silentAfter
}

// notableWorkers returns the subtasks that tell most about a job with many.
func notableWorkers(j *JobStatus) (subtasks []int) {
	if len(j.Workers) <= glance {
		return nil
	}
	v := j.Verdict
	rank := func(w WorkerStatus) float64 {
		switch {
		case v.Worker != nil && v.Worker.Subtask == w.Subtask:
			return 4
		case v.HotKey != nil && v.HotKey.Subtask == w.Subtask:
			return 3
		case slices.Contains(v.Named, w.Subtask):
			return 2
		}
		return math.Round(4*w.Busy) / 4
	}
	// Both measures are coarse, so that rows do not trade places each second.
	load := func(w WorkerStatus) float64 { return math.Round(w.Share * float64(len(j.Workers))) }
	workers := slices.Clone(j.Workers)
	slices.SortStableFunc(workers, func(a, b WorkerStatus) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(load(b), load(a)))
	})
	for _, w := range workers[:notable] {
		subtasks = append(subtasks, w.Subtask)
	}
	return subtasks
}

// most returns the first element with the highest score, or zero if there is none.
func most[T any](all []T, score func(T) float64) (best T) {
	if len(all) == 0 {
		return best
	}
	return slices.MaxFunc(all, func(a, b T) int { return cmp.Compare(score(a), score(b)) })
}

func count[T any](all []T, matches func(T) bool) (n int) {
	for _, v := range all {
		if matches(v) {
			n++
		}
	}
	return n
}
