package link

import "time"

const (
	// batchBytes is how much a busy producer gathers for one system call.
	batchBytes = 256 << 10

	// An output sends part-filled chunks at once as long as it stays under one
	// per eagerInterval, with bursts of eagerBurst. Beyond that the timer sweeps
	// them, until a sweep finds fewer records than a burst.
	eagerInterval = 250 * time.Microsecond
	eagerBurst    = 4
	// sweepCost spaces sweeps by the frames that they make, which holds a node
	// to some 50,000 part-filled frames a second however wide it is.
	sweepCost = 20 * time.Microsecond
)

// Flush is called after a record is published while Eager is set.
func (o *Output) Flush(channel int) error {
	n := o.node
	n.lock()
	defer n.unlock()
	if o.err != nil {
		return o.failure()
	}
	if o.eager() {
		o.harvest(o.lane(channel))
		n.hurry(false)
	}
	return nil
}

// eager reports whether a part-filled chunk may go now. If not, a sweep is due.
func (o *Output) eager() bool {
	n := o.node
	if !o.Eager.Load() || o.err != nil {
		return false
	}
	if o.eagerAt = max(o.eagerAt, n.now) + eagerInterval; o.eagerAt <= n.now+eagerBurst*eagerInterval {
		return true
	}
	o.Eager.Store(false)
	if o.sweepAt == 0 {
		n.paced = append(n.paced, o)
	}
	o.sweepAt, o.swept = n.now+soon, o.written
	n.wakeAt(o.sweepAt)
	return false
}

// sweep sends what has been waiting in the chunks, and reports whether the
// output stays paced, as one of so many.
func (o *Output) sweep(paced int) bool {
	n := o.node
	if n.now < o.sweepAt {
		n.wakeAt(o.sweepAt)
		return true
	}
	frames, spared, eager := 0, 0, o.Eager.Load()
	o.eachLane(func(l *lane) {
		if l.fresh && !eager {
			spared++ // it is filling chunks by itself, and needs no help
		} else if o.harvest(l) {
			frames++
		}
		l.fresh = false
	})
	longest := 2 * n.cfg.Latency
	if o.saturated {
		// Records are waiting anyway, and small frames would only lengthen the wait.
		// So the spared lanes get time to fill another chunk.
		frames, longest, o.saturated = frames+spared, 8*n.cfg.Latency, false
	}
	switch {
	case eager:
		o.sweepAt = 0
		return false
	case !o.finishing && o.written-o.swept >= eagerBurst:
		o.swept = o.written
		o.sweepAt = n.now + max(soon, min(time.Duration(frames*paced)*sweepCost, longest))
	default:
		// A record published just now may have missed both the sweep and the
		// flag. One more sweep finds it.
		o.Eager.Store(true)
		o.sweepAt = n.now + soon
	}
	n.wakeAt(o.sweepAt)
	return true
}

// batch lets the data of this critical section wait for more.
func (o *Output) batch() {
	n := o.node
	high, _ := n.cfg.Gate.Marks()
	n.batching = min(batchBytes, high/2, o.share.Limit()*n.bufferSize/4)
}
