package admin

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// A Worker is a monitor's record of one worker. Its methods are safe for
// concurrent use.
type Worker struct {
	job     *Job
	subtask int

	records, rejected, restarts atomic.Uint64

	written atomic.Int64 // bytes, to its pipe
	printed atomic.Bool  // since the last sample

	mu     sync.Mutex // guards the rest; taken after Monitor.mu
	in     *transport.Input
	outs   []*transport.Output
	stderr tail

	waiters   int
	waitSince time.Time     // when the last wait began or ended
	waited    time.Duration // up to countedTo
	countedTo time.Time

	pipe pipe

	answers bool // it runs under ack
	owed    int
	settled uint64 // records, as of the last Owes

	movedAt time.Time     // when it last read, printed or answered, or began to have work
	pause   time.Duration // the longest of its recent waits before that
	sampled uint64        // records, as of the last sample
	pace    pace

	window      window
	behindSince time.Time // zero while it keeps up
}

// A pipe is what samples have shown of a worker's standard input. A write to it
// succeeds long after the worker has fallen behind, so only its level tells.
type pipe struct {
	level  func() int
	unread int
	backed bool   // it had something unread in two samples running
	read   int64  // bytes
	taken  uint64 // records, as an estimate that never falls
}

// Attach gives the input that feeds the worker, and the outputs that carry what
// it prints, which other workers may share.
func (w *Worker) Attach(in *transport.Input, outs ...*transport.Output) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.in, w.outs = in, outs
}

// Add counts records that the worker has been given or, if it answers them, has settled.
func (w *Worker) Add(records int) { w.records.Add(uint64(records)) }

// Pipe gives a way to ask how many bytes a new process has yet to read, in its pipe
// or on their way there.
func (w *Worker) Pipe(unread func() int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pipe.level = unread
}

// Wrote counts bytes that are put on that way.
func (w *Worker) Wrote(bytes int) { w.written.Add(int64(bytes)) }

// Printed says that the worker has put something out, and so is not stuck.
func (w *Worker) Printed() { w.printed.Store(true) }

// Wait says that the node is waiting for the worker until Resume: to read its
// pipe, to answer, or to exit. Waits may overlap. Each reads the clock, so they
// suit a write to a pipe but not every record.
func (w *Worker) Wait() { w.await(1) }

// Resume ends a Wait.
func (w *Worker) Resume() { w.await(-1) }

func (w *Worker) await(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waitSince = time.Now()
	w.noteWait(w.waitSince)
	w.waiters += change
}

// Owes says how many records the worker has yet to answer. A worker can sit on
// one without anything having to wait, and only this shows it.
func (w *Worker) Owes(answers int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.noteWait(now)
	switch {
	case w.owed == 0:
		w.movedAt = now
	case w.records.Load() > w.settled:
		w.moved(now)
	}
	w.owed, w.settled, w.answers = answers, w.records.Load(), true
}

// moved notes progress that the worker has been waited for.
func (w *Worker) moved(now time.Time) {
	w.pause, w.movedAt = max(now.Sub(w.movedAt), w.pause*3/4), now
}

func (w *Worker) noteWait(now time.Time) { w.waited, w.countedTo = w.waitedUntil(now), now }

func (w *Worker) waitedUntil(now time.Time) time.Duration {
	if w.waiters > 0 || w.owed > 0 || w.pipe.backed {
		return w.waited + now.Sub(w.countedTo)
	}
	return w.waited
}

// blocked returns how long the worker's output has been held up in all.
func (w *Worker) blocked() (held transport.Blocked) {
	for _, out := range w.outs {
		held = plus(held, out.Stats().Blocked)
	}
	return held
}

func plus(a, b transport.Blocked) transport.Blocked {
	return transport.Blocked{Credit: a.Credit + b.Credit, Watermark: a.Watermark + b.Watermark, Pool: a.Pool + b.Pool}
}

func sum(b transport.Blocked) time.Duration { return b.Credit + b.Watermark + b.Pool }

func (w *Worker) read() reading {
	now := time.Now()
	return reading{at: now, records: w.taken(), waits: [2]time.Duration{w.waitedUntil(now), sum(w.blocked())}}
}

