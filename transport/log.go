package transport

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	maxLogLines = 256
	// logPatience is how long a closing node waits for its last lines.
	logPatience = 100 * time.Millisecond
)

// A logQueue stands between the node and the caller's logger, which may be slow or stuck, and
// must hold up neither records nor locks.
type logQueue struct {
	to *slog.Logger

	mu      sync.Mutex
	lines   []slog.Record
	dropped int
	idle    chan struct{} // closed when the lines are out; nil if they are
}

func (q *logQueue) logger() *slog.Logger {
	if q.to == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(q)
}

// The node gives every line its attributes itself, so it has no use for the With methods.
func (q *logQueue) Enabled(context.Context, slog.Level) bool { return true }
func (q *logQueue) WithAttrs([]slog.Attr) slog.Handler       { return q }
func (q *logQueue) WithGroup(string) slog.Handler            { return q }

func (q *logQueue) Handle(_ context.Context, line slog.Record) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == maxLogLines {
		q.dropped++
		return nil
	}
	if q.lines = append(q.lines, line.Clone()); q.idle == nil {
		q.idle = make(chan struct{})
		go q.write()
	}
	return nil
}

func (q *logQueue) write() {
	for ctx, to := context.Background(), q.to.Handler(); ; {
		q.mu.Lock()
		lines, dropped := q.lines, q.dropped
		if q.lines, q.dropped = nil, 0; len(lines) == 0 {
			close(q.idle)
			q.idle = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		for _, line := range lines {
			if to.Enabled(ctx, line.Level) {
				_ = to.Handle(ctx, line) // there is nowhere to report it
			}
		}
		if dropped > 0 {
			q.to.Warn("the log fell behind", "dropped", dropped)
		}
	}
}

func (q *logQueue) flush() {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(logPatience):
		}
	}
}
