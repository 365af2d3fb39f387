package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/transport"
)

// A Job is a monitor's record of one job on its node. Its methods are safe for
// concurrent use, and do nothing on a nil Job.
type Job struct {
	monitor  *Monitor
	exchange *config.Exchange
	name     string
	started  time.Time

	// Guarded by monitor.mu.
	workers []*Worker
	senders map[transport.Endpoint]heard
}

type heard struct {
	SenderStatus
	at time.Time
}

// StartJob lists a job until its End. On a nil Monitor it returns nil.
func (m *Monitor) StartJob(exchange *config.Exchange, name string) *Job {
	if m == nil {
		return nil
	}
	j := &Job{monitor: m, exchange: exchange, name: name, started: time.Now(), senders: map[transport.Endpoint]heard{}}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.jobs = append(m.jobs, j)
	return j
}

// End takes the job off the list, as failed unless err is nil. Its counts stay
// in the metrics. Only the first call counts.
func (j *Job) End(err error) {
	if j == nil {
		return
	}
	m := j.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.Index(m.jobs, j)
	if i < 0 {
		return
	}
	m.jobs = slices.Delete(m.jobs, i, i+1)
	t := m.ended[j.exchange.Name]
	j.addTo(&t)
	if err == nil {
		t.succeeded++
	} else {
		t.failed++
	}
	m.ended[j.exchange.Name] = t
}

// Worker adds a worker to the job.
func (j *Job) Worker(subtask int) *Worker {
	if j == nil {
		return nil
	}
	w := &Worker{subtask: subtask, window: window{{at: time.Now()}}}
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

func (j *Job) status(node string) JobStatus {
	s := JobStatus{Exchange: j.exchange.Name, Name: j.name, Route: j.exchange.Route, Age: time.Since(j.started).Seconds()}
	for _, w := range j.workers {
		s.Workers = append(s.Workers, w.status(node))
	}
	for h := range maps.Values(j.senders) {
		h.Silent = time.Since(h.at).Seconds()
		s.Senders = append(s.Senders, h.SenderStatus)
	}
	slices.SortFunc(s.Senders, func(a, b SenderStatus) int { return cmp.Compare(a.Index, b.Index) })
	return s
}
