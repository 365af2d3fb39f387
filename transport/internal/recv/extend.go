package recv

import "time"

// Extend gives the producers that have yet to open their whole OpenTimeout again. Any goroutine may
// call it.
func (in *Input) Extend(now time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.awaitedAt = now
}
