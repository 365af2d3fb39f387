package console

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	// logBacklog is how many lines may wait for a log's reader.
	logBacklog = 1024
	// logLinger is how long the last of them may keep a node from exiting.
	logLinger = time.Second
)

// A Log is a node's log, which is readable on a terminal and is JSON, one object to
// a line, anywhere else. Logging never waits: when the reader is far behind, lines
// are dropped, and a later line says how many.
type Log struct {
	*slog.Logger
	lines   chan []byte
	dropped atomic.Uint64
	closing chan struct{}
	closed  chan struct{}
}

// NewLog starts a log. The caller must Close it.
func NewLog(w io.Writer, level zerolog.Level) *Log {
	if isTerminal(w) {
		w = zerolog.ConsoleWriter{Out: w, TimeFormat: time.TimeOnly}
	}
	l := &Log{lines: make(chan []byte, logBacklog), closing: make(chan struct{}), closed: make(chan struct{})}
	l.Logger = newLogger(logQueue{l}, level)
	go l.pass(w)
	return l
}

func newLogger(w io.Writer, level zerolog.Level) *slog.Logger {
	return slog.New(zerolog.NewSlogHandler(zerolog.New(w).Level(level)))
}

type logQueue struct{ log *Log }

func (q logQueue) Write(line []byte) (int, error) {
	select {
	case q.log.lines <- bytes.Clone(line):
	default:
		q.log.dropped.Add(1)
	}
	return len(line), nil
}

func (l *Log) pass(w io.Writer) {
	defer close(l.closed)
	direct, told := newLogger(w, zerolog.WarnLevel), uint64(0)
	for {
		var line []byte
		select {
		case line = <-l.lines:
		case <-l.closing:
			if len(l.lines) == 0 {
				return
			}
			continue
		}
		if _, err := w.Write(line); err != nil {
			l.dropped.Add(1)
		} else if dropped := l.dropped.Load(); dropped > told && len(l.lines) == 0 {
			direct.Warn("the log was not being read, and lines were dropped", "lines", dropped-told)
			told = dropped
		}
	}
}

// Dropped returns how many lines have been lost.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Close gives the waiting lines a moment to be written.
func (l *Log) Close() {
	close(l.closing)
	select {
	case <-l.closed:
	case <-time.After(logLinger):
	}
}
