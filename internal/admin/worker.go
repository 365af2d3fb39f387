package admin

import (
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// Progress is what the daemon knows of a worker. Its totals must never fall.
type Progress struct {
	Records, Restarts uint64
	// Unanswered counts the records that it has been given and must answer.
	Unanswered int
	// Blocked is the time spent waiting for it to read, to answer or to exit, and
	// Stall the part of that which is still going on.
	Blocked, Stall time.Duration
}

// A Worker is a monitor's record of one worker. Any goroutine may call Attach,
// which does nothing on a nil Worker.
type Worker struct {
	subtask  int
	progress func() Progress

	mu   sync.Mutex // guards the rest; taken after Monitor.mu
	in   *transport.Input
	outs map[*transport.Output]transport.Blocked // with each one's total when last read
	held transport.Blocked

	window      window
	behindSince time.Time // zero while it keeps up
	// It has owed an answer since that time, when it had given so many.
	owingSince time.Time
	answered   uint64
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
	w.in, w.outs = in, map[*transport.Output]transport.Blocked{}
	for _, out := range outs {
		if out != nil {
			w.outs[out] = out.Stats().Blocked
		}
	}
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

func (w *Worker) read() (Progress, reading) {
	p := w.progress()
	return p, reading{at: time.Now(), records: p.Records, waits: [2]time.Duration{p.Blocked, sum(w.blocked())}}
}

func (w *Worker) sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	p, r := w.read()
	switch _, shares := w.window.rates(r); {
	case shares[0] < mostly:
		w.behindSince = time.Time{}
	case w.behindSince.IsZero():
		w.behindSince = r.at.Add(w.window[0].waits[0] - r.waits[0])
	}
	w.window.add(r)

	// A worker can sit on a record without anything having to wait for it.
	switch {
	case p.Unanswered == 0:
		w.owingSince = time.Time{}
	case w.owingSince.IsZero() || p.Records != w.answered:
		w.owingSince, w.answered = r.at, p.Records
	}
}

func (w *Worker) status(node string) WorkerStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	p, r := w.read()
	rate, shares := w.window.rates(r)
	s := WorkerStatus{Subtask: w.subtask, Node: node, Records: p.Records, Rate: rate, Busy: shares[0], Held: shares[1], Stuck: p.Stall.Seconds()}
	if !w.behindSince.IsZero() {
		s.Behind = r.at.Sub(w.behindSince).Seconds()
	}
	if !w.owingSince.IsZero() && p.Unanswered > 0 && p.Records == w.answered {
		s.Stuck = max(s.Stuck, r.at.Sub(w.owingSince).Seconds())
	}
	if w.in != nil {
		for _, ch := range w.in.Stats().Channels {
			s.Credit += ch.Credit.Bytes
			s.Queued += ch.Backlog.Bytes
		}
	}
	return s
}

func (w *Worker) addTo(t *totals) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p, b := w.progress(), w.blocked()
	t.records += p.Records
	t.restarts += p.Restarts
	t.worker += p.Blocked
	t.output.Credit += b.Credit
	t.output.Watermark += b.Watermark
	t.output.Pool += b.Pool
}
