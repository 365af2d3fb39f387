package shuffledotel

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
)

// A drainer is an exporter whose client knows when a shutdown begins. The Collector's helper
// tells it only after the queue is empty.
type drainer struct {
	component.Component
	client *client
}

// Shutdown sends what is queued to the collectors that answer.
func (d drainer) Shutdown(ctx context.Context) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	draining, stop := context.WithCancel(context.Background())
	defer stop()
	if d.client.node != nil {
		watcher.Go(func() { d.client.closeSilentLanes(draining) })
	}
	return d.Component.Shutdown(ctx)
}

// closeSilentLanes gives up on each lane that owes replies and sends none. Otherwise every
// queued batch would wait out its own timeout there, with the spans of live owners behind it.
func (c *client) closeSilentLanes(ctx context.Context) {
	type progress struct {
		replies uint64
		at      time.Time
	}
	last := map[*lane]progress{}
	every(ctx, checkInterval/4, func(now time.Time) {
		awaited := c.ledger.awaited()
		for _, l := range c.allLanes() {
			seen, known := last[l]
			if replies := l.replies.Load(); !known || !awaited[l] || replies != seen.replies {
				last[l] = progress{replies, now}
			} else if patience := c.patience(l); now.Sub(seen.at) >= patience {
				l.close(fmt.Errorf("shutting down, and %v has not replied for %v", l, patience))
			}
		}
	})
}

// patience allows a collector that is connected, and so may be merely slow, a whole attempt.
func (c *client) patience(l *lane) time.Duration {
	for name, connected := range c.connected() {
		if connected && (l.owner == "" || l.owner == name) {
			return max(drainTimeout, c.cfg.Timeout.Timeout)
		}
	}
	return drainTimeout
}
