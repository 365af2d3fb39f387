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

// borrowedRounds is how often a goroutine goes round for others before it starts one to go on.
const borrowedRounds = 8

// A Job is rounds of work that are done by whoever asks for one while nobody else is at it.
type Job struct {
	// Round does what has come up, and reports whether more could be done at once.
	Round func(*List) (more bool)
	turn  Turn
}

// Ask has a round begin after this call. It takes no lock.
func (j *Job) Ask(w *List) {
	if j.turn.Take() {
		w.Do(j)
	}
}

// Run is for the holder of the turn.
func (j *Job) Run(w *List) {
	for range borrowedRounds {
		j.turn.Begin()
		more := j.Round(w)
		if !more && j.turn.End() {
			return
		}
		w.Refresh()
	}
	w.Go(j)
}
