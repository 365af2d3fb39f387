// Package logqueue stands between code that logs and a handler that may be slow or stuck,
// so that logging holds up neither records nor locks. When the handler is far behind,
// lines are dropped, and a later line says how many.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// A Queue holds lines for a handler. Its methods are safe for concurrent use, and it has
// a goroutine only while lines wait.
type Queue struct {
	to      slog.Handler
	level   slog.Level
	backlog int

	mu            sync.Mutex
	lines         []line
	dropped, told uint64
	idle          chan struct{} // closed when the lines are out; nil if they are
}

type line struct {
	slog.Record
	to slog.Handler
}

// New returns a queue in which so many lines may wait. It passes over those below level at
// once, and asks the handler about the others only in its own time.
func New(to slog.Handler, level slog.Level, backlog int) *Queue {
	return &Queue{to: to, level: level, backlog: backlog}
}

// Logger returns a logger that never waits.
func (q *Queue) Logger() *slog.Logger { return slog.New(handler{q, q.to}) }

type handler struct {
	queue *Queue
	to    slog.Handler
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.queue.level }
func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.queue, h.to.WithAttrs(attrs)}
}
func (h handler) WithGroup(name string) slog.Handler { return handler{h.queue, h.to.WithGroup(name)} }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	q := h.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == q.backlog {
		q.dropped++
		return nil
	}
	q.lines = append(q.lines, line{r.Clone(), h.to})
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.write()
	}
	return nil
}

func (q *Queue) write() {
	ctx := context.Background()
	for lines, dropped := q.take(); len(lines) > 0; lines, dropped = q.take() {
		for _, l := range lines {
			if l.to.Enabled(ctx, l.Level) {
				_ = l.to.Handle(ctx, l.Record) // there is nowhere to report it
			}
		}
		if dropped > 0 {
			slog.New(q.to).Warn("the log fell behind", "dropped", dropped)
		}
	}
}

// take returns the waiting lines, and how many were dropped after them. With none, the
// queue is idle.
func (q *Queue) take() (lines []line, dropped uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped = q.lines, q.dropped-q.told
	q.lines, q.told = nil, q.dropped
	if len(lines) == 0 {
		close(q.idle)
		q.idle = nil
	}
	return lines, dropped
}

// Dropped returns how many lines have been lost.
func (q *Queue) Dropped() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Flush gives the waiting lines so long to be written.
func (q *Queue) Flush(patience time.Duration) {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(patience):
	}
}
