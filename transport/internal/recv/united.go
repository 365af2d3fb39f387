package recv

import (
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// These are for a consumer that reads several inputs as one.

// Unite leaves it to the consumer when a barrier overtakes, and has alerted set whenever that is worth
// looking at. Unless ready is nil, the input signals that from now on.
func (in *Input) Unite(alerted *atomic.Bool, ready chan<- struct{}) {
	w := in.lock()
	defer in.unlock(w)
	in.united = alerted
	in.expected = in.cfg.Events // even its end may be what another input's barrier waits for
	if ready != nil {
		in.cfg.Ready = ready
	}
}

// Enter enters the input as one lane of the consumer's census, whose clock shows the given time.
func (in *Input) Enter(all *align.Arrival, now time.Duration) {
	w := in.lock()
	defer in.unlock(w)
	if census, whole := in.wholeCensus(); whole {
		all.Group(census, now-w.Now)
	}
}

// wholeCensus reports false if more may come before the input's next barrier or its end.
func (in *Input) wholeCensus() (census align.Arrival, whole bool) {
	if !in.mayOvertake() {
		return census, false
	}
	census = in.census()
	mayGrow := in.cfg.Elastic && !in.leaving || len(in.joiners) > 0
	return census, !census.Ended() || !mayGrow
}

// Remind has the consumer alerted after a time.
func (in *Input) Remind(after time.Duration) {
	w := in.lock()
	defer in.unlock(w)
	in.patience.Set(w, w.Now+after)
}

// OvertakeWith is Overtake for a barrier that the consumer's census has found due. An input whose end
// has come in its place delivers it too, and lists all that it has left.
func (in *Input) OvertakeWith(barrier int64, d *Delivery) bool {
	w := in.lock()
	defer in.unlock(w)
	in.release(w, w.Now-in.current.since)
	*d = Delivery{Event: in.barriers.Dropped()} // which has a lower number
	census, whole := in.wholeCensus()
	switch _, overtakes := census.Due(); {
	case d.Event != nil:
		return true
	case whole && census.Ended():
		d.Event, d.Overtaken = &wire.Event{Type: wire.EventBarrier, Value: barrier, Overtakes: true}, in.listOvertaken(w)
		return d.Overtaken != nil
	default:
		return overtakes && census.Number() == barrier && in.overtake(w, d)
	}
}

// CheckDrop returns the error that DropBarrier would, or that for the barrier at which the input is
// halted. Any goroutine may call it.
func (in *Input) CheckDrop(upTo int64) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.over() {
		return nil
	}
	return in.barriers.CheckDrop(upTo, in.halted)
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
