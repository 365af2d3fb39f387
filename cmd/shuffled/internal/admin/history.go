package admin

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// A node remembers so many jobs that have failed, and as many others, so that a run of
// successes does not push a failure out. Each kind may have pastSenders in all.
const (
	pastJobs    = 100
	pastSenders = 1024
)

// An Outcome is how a job, or a part of one, has ended.
type Outcome string

// The outcomes.
const (
	Running   Outcome = "running"
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
)

// An ending is what is left of a node's share of a job.
type ending struct {
	at time.Time
	share
}

// A share is a node's own account of its part in a job.
type share struct {
	// Outcome is empty if the node had no part, and has only heard of the job.
	Outcome Outcome `json:"outcome,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Started bool    `json:"started,omitempty"` // it got as far as having workers

	Records  uint64 `json:"records"`
	Rejected uint64 `json:"rejected"`
	Restarts uint64 `json:"restarts"`

	// Suspect is the worker that failed the job, if Guilty, or else the last that crashed.
	Suspect *int     `json:"suspect,omitempty"`
	Guilty  bool     `json:"guilty,omitempty"`
	Stderr  []string `json:"stderr,omitempty"`
}

// A trace is all that a node can tell of a job for its history. Times are counted back
// from now, since the nodes' clocks may differ.
type trace struct {
	Exchange    string `json:"exchange"`
	Name        string `json:"job"`
	Route       string `json:"route,omitempty"`
	SenderCount int    `json:"sender_count,omitempty"`
	share
	Began   float64       `json:"began_seconds_ago"`
	Ended   float64       `json:"ended_seconds_ago"`
	Senders []senderTrace `json:"senders,omitempty"`

	node string
}

type senderTrace struct {
	Node     string  `json:"node"` // new for each run, so it tells jobs of one name apart
	Records  uint64  `json:"records"`
	Done     uint64  `json:"done,omitempty"`
	Rejected uint64  `json:"rejected,omitempty"`
	Outcome  Outcome `json:"outcome,omitempty"` // Running while it reports, and empty if it has just stopped
	Reason   string  `json:"reason,omitempty"`  // only for the first of a trace to fail
	Began    float64 `json:"began_seconds_ago"`
	Heard    float64 `json:"heard_seconds_ago"`
}

// End moves the job to the history, as failed unless err is nil. Its counts stay in
// the metrics. Only the first call of End or Drop counts.
func (j *Job) End(err error) {
	m := j.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.unlist(j) {
		return
	}
	t, s := m.ended[j.exchange], j.share()
	j.addTo(&t)
	if err == nil {
		t.succeeded++
		s.Outcome = Succeeded
	} else {
		t.failed++
		s.Outcome, s.Reason = Failed, reasonOf(err)
	}
	if w := j.suspect; w != nil {
		s.Suspect, s.Guilty, s.Stderr = new(w.subtask), j.guilty, w.lastLines()
	}
	m.ended[j.exchange] = t
	// Senders ask again and again for a job that cannot start, and it is one job.
	m.past = slices.DeleteFunc(m.past, func(old *Job) bool { return !old.ending.Started && j.supersedes(old) })
	j.ending, j.workers, j.suspect = ending{time.Now(), s}, nil, nil
	m.past = append(m.past, j)
	m.trimPast()
}

// Drop forgets a job that the node has turned away for now.
func (j *Job) Drop() {
	j.monitor.mu.Lock()
	defer j.monitor.mu.Unlock()
	j.monitor.unlist(j)
}

func (m *Monitor) unlist(j *Job) (listed bool) {
	before := len(m.jobs)
	m.jobs = slices.DeleteFunc(m.jobs, func(other *Job) bool { return other == j })
	return len(m.jobs) < before
}

// supersedes reports whether j has every sender that old had.
func (j *Job) supersedes(old *Job) bool {
	for node := range old.senders {
		if j.senders[node] == nil {
			return false
		}
	}
	return j.exchange == old.exchange && j.name == old.name
}

// hearsay remembers a job that the node knows of only from a sender: one that it has
// refused, or one whose own nodes are all away.
func (m *Monitor) hearsay(sender string, r *report) *Job {
	if config.CheckName(r.Exchange) != nil || config.CheckName(r.Job) != nil {
		return nil
	}
	now := time.Now()
	j := &Job{
		monitor: m, exchange: r.Exchange, name: r.Job, route: r.Route, nodes: r.Away,
		began: now, ending: ending{at: now}, senders: map[string]*heard{sender: {}},
	}
	m.past = append(m.past, j)
	return j
}

func (j *Job) isHearsay() bool { return !j.ending.at.IsZero() && j.ending.Outcome == "" }

// stranded reports whether a job goes on with none of its nodes, as far as this one hears.
func (j *Job) stranded() bool {
	for _, h := range j.senders {
		if j.isHearsay() && h.reporting() {
			return true
		}
	}
	return false
}

func (m *Monitor) trimPast() {
	jobs, senders := map[bool]int{}, map[bool]int{}
	for i := len(m.past) - 1; i >= 0; i-- {
		j := m.past[i]
		failed := j.ending.Outcome == Failed
		for _, h := range j.senders {
			failed, h.Keys = failed || h.Outcome == Failed, nil
		}
		jobs[failed]++
		senders[failed] += len(j.senders)
		if jobs[failed] > pastJobs || senders[failed] > pastSenders {
			m.past = slices.Delete(m.past, i, i+1)
		}
	}
}

// share returns the account of a job that is running.
func (j *Job) share() share {
	s := share{Outcome: Running, Started: len(j.workers) > 0}
	for _, w := range j.workers {
		s.Records = countOnce(j.route, s.Records, w.records.Load())
		s.Rejected += w.rejected.Load()
		s.Restarts += w.restarts.Load()
	}
	return s
}

func (j *Job) trace() trace {
	t := trace{Exchange: j.exchange, Name: j.name, Route: j.route, SenderCount: j.senderCount, Began: time.Since(j.began).Seconds()}
	if j.ending.at.IsZero() {
		t.share = j.share()
	} else {
		t.share, t.Ended = j.ending.share, time.Since(j.ending.at).Seconds()
	}
	for node, h := range j.senders {
		s := senderTrace{Node: node, Records: h.Records, Done: h.Done, Rejected: h.Rejected, Outcome: h.Outcome, Reason: h.Reason, Heard: time.Since(h.at).Seconds()}
		s.Began = s.Heard + h.Age
		if h.reporting() {
			s.Outcome = Running
		}
		t.Senders = append(t.Senders, s)
	}
	// The others fail because the first has, and 256 reasons would swell the answer.
	first := firstToFail(t.Senders)
	for i := range t.Senders {
		if t.Senders[i].Node != first.Node {
			t.Senders[i].Reason = ""
		}
	}
	return t
}

// firstToFail returns the zero value if none has.
func firstToFail(senders []senderTrace) senderTrace {
	failed := slices.DeleteFunc(slices.Clone(senders), func(s senderTrace) bool { return s.Outcome != Failed || s.Reason == "" })
	return most(failed, func(s senderTrace) float64 { return s.Heard })
}
