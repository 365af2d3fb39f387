package worker

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
)

// entryOverhead is about the size of an entry, so that empty records count too.
const entryOverhead = 72

var errTooMany = errors.New("it printed more lines than it was given records; --ack line needs exactly one for each")

// An entry is an unanswered record.
type entry struct {
	protocol.Record
	at       uint64 // how many records the input delivered before it
	producer int
	crashes  int32 // that it was the likeliest cause of
	alone    bool  // its further tries are in a process that has no other record
}

func (e *entry) cost() int { return len(e.Data) + entryOverhead }

// firstSpan describes the longest run of records that entries start with.
func firstSpan(entries []entry) Span {
	e, n := &entries[0], 1
	for n < len(entries) && entries[n].producer == e.producer && entries[n].ID == e.ID+uint64(n) && entries[n].at == e.at+uint64(n) {
		n++
	}
	return Span{Producer: e.producer, First: e.ID, At: e.at, Count: n}
}

// A window holds a worker's unanswered records, oldest first. The feeder appends
// to it and the reader of answers takes from it, under mu. Between processes
// there is no reader.
type window struct {
	mu         sync.Mutex
	queue      []entry
	size       int
	given      int  // the first so many are with the present process
	suspects   int  // the first so many had been read by the last process to crash
	open       bool // the present process's input is
	headerDue  bool // the present process has yet to answer the header
	productive bool // the present process has answered a record
	delivering bool // the reader is waiting for the sink, so silence means nothing
	heardAt    time.Time
	givenAt    time.Time
	usual      time.Duration // the silence before the last answer
	prefetch   prefetch

	answered chan struct{} // wakes the feeder
}

// take removes the n oldest entries. They stay valid, since appending never
// writes in front of the queue.
func (w *window) take(n int) []entry {
	taken := w.queue[:n:n]
	for i := range taken {
		w.size -= taken[i].cost()
	}
	w.queue, w.given, w.suspects = w.queue[n:], max(w.given-n, 0), max(w.suspects-n, 0)
	return taken
}

// owes reports whether the present process has answers to give.
func (w *window) owes() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.given > 0
}

// awaitsBatch reports whether the process may be waiting for the rest of a batch, so
// that its silence means nothing. It needs mu.
func (w *window) awaitsBatch() bool { return w.open && len(w.queue) < w.prefetch.batch }

// owed returns how many answers can be expected now. It needs mu.
func (w *window) owed() int {
	if w.awaitsBatch() {
		return 0
	}
	return len(w.queue)
}

// begun returns how many of the records that a process has been given it has read,
// if only in part, when so many of their bytes have not reached it. It needs mu.
func (w *window) begun(unread int) int {
	n := w.given
	for ; n > 0 && unread >= len(w.queue[n-1].Data); n-- {
		unread -= len(w.queue[n-1].Data)
	}
	return n
}

// readAnswers matches a process's output to its records.
func (a *acker) readAnswers(p *process, src io.Reader) error {
	answers := format.NewAnswers(src, a.cfg.Dialect, protocol.ChunkSize)
	answers.Asked = a.asked
	for {
		run, count, err := answers.NextRun()
		switch {
		case errors.Is(err, io.EOF):
			last := lastLine(p, answers.Rest())
			if last == nil {
				return nil
			}
			if err := answers.CheckLast(last); err != nil {
				return err
			}
			return a.match(last, 1)
		case err != nil:
			return err
		}
		if err := a.match(run, count); err != nil {
			return err
		}
	}
}

// asked returns what the answer after the next i is to, or nil.
func (a *acker) asked(i int) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.headerDue {
		if i == 0 {
			return a.cfg.Header
		}
		i--
	}
	if i >= a.given {
		return nil
	}
	return a.queue[i].Data
}

func (a *acker) match(run []byte, count int) error {
	var header []byte
	a.mu.Lock()
	if a.headerDue {
		n := a.cfg.Dialect.Of(run, count).RecordLen(run)
		header, run, a.headerDue = run[:n], run[n:], false
		count--
	}
	if count > a.given {
		a.mu.Unlock()
		return errTooMany
	}
	lags := count > 0 && a.noteAnswers(count)
	done := a.take(count)
	a.delivering = true
	a.meter.Add(count)
	a.meter.Owes(a.owed())
	a.mu.Unlock()

	wait.Signal(a.answered)
	if lags && len(a.cfg.Header) > 0 {
		a.sink.Warn("it answers a record only once it has the next. If its first line was for a record, the job will fail: " + headerAdvice)
	}
	err := a.deliver(header, done, run)

	a.mu.Lock()
	a.heardAt, a.delivering = time.Now(), false
	a.mu.Unlock()
	return err
}

// noteAnswers learns from some answers, and reports whether they are the first to show
// that the process is always one answer short. It needs mu.
func (a *acker) noteAnswers(count int) (lags bool) {
	now, least := time.Now(), a.prefetch.least
	a.usual, a.productive = now.Sub(a.heardAt), true
	if a.open {
		a.prefetch.answered(count, now.Sub(later(a.heardAt, a.givenAt)), now)
	}
	return least == 1 && a.prefetch.least > 1 && a.given == count+1
}

// deliver passes answers on in runs of consecutive records.
func (a *acker) deliver(header []byte, done []entry, run []byte) error {
	if header != nil && !a.headerSent {
		a.headerSent = true
		if err := a.sink.Header(header); err != nil {
			return err
		}
	}
	dialect := a.cfg.Dialect.Of(run, len(done))
	for len(done) > 0 {
		span, size := firstSpan(done), len(run)
		if span.Count < len(done) {
			size = 0
			for range span.Count {
				size += dialect.RecordLen(run[size:])
			}
		}
		if err := a.sink.Answers(span, run[:size]); err != nil {
			return err
		}
		done, run = done[span.Count:], run[size:]
	}
	return nil
}
