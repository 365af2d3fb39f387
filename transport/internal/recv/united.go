package recv

import "github.com/shuffled/shuffled/transport/internal/work"

// These are for a consumer that reads several inputs as one.

// SetReady changes the channel that the input signals.
func (in *Input) SetReady(ready chan<- struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.cfg.Ready = ready
}

// Release is the first half of Take.
func (in *Input) Release() {
	if in.current.account == nil {
		return
	}
	w := in.lock()
	defer in.unlock(w)
	in.release(w, w.Now-in.current.since)
}

// Idle reports whether the input has said that all its producers are idle, and they still are.
func (in *Input) Idle() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.times.AllIdle()
}

// Halt says that the consumer leaves the input at the barrier that it has delivered, until others have
// come there too. The wait then counts as alignment.
func (in *Input) Halt() {
	w := in.lock()
	defer in.unlock(w)
	in.setHalted(w, true)
}

// GoOn undoes Halt. If the barrier is gated, the input waits for Proceed.
func (in *Input) GoOn(gated bool) {
	w := in.lock()
	defer in.unlock(w)
	in.gated = gated
	in.setHalted(w, false)
}

func (in *Input) setHalted(w *work.List, halted bool) {
	if in.over() {
		return
	}
	in.halted = halted
	in.timeAlignment(w)
	for ch := range in.channels {
		ch.update(w)
	}
}
