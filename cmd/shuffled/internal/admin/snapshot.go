// Package admin is the operator's view of running nodes. It owns what a node
// knows of its running and ended jobs, the messages that carry this over the transport,
// the verdict on what limits a job, and the HTTP server with its metrics and page.
//
// It only watches. Running jobs, and draining a node, are left to the daemon,
// which tells a [Monitor] what it is doing.
package admin

import "time"

// The types in this file are printed by status --json, so a field may be added
// but never renamed or given a new meaning.
// Rates and shares cover the last few seconds, and a share is from 0 to 1.

// A State is what a node is doing.
type State string

// The states.
const (
	Starting State = "starting"
	Ready    State = "ready"
	Draining State = "draining"
	// Expired is a node that would be Ready, but for its certificate.
	Expired State = "expired"
	// A node that does not answer is Drained if that was its last word to the
	// others, and otherwise Down.
	Drained State = "drained"
	Down    State = "down"
)

// NodeStatus describes a node, without its jobs.
type NodeStatus struct {
	Name  string `json:"name"`
	Addr  string `json:"addr"`
	State State  `json:"state"`
	Error string `json:"error,omitempty"` // why it is down

	Version   string  `json:"version,omitempty"`
	Uptime    float64 `json:"uptime_seconds"`
	Jobs      int     `json:"jobs"`
	PoolBytes int64   `json:"pool_bytes"`
	PoolUsed  int64   `json:"pool_used_bytes"`
	// Omitted counts the jobs that did not fit in the node's answer, which has room for about 8,000 workers.
	Omitted int `json:"omitted_jobs,omitempty"`

	CertificateExpires time.Time `json:"certificate_expires,omitzero"`
}

func (n NodeStatus) answered() bool { return n.State != Down && n.State != Drained }

// JobStatus describes a job: one node's part in a snapshot, and all of it in a
// [Cluster].
type JobStatus struct {
	Exchange string  `json:"exchange"`
	Name     string  `json:"job"`
	Route    string  `json:"route"`
	Age      float64 `json:"age_seconds"`
	// Records is the senders' count, which outlasts any node.
	Records uint64  `json:"records"`
	Rate    float64 `json:"records_per_second"`
	// Measuring says that Rate leaves out most of the workers, since theirs are not known yet.
	Measuring bool `json:"measuring,omitempty"`

	// Nodes has those with workers, by the config that the job began under.
	Nodes []string `json:"nodes,omitempty"`
	// The job has SenderCount senders, with Producers producers among them, and
	// cannot start until those in Awaited have come.
	SenderCount int   `json:"sender_count,omitempty"`
	Producers   int   `json:"producers,omitempty"`
	Awaited     []int `json:"awaited_senders,omitempty"`
	// Notable has the subtasks to look at first, if there are too many for a glance.
	Notable []int `json:"notable_workers,omitempty"`

	Verdict Verdict        `json:"verdict,omitzero"`
	Workers []WorkerStatus `json:"workers"`
	Senders []SenderStatus `json:"senders"`
}

// WorkerStatus describes one worker of a job.
type WorkerStatus struct {
	Subtask int     `json:"subtask"`
	Node    string  `json:"node"`
	Records uint64  `json:"records"`
	Rate    float64 `json:"records_per_second"`
	Share   float64 `json:"share"` // of the job's records so far
	// Measuring says that it has read or answered too seldom to have a rate yet.
	Measuring bool `json:"measuring,omitempty"`
	// Evidence is what Rate rests on, or while Measuring the most that it can have done.
	Evidence Tally `json:"evidence,omitzero"`

	// Credit is the room that its senders have not used, and Queued is what has
	// reached its node and waits for it, there or in its pipe.
	Credit uint64 `json:"credit_bytes"`
	Queued uint64 `json:"queued_bytes"`
	// Fed says that some sender has yet to end its records for it.
	Fed bool `json:"fed"`

	// Busy is the share of time in which it had records to read or answer. Behind is
	// how long that has been most of the time, and Stuck how long it has had work
	// and made no progress at all, if that is far longer than its own pace explains.
	Busy   float64 `json:"busy"`
	Behind float64 `json:"behind_seconds"`
	Stuck  float64 `json:"stuck_seconds"`
	// Pause is about the longest that its latest answers have taken.
	Pause float64 `json:"pause_seconds,omitempty"`
	// Held is the share of time in which its output could not be sent.
	Held float64 `json:"output_held"`
}

// A Tally is so many records in so much time.
type Tally struct {
	Records float64 `json:"records"`
	Seconds float64 `json:"seconds"`
}

func (t Tally) rate() float64 {
	if t.Seconds <= 0 {
		return 0
	}
	return t.Records / t.Seconds
}

// SenderStatus is what a sender last said of itself.
type SenderStatus struct {
	Index   int     `json:"index"`
	Records uint64  `json:"records"`
	Rate    float64 `json:"records_per_second"`
	// Blocked is the share of time in which it had records and could not send
	// them, and Writing that in which it was passing workers' output on.
	Blocked float64  `json:"blocked"`
	Writing float64  `json:"writing"`
	Keys    []HotKey `json:"keys,omitempty"` // the most frequent first
	Sample  Sample   `json:"key_sample,omitzero"`
	// Silent is how long ago it said so, or 0 if it has ended.
	Silent float64 `json:"silent_seconds"`

	// OnDisk is what waits in its spill folder for workers that are behind.
	OnDisk uint64 `json:"spilled_bytes,omitempty"`

	Done     uint64  `json:"done,omitempty"`
	Rejected uint64  `json:"rejected,omitempty"`
	Age      float64 `json:"age_seconds,omitempty"`
}

// A Sample says what a sender's keys were drawn from.
type Sample struct {
	Records float64 `json:"records"` // its latest
	Size    float64 `json:"size"`    // of an even sample that would tell as much
	Age     float64 `json:"age_seconds"`
}

// A HotKey is a frequent key.
type HotKey struct {
	Key     string  `json:"key"`
	Subtask int     `json:"subtask"` // its owner
	Records uint64  `json:"records"` // Share of all the records so far
	Share   float64 `json:"share,omitempty"`
	// Withheld says that the page may not show Key.
	Withheld bool `json:"withheld,omitempty"`
}

// A snapshot is a node's answer to a question.
type snapshot struct {
	Protocol int              `json:"protocol"`
	Node     NodeStatus       `json:"node"`
	Jobs     []JobStatus      `json:"jobs"`
	Traces   []trace          `json:"traces,omitempty"` // of running and ended jobs
	Standing []StandingStatus `json:"standing,omitempty"`
	// Words has what each other node last said of itself.
	Words map[string]word `json:"words,omitempty"`
}
