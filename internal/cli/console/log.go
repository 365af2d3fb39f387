package console

import (
	"io"
	"log/slog"
	"time"

	"github.com/rs/zerolog"
)

// NewLogger returns a node's logger, which is readable on a terminal and writes
// JSON, one object to a line, anywhere else.
func NewLogger(w io.Writer, level zerolog.Level) *slog.Logger {
	if isTerminal(w) {
		w = zerolog.ConsoleWriter{Out: w, TimeFormat: time.TimeOnly}
	}
	return slog.New(zerolog.NewSlogHandler(zerolog.New(zerolog.SyncWriter(w)).Level(level)))
}