// measurePipe returns the bytes in the pipe, and all that it has been given. Under
// ack the answers tell more, so the pipe is not looked at.
func (w *Worker) measurePipe() (unread int, written int64) {
	written = w.written.Load()
	if w.pipe.level == nil || w.answers {
		return 0, written
	}
	return int(min(int64(w.pipe.level()), written)), written
}

// taken returns the records that the worker has been given, less those in its pipe.
func (w *Worker) taken() uint64 {
	records := w.records.Load()
	if unread, written := w.measurePipe(); unread > 0 {
		records -= uint64(float64(records) * (float64(unread) / float64(written)))
	}
	w.pipe.taken = max(w.pipe.taken, records)
	return w.pipe.taken
}

func (w *Worker) samplePipe(now time.Time) {
	p := &w.pipe
	unread, written := w.measurePipe()
	read := written - int64(unread)
	switch progress := w.printed.Swap(false) || read > p.read; {
	case progress && p.backed:
		w.moved(now)
	case progress, unread > 0 && p.unread == 0: // it has only just been given something
		w.movedAt = now
	}
	w.noteWait(now)
	p.backed, p.unread, p.read = unread > 0 && p.unread > 0, unread, max(read, p.read)
}

func (w *Worker) sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.answers {
		w.samplePipe(time.Now())
	}
	r := w.read()
	if count := r.records - w.sampled; count > 0 {
		done := r.records
		if !w.answers {
			done = w.sampled // a read shows only that it has finished what it had read before
		}
		w.pace.add(step{r.at, done}, count)
	}
	w.sampled = r.records
	switch _, shares := w.window.rates(r); {
	case shares[0] < mostly:
		w.behindSince = time.Time{}
		w.pace.idle(r.at)
	case w.behindSince.IsZero():
		w.behindSince = r.at.Add(w.window[0].waits[0] - r.waits[0])
	}
	w.window.add(r)
}

// stuck returns how long the worker has had work and made no progress, if that is far
// longer than is usual for it.
func (w *Worker) stuck(now time.Time) float64 {
	still, usual := now.Sub(w.movedAt).Seconds(), w.pause.Seconds()
	switch {
	case w.owed > 0:
	case w.pipe.backed:
		usual = max(usual, w.pace.due())
	case w.waiters > 0:
		still, usual = min(still, now.Sub(w.waitSince).Seconds()), w.pace.due()
	default:
		return 0
	}
	if still <= overdue*usual {
		return 0
	}
	return still
}

func (w *Worker) status(node string) WorkerStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.read()
	rate, shares := w.window.rates(r)
	s := WorkerStatus{Subtask: w.subtask, Node: node, Records: r.records, Rate: rate, Busy: shares[0], Held: shares[1], Stuck: w.stuck(r.at)}
	if w.answers {
		s.Pause = w.pause.Seconds()
	}
	if !w.behindSince.IsZero() {
		s.Behind = r.at.Sub(w.behindSince).Seconds()
		evidence, known := w.pace.measure(r.at)
		s.Evidence, s.Rate = evidence, 0
		switch {
		case s.Stuck >= stuckAfter, s.Held >= mostly && rate == 0:
		case known:
			s.Rate = evidence.rate()
		default:
			s.Measuring = true
		}
	}
	s.Queued = uint64(w.pipe.unread)
	if w.in != nil {
		for _, ch := range w.in.Stats().Channels {
			s.Credit += usable(ch)
			s.Queued += ch.Backlog.Bytes
			s.Fed = s.Fed || ch.Open
		}
	}
	return s
}

// usable returns a channel's credit in bytes. A slow worker grants few records,
// and the bytes beyond what those would take are no room at all.
func usable(ch transport.ChannelStats) uint64 {
	if ch.Records == 0 {
		return ch.Credit.Bytes
	}
	return uint64(min(float64(ch.Credit.Bytes), float64(ch.Credit.Records)*float64(ch.Bytes)/float64(ch.Records)))
}

func (w *Worker) addTo(t *totals) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t.records += w.records.Load()
	t.restarts += w.restarts.Load()
	t.worker += w.waitedUntil(time.Now())
	t.output = plus(t.output, w.blocked())
}
