package transport

import (
	"log/slog"
	"time"

	"github.com/shuffled/shuffled/internal/logqueue"
)

const (
	maxLogLines = 256
	// logPatience is how long a closing node waits for its last lines.
	logPatience = 100 * time.Millisecond
)

// queueFor keeps a caller's logger, which may be nil, from holding the node up.
func queueFor(to *slog.Logger) *logqueue.Queue {
	if to == nil {
		return logqueue.New(slog.DiscardHandler, slog.LevelError+1, 0)
	}
	return logqueue.New(to.Handler(), slog.LevelDebug, maxLogLines)
}
