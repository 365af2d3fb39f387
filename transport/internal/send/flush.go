package send

import (
	"cmp"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// flusher is the part of an Output that sends part-filled chunks. It does so at once as long as the
// producer keeps to a [work.Pace]. Beyond that the timer sweeps them, until a sweep finds fewer records
// than a burst.
type flusher struct {
	busy    bool // the producer is filling chunks, so frames may wait for company
	waited  bool // its last write had to
	paced   bool // it counts in Env.busy
	parked  bool // nothing can be published before the next call, so there are no sweeps
	lone    work.Pace
	swept   uint64 // Output.written at the last sweep
	sweeper work.Alarm
}

// Flush is called after a record is published while Eager is set.
func (o *Output) Flush(index int) error {
	w := o.lock()
	defer o.unlock(w)
	if o.err != nil {
		return o.failure(w)
	}
	if o.sendsAtOnce(w) {
		l := o.laneAt(index)
		if o.queued.Records > 0 { // the chunk's allowance may date from before its consumer slowed down
			l.chunk().Allow(0)
		}
		o.harvest(w, l)
		o.hurry(w, false)
	}
	return nil
}

// sendsAtOnce counts a record against the pace, and reports whether it may go now. If not, a sweep is
// due.
func (o *Output) sendsAtOnce(w *work.List) bool {
	if !o.cfg.Table.Eager.Load() || o.err != nil {
		return false
	}
	if o.lone.Allow(w.Now) {
		return true
	}
	o.pace(w)
	return false
}

// pace leaves part-filled chunks to the timer.
func (o *Output) pace(w *work.List) {
	wasEager := o.cfg.Table.Eager.Swap(false)
	if wasEager || o.parked {
		o.swept, o.parked = o.written, false
		o.setPaced(true)
		o.sweeper.Set(w, w.Now+o.sweepPeriod(1))
	}
}

// park notes that the producer has to wait. If its chunks are empty it shuts them, and so needs no
// sweeps meanwhile.
func (o *Output) park() {
	o.waited = true
	for _, l := range o.inUse {
		if l.taken != l.chunk().Committed() {
			return
		}
	}
	for _, l := range o.inUse {
		l.chunk().Allow(0)
	}
	o.parked = true
	o.sweeper.Stop()
}

func (o *Output) setPaced(paced bool) {
	if paced && !o.paced {
		o.env.busy.Add(1)
	} else if !paced && o.paced {
		o.env.busy.Add(-1)
	}
	o.paced = paced
}

func (o *Output) sweepPeriod(frames int) time.Duration {
	return sweepPeriod(frames, o.env.busy.Load(), o.cfg.Latency)
}

// sweepPeriod returns the time to the next sweep of an output that has made so many frames, as one of
// so many that are busy.
func sweepPeriod(frames int, busy int64, latency time.Duration) time.Duration {
	longest := 2 * cmp.Or(latency, 2*credit.MinLatency)
	return max(work.Soon, min(time.Duration(int64(frames)*busy)*sweepCost, longest))
}

// sweep sends what has been waiting in the chunks.
func (o *Output) sweep(w *work.List) {
	if o.parked {
		return
	}
	frames, eager, busy := 0, o.cfg.Table.Eager.Load(), o.busy
	o.busy = false
	for _, l := range o.inUse {
		// One that is filling chunks by itself needs no help.
		if l.fresh && !eager || o.harvest(w, l) {
			frames++
		}
		o.busy = o.busy || busy && l.fresh
		l.fresh = false
	}
	switch {
	case eager:
		o.setPaced(false)
	case o.phase == writing && o.written-o.swept >= work.PaceBurst:
		o.swept = o.written
		o.sweeper.Set(w, w.Now+o.sweepPeriod(frames))
	default:
		// A record published just now may have missed both the sweep and the flag. One more sweep
		// finds it.
		o.cfg.Table.Eager.Store(true)
		o.sweeper.Set(w, w.Now+work.Soon)
	}
}

// hurry sends the frames that were waiting for more, when no more will come. With ack it also asks that
// the memory of those in flight be freed at once.
func (o *Output) hurry(w *work.List, ack bool) {
	o.busy = false
	for _, t := range o.trunks {
		if ack && t.unacked {
			t.want(w, toAskAck)
		}
		if t.unflushed {
			t.want(w, toHurry)
		}
	}
}
