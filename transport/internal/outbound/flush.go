package outbound

import (
	"cmp"
	"time"

	"github.com/shuffled/shuffled/transport/internal/flow"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An output sends part-filled chunks at once as long as it keeps to a [work.Pace]. Beyond that
// the timer sweeps them, until a sweep finds fewer records than a burst. sweepCost spaces sweeps
// by the frames that they make, which holds a node to some 50,000 part-filled frames a second
// however many outputs it has.
const sweepCost = 20 * time.Microsecond

// Flush is called after a record is published while Eager is set.
func (o *Output) Flush(index int) error {
	w := o.lock()
	defer o.unlock(w)
	if o.err != nil {
		return o.failure(w)
	}
	if o.eager(w) {
		o.harvest(w, o.inUse[o.cfg.Table.Ways[index-All].Chunk-1])
		o.hurry(w, false)
	}
	return nil
}

// eager reports whether a part-filled chunk may go now. If not, a sweep is due.
func (o *Output) eager(w *work.List) bool {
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
	if o.cfg.Table.Eager.Swap(false) || o.parked {
		o.swept, o.parked = o.written, false
		o.setPaced(true)
		o.sweeper.Set(w, w.Now+o.sweepPeriod(1))
	}
}

// park notes that the producer has to wait. If its chunks are empty it shuts them, and so
// needs no sweeps meanwhile.
func (o *Output) park() {
	o.waited = true
	for _, l := range o.inUse {
		if l.taken != l.chunk.Committed() {
			return
		}
	}
	for _, l := range o.inUse {
		l.chunk.Allow(0)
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
	longest := 2 * cmp.Or(o.cfg.Latency, 2*flow.MinLatency)
	return max(work.Soon, min(time.Duration(int64(frames)*o.env.busy.Load())*sweepCost, longest))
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
	case !o.finishing && o.written-o.swept >= work.PaceBurst:
		o.swept = o.written
		o.sweeper.Set(w, w.Now+o.sweepPeriod(frames))
	default:
		// A record published just now may have missed both the sweep and the flag. One
		// more sweep finds it.
		o.cfg.Table.Eager.Store(true)
		o.sweeper.Set(w, w.Now+work.Soon)
	}
}

// hurry sends the frames that were waiting for more, when no more will come. With ack it
// also asks that the memory of those in flight be freed at once.
func (o *Output) hurry(w *work.List, ack bool) {
	o.busy = false
	for _, t := range o.trunks {
		if t.askAck = t.askAck || ack && t.unacked; t.askAck || t.unflushed {
			t.hurried = true
			t.post(w)
		}
	}
}
