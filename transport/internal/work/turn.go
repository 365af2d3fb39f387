package work

import "sync/atomic"

const (
	free int32 = iota
	taken
	again // taken, and its holder has been asked to go round once more
)

// A Turn lets one goroutine at a time do a job that many may ask for. Nobody waits
// for it: whoever finds it taken leaves the job to its holder.
type Turn struct{ state atomic.Int32 }

// Take reports whether the caller now has the turn.
func (t *Turn) Take() bool { return t.state.Swap(again) == free }

// Begin starts a round, before the holder looks at what is to be done.
func (t *Turn) Begin() { t.state.Store(taken) }

// End gives the turn up, or reports false if another round has been asked for.
func (t *Turn) End() bool { return t.state.CompareAndSwap(taken, free) }
