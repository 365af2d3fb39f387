package worker

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/shuffled/shuffled/internal/cli/format"
	"github.com/shuffled/shuffled/internal/cli/job/protocol"
)

// entryOverhead is about the size of an entry, so that empty records count too.
const entryOverhead = 64

var errTooMany = errors.New("it printed more lines than it was given records; --ack line needs exactly one for each")

// An entry is an unanswered record.
type entry struct {
	protocol.Record
	producer int
	crashes  int // that it was the likeliest cause of
}

func (e *entry) cost() int { return len(e.Data) + entryOverhead }

// A window holds a worker's unanswered records, oldest first. The feeder appends
// to it and the reader of answers takes from it, under mu. Between processes
// there is no reader.
type window struct {
	mu         sync.Mutex
	queue      []entry
	size       int
	given      int  // the first so many are with the present process
	headerDue  bool // the present process has yet to answer the header
	delivering bool // the reader is waiting for the sink, so silence means nothing
	heardAt    time.Time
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
	w.queue, w.given = w.queue[n:], max(w.given-n, 0)
	return taken
}

// readAnswers matches a process's output to its records.
func (a *acker) readAnswers(p *process, src io.Reader) error {
	answers := format.NewAnswers(src, a.cfg.Dialect, 0)
	for {
		run, count, err := answers.NextRun()
		switch {
		case errors.Is(err, io.EOF):
			last := lastLine(p, answers)
			if last == nil {
				return nil
			}
			if a.cfg.Dialect.RecordLen(last) != len(last) {
				return errors.New("its last answer has an unclosed quote")
			}
			return a.match(p, last, 1)
		case err != nil:
			return fmt.Errorf("reading its output: %w", err)
		}
		if err := a.match(p, run, count); err != nil {
			return err
		}
	}
}

func (a *acker) match(p *process, run []byte, count int) error {
	var header []byte
	a.mu.Lock()
	if a.headerDue {
		n := a.cfg.Dialect.RecordLen(run)
		header, run, a.headerDue = run[:n], run[n:], false
		count--
	}
	if count > a.given {
		a.mu.Unlock()
		return errTooMany
	}
	done, now := a.take(count), time.Now()
	if count > 0 && !p.closed.Load() {
		a.prefetch.observe(count, len(run), now.Sub(a.heardAt))
	}
	a.heardAt, a.delivering = now, true
	a.meter.Owes(len(a.queue))
	a.mu.Unlock()

	select {
	case a.answered <- struct{}{}:
	default:
	}
	err := a.deliver(header, done, run)

	a.mu.Lock()
	a.delivering = false
	a.mu.Unlock()
	return err
}

// deliver passes answers on in runs of consecutive records.
func (a *acker) deliver(header []byte, done []entry, run []byte) error {
	if header != nil && !a.headerSent {
		a.headerSent = true
		if err := a.sink.Header(header); err != nil {
			return err
		}
	}
	for len(done) > 0 {
		first, n := &done[0], 1
		for n < len(done) && done[n].producer == first.producer && done[n].ID == first.ID+uint64(n) {
			n++
		}
		size := len(run)
		if n < len(done) {
			size = 0
			for range n {
				size += a.cfg.Dialect.RecordLen(run[size:])
			}
		}
		if err := a.sink.Answers(first.producer, first.ID, n, run[:size]); err != nil {
			return err
		}
		done, run = done[n:], run[size:]
	}
	return nil
}
