package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/transport"
)

// A Job is a monitor's record of its node's share of one job. Its methods are safe
// for concurrent use.
type Job struct {
	monitor                *Monitor
	exchange, name, route  string
	nodes                  []string
	senderCount, producers int
	began                  time.Time

	// Guarded by monitor.mu.
	workers []*Worker         // until its end
	senders map[string]*heard // by the name of each one's node
	suspect *Worker           // the last to crash or fail, until the job's end
	guilty  bool              // it failed the job
	ending  ending
}

// heard is what a node knows of a sender.
type heard struct {
	report
	reported bool
	at       time.Time          // of its last report, or else of its coming
	line     transport.Endpoint // that its reports come on
	gone     bool
}

func (h *heard) reporting() bool {
	return h.reported && !h.gone && time.Since(h.at).Seconds() < silentAfter
}

// StartJob lists a job until its End.
func (m *Monitor) StartJob(e *config.Exchange, name string, senders, producers int) *Job {
	j := &Job{
		monitor: m, exchange: e.Name, name: name, route: e.Route, nodes: nodesOf(e), senderCount: senders, producers: producers,
		began: time.Now(), senders: map[string]*heard{},
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.jobs = append(m.jobs, j)
	return j
}

// Admit says that a sender has come from the named node, having read so many records.
func (j *Job) Admit(index int, node string, records uint64) {
	j.monitor.mu.Lock()
	defer j.monitor.mu.Unlock()
	j.senders[node] = &heard{report: report{SenderStatus: SenderStatus{Index: index, Records: records}}, reported: records > 0, at: time.Now()}
}

// Worker adds a worker to the job.
func (j *Job) Worker(subtask int) *Worker {
	w := &Worker{job: j, subtask: subtask, window: window{{at: time.Now()}}}
	j.monitor.mu.Lock()
	defer j.monitor.mu.Unlock()
	j.workers = append(j.workers, w)
	return w
}

func (j *Job) addTo(t *totals) {
	for _, w := range j.workers {
		w.addTo(t)
	}
}

func (j *Job) status() JobStatus {
	s := JobStatus{
		Exchange: j.exchange, Name: j.name, Route: j.route, Age: time.Since(j.began).Seconds(),
		Nodes: j.nodes, SenderCount: j.senderCount, Producers: j.producers,
	}
	for _, w := range j.workers {
		s.Workers = append(s.Workers, w.status(j.monitor.node.Name()))
	}
	come := map[int]bool{}
	for _, h := range j.senders {
		come[h.Index] = true
		if h.gone {
			s.Senders = append(s.Senders, SenderStatus{Index: h.Index, Records: h.Records, Done: h.Done, Rejected: h.Rejected, Age: h.Age})
		} else if h.reported {
			h.Silent = time.Since(h.at).Seconds()
			s.Senders = append(s.Senders, h.SenderStatus)
		}
	}
	slices.SortFunc(s.Senders, func(a, b SenderStatus) int { return cmp.Compare(a.Index, b.Index) })
	for index := range j.senderCount {
		if !come[index] && len(j.workers) == 0 {
			s.Awaited = append(s.Awaited, index)
		}
	}
	return s
}

// hear keeps a sender's report with its job, running or ended.
func (m *Monitor) hear(from transport.Endpoint, r *report) {
	r.Keys, r.Reason = trimKeys(r.Keys), tidy(r.Reason, maxReason)
	last := r.Outcome == Succeeded || r.Outcome == Failed
	if !last {
		r.Outcome = ""
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	j := m.jobOf(from.Node, r)
	news := j == nil && (last || r.Away != nil)
	if news {
		j = m.hearsay(from.Node, r)
	}
	if j == nil || j.senders[from.Node].Outcome != "" {
		return
	}
	j.senders[from.Node] = &heard{report: *r, reported: true, at: time.Now(), line: from, gone: last}
	if j.isHearsay() {
		j.ending.at = time.Now()
	}
	if last || news {
		m.trimPast()
	}
}

// jobOf returns the latest job that a sender has had a part in.
func (m *Monitor) jobOf(sender string, r *report) *Job {
	for _, jobs := range [][]*Job{m.jobs, m.past} {
		for _, j := range slices.Backward(jobs) {
			if j.name == r.Job && j.exchange == r.Exchange && j.senders[sender] != nil {
				return j
			}
		}
	}
	return nil
}

// forget notes the end of a line of reports.
func (m *Monitor) forget(line transport.Endpoint) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, jobs := range [][]*Job{m.jobs, m.past} {
		for _, j := range jobs {
			if h := j.senders[line.Node]; h != nil && h.line == line {
				h.gone = true
			}
		}
	}
}
