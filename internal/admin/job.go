package admin

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/internal/config"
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
	now := time.Now()
	w := &Worker{subtask: subtask, acks: j.exchange.Ack != "", window: window{{at: now}}}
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

// A Worker is a monitor's record of one worker. Its methods are safe for
// concurrent use, and do nothing on a nil Worker.
type Worker struct {
	subtask int
	acks    bool // the input confirms a record only when the worker has answered it
	records atomic.Uint64

	mu       sync.Mutex // guards the rest; taken after Monitor.mu
	in       *transport.Input
	outs     map[*transport.Output]transport.Blocked // with each one's total when last read
	held     transport.Blocked
	restarts uint64

	waiters   int
	waitSince time.Time
	waited    time.Duration // before waitSince

	window      window
	behindSince time.Time // zero while it keeps up
	owingSince  time.Time // when it last answered, or zero if it owes no answer
	confirmed   uint64
}

// Attach gives the input that feeds the worker, and the outputs that carry what
// it prints, which other workers may share. Call it again when they change.
func (w *Worker) Attach(in *transport.Input, outs ...*transport.Output) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.blocked()
	if in != w.in {
		w.in, w.owingSince = in, time.Time{}
	}
	w.outs = map[*transport.Output]transport.Blocked{}
	for _, out := range outs {
		if out != nil {
			w.outs[out] = out.Stats().Blocked
		}
	}
}

// Restarted counts a restart of the worker's process.
func (w *Worker) Restarted() {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.restarts++
}

// Add counts records that the worker has been given.
func (w *Worker) Add(records int) {
	if w != nil {
		w.records.Add(uint64(records))
	}
}

// Wait says that the node is waiting for the worker until Resume: to read its
// pipe, to answer, or to exit. Waits may overlap. Each reads the clock, so they
// suit a write to a pipe but not every record.
func (w *Worker) Wait() { w.await(1) }

// Resume ends a Wait.
func (w *Worker) Resume() { w.await(-1) }

func (w *Worker) await(change int) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.waited, w.waitSince = w.waitedUntil(now), now
	w.waiters += change
}

func (w *Worker) waitedUntil(now time.Time) time.Duration {
	if w.waiters > 0 {
		return w.waited + now.Sub(w.waitSince)
	}
	return w.waited
}

// blocked returns how long the worker's output has been held up in all.
func (w *Worker) blocked() transport.Blocked {
	for out, before := range w.outs {
		b := out.Stats().Blocked
		w.outs[out] = b
		w.held.Credit += b.Credit - before.Credit
		w.held.Watermark += b.Watermark - before.Watermark
		w.held.Pool += b.Pool - before.Pool
	}
	return w.held
}

func sum(b transport.Blocked) time.Duration { return b.Credit + b.Watermark + b.Pool }

func (w *Worker) read() reading {
	now := time.Now()
	return reading{at: now, records: w.records.Load(), waits: [2]time.Duration{w.waitedUntil(now), sum(w.blocked())}}
}

func (w *Worker) sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.read()
	switch _, shares := w.window.rates(r); {
	case shares[0] < mostly:
		w.behindSince = time.Time{}
	case w.behindSince.IsZero():
		w.behindSince = r.at.Add(w.window[0].waits[0] - r.waits[0])
	}
	w.window.add(r)

	// A worker can sit on a record without its pipe ever filling.
	if w.acks && w.in != nil {
		switch s := w.in.Stats(); {
		case s.Confirmed >= s.Records:
			w.owingSince = time.Time{}
		case w.owingSince.IsZero() || s.Confirmed != w.confirmed:
			w.owingSince, w.confirmed = r.at, s.Confirmed
		}
	}
}

func (w *Worker) status(node string) WorkerStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.read()
	rate, shares := w.window.rates(r)
	s := WorkerStatus{Subtask: w.subtask, Node: node, Records: r.records, Rate: rate, Busy: shares[0], Held: shares[1]}
	if !w.behindSince.IsZero() {
		s.Behind = r.at.Sub(w.behindSince).Seconds()
	}
	if w.waiters > 0 {
		s.Stuck = r.at.Sub(w.waitSince).Seconds()
	}
	if w.in != nil {
		in := w.in.Stats()
		for _, ch := range in.Channels {
			s.Credit += ch.Credit.Bytes
			s.Queued += ch.Backlog.Bytes
		}
		switch {
		case !w.acks || w.owingSince.IsZero():
		case in.Confirmed == w.confirmed:
			s.Stuck = r.at.Sub(w.owingSince).Seconds()
		default:
			s.Stuck = 0
		}
	}
	return s
}

func (w *Worker) addTo(t *totals) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.blocked()
	t.records += w.records.Load()
	t.restarts += w.restarts
	t.worker += w.waitedUntil(time.Now())
	t.output.Credit += b.Credit
	t.output.Watermark += b.Watermark
	t.output.Pool += b.Pool
}
