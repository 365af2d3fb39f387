package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// lately is how many jobs of each outcome count as having ended lately.
const lately = 5

// A Summary is one job of the history, over all nodes and senders. It is printed by
// jobs --json, so a field may be added but never renamed.
type Summary struct {
	Name     string  `json:"job"`
	Exchange string  `json:"exchange"`
	Outcome  Outcome `json:"outcome"`
	// Records is how many were read, but for a job that has failed how many were done or rejected.
	Records  uint64  `json:"records"`
	Read     uint64  `json:"read"`
	Rejected uint64  `json:"rejected"`
	Restarts uint64  `json:"restarts"`
	Seconds  float64 `json:"seconds"`
	Reason   string  `json:"reason"`

	Began time.Time `json:"began"`
	Ended time.Time `json:"ended,omitzero"`
	// Worker is the one that failed the job or crashed last, and Stderr its last lines.
	Worker *WorkerName `json:"worker,omitempty"`
	Stderr []string    `json:"stderr,omitempty"`
	// Withheld says that there are such lines, and that the page may not show them.
	Withheld bool `json:"stderr_withheld,omitempty"`
	// ReasonWithheld says the same of the reason, which may quote a record.
	ReasonWithheld bool `json:"reason_withheld,omitempty"`
}

// summarize returns the jobs that the nodes have told of, in the order of their starts.
func summarize(answers []snapshot, now time.Time) []Summary {
	var traces []trace
	for _, s := range answers {
		for _, t := range s.Traces {
			t.node = s.Node.Name
			traces = append(traces, t)
		}
	}
	var jobs []Summary
	for _, run := range runsOf(traces) {
		jobs = append(jobs, summarizeRun(run, now))
	}
	slices.SortStableFunc(jobs, func(a, b Summary) int { return a.Began.Compare(b.Began) })
	return jobs
}

// runsOf groups traces by job. A name can be used again, so two are of one job only if
// they also have a sender in common, or are both running.
func runsOf(traces []trace) (runs [][]trace) {
	leader, owner := make([]int, len(traces)), map[[3]string]int{}
	find := func(i int) int {
		for leader[i] != i {
			i, leader[i] = leader[i], leader[leader[i]]
		}
		return i
	}
	for i, t := range traces {
		leader[i] = i
		link := func(mark string) {
			key := [3]string{t.Exchange, t.Name, mark}
			if other, seen := owner[key]; seen {
				leader[find(i)] = find(other)
			}
			owner[key] = i
		}
		for _, s := range t.Senders {
			link(s.Node)
		}
		if t.Outcome == Running {
			link("")
		}
	}
	runs = make([][]trace, len(traces))
	for i, t := range traces {
		runs[find(i)] = append(runs[find(i)], t)
	}
	return slices.DeleteFunc(runs, func(run []trace) bool { return run == nil })
}

func summarizeRun(run []trace, now time.Time) Summary {
	j := Summary{Name: Printable(run[0].Name), Exchange: Printable(run[0].Exchange)}
	senders, expected := sendersOf(run), 1
	var taken, setAside, done uint64
	began, ended := 0.0, run[0].Ended
	for _, t := range run {
		taken, setAside, j.Restarts = countOnce(t.Route, taken, t.Records), setAside+t.Rejected, j.Restarts+t.Restarts
		began, ended, expected = max(began, t.Began), min(ended, t.Ended), max(expected, t.SenderCount)
	}
	finished := 0
	for _, s := range senders {
		j.Read, done, j.Rejected, began = j.Read+s.Records, done+s.Done, j.Rejected+s.Rejected, max(began, s.Began)
		if s.Outcome == Succeeded || s.Outcome == Failed {
			finished, ended = finished+1, min(ended, s.Heard)
		}
	}
	j.Outcome, j.Reason = outcomeOf(run, senders, finished >= expected)
	if finished < expected && (j.Outcome != Running || j.Read == 0) {
		// A sender that was killed gives no last report.
		j.Read, j.Rejected = max(j.Read, taken), max(j.Rejected, setAside)
	}
	j.Records = j.Read

	ago := func(seconds float64) time.Time { return now.Add(-time.Duration(seconds*1000) * time.Millisecond) }
	j.Began, j.Seconds = ago(began), now.Sub(ago(began)).Seconds()
	if j.Outcome != Running {
		j.Ended, j.Seconds = ago(ended), ago(ended).Sub(j.Began).Seconds()
	}
	if j.Outcome == Failed {
		j.Records = done + j.Rejected
		j.blame(run)
	}
	return j
}

// sendersOf returns the latest that any node has heard from each sender.
func sendersOf(run []trace) []senderTrace {
	rank := map[Outcome]int{Succeeded: 1, Failed: 1}
	latest := map[string]senderTrace{}
	for _, t := range run {
		for _, s := range t.Senders {
			other, seen := latest[s.Node]
			if !seen || cmp.Or(rank[s.Outcome]-rank[other.Outcome], len(s.Reason)-len(other.Reason),
				cmp.Compare(s.Records, other.Records), cmp.Compare(other.Heard, s.Heard)) > 0 {
				latest[s.Node] = s
			}
		}
	}
	return slices.Collect(maps.Values(latest))
}

// outcomeOf believes the senders first: a job can succeed though it has lost a node,
// and fail after every node has done its share.
func outcomeOf(run []trace, senders []senderTrace, allFinished bool) (outcome Outcome, reason string) {
	if s := firstToFail(senders); s.Outcome == Failed {
		return Failed, tidy(s.Reason, maxReason)
	}
	switch {
	case allFinished:
		return Succeeded, ""
	case slices.ContainsFunc(run, func(t trace) bool { return t.Outcome == Running }),
		slices.ContainsFunc(senders, func(s senderTrace) bool { return s.Outcome == Running }):
		return Running, ""
	}
	// Failing that, the last node to have had workers saw most of it.
	last := slices.MaxFunc(run, func(a, b trace) int {
		return cmp.Or(compareFlags(a.Started, b.Started), compareFlags(a.Outcome != "", b.Outcome != ""), cmp.Compare(b.Ended, a.Ended))
	})
	switch last.Outcome {
	case Failed:
		return Failed, tidy(last.Reason, maxReason)
	case "":
		return Failed, "its nodes were away, and then its sender went without a word"
	}
	return Succeeded, ""
}

// blame names the first worker to have failed the job, or else the last that crashed.
func (j *Summary) blame(run []trace) {
	suspects := slices.DeleteFunc(slices.Clone(run), func(t trace) bool { return t.Suspect == nil })
	if len(suspects) == 0 {
		return
	}
	t := slices.MaxFunc(suspects, func(a, b trace) int {
		return cmp.Or(compareFlags(a.Guilty, b.Guilty), compareFlags(a.Rejected > 0, b.Rejected > 0), cmp.Compare(a.Ended, b.Ended))
	})
	j.Worker = &WorkerName{*t.Suspect, t.node}
	for _, line := range t.Stderr[:min(len(t.Stderr), stderrLines)] {
		j.Stderr = append(j.Stderr, tidy(line, stderrBytes))
	}
}

func compareFlags(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func endedLately(history []Summary) []Summary {
	seen := map[Outcome]int{Running: lately}
	newest := slices.SortedStableFunc(slices.Values(history), func(a, b Summary) int { return b.Ended.Compare(a.Ended) })
	ended := []Summary{}
	for _, j := range newest {
		seen[j.Outcome]++
		if seen[j.Outcome] <= lately {
			ended = append(ended, j)
		}
	}
	return ended
}
