package console

import (
	"io"
	"log/slog"
	"time"

	"github.com/rs/zerolog"

	"github.com/shuffled/shuffled/internal/logqueue"
)

// logBacklog is how many lines may wait for a log's reader.
const logBacklog = 1024

// NewLog returns a node's log, which is readable on a terminal and is JSON, one object to
// a line, anywhere else. The caller must flush it.
func NewLog(w io.Writer, level slog.Level) *logqueue.Queue {
	if IsTerminal(w) {
		w = zerolog.ConsoleWriter{Out: w, TimeFormat: time.TimeOnly}
	}
	return logqueue.New(zerolog.NewSlogHandler(zerolog.New(w)), level, logBacklog)
}
