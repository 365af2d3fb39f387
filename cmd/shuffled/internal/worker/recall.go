package worker

import (
	"math"
	"time"
)

// The transport hands back what a stalled consumer has not begun, but only under Reroute, and
// never the batch that it is in. A worker that hangs must strand none but the records in its
// pipe, in any job, so it gives the rest back itself.

// Recall tells the worker that a producer has nothing for its other workers. If the
// process has been silent for a while, the sink gets the producer's records that are
// not yet in its pipe.
func (w *Worker) Recall(producer int) { w.recalls.Store(producer, time.Now()) }

// takeRecalls returns the producers that have recalled their records of late.
func (w *Worker) takeRecalls() map[int]bool {
	asked := map[int]bool{}
	for producer, at := range w.recalls.Range {
		w.recalls.Delete(producer)
		if time.Since(at.(time.Time)) < lull {
			asked[producer.(int)] = true
		}
	}
	return asked
}

// giveBack returns the records that are not in the pipe to the producers that have
// asked for them, and takes no more until release. Those that are in the pipe stay,
// since the process may be at work on them. So do suspects, or the search would start again.
func (a *acker) giveBack() error {
	asked := a.takeRecalls()
	if len(asked) == 0 {
		return nil
	}
	a.held = a.held[:0]
	for _, c := range a.in.Stats().Channels {
		a.held = append(a.held, c.Other)
		if asked[c.Other.Subtask] {
			a.in.Resume(c.Other)
		} else {
			a.in.Pause(c.Other)
		}
	}
	if _, err := a.read(math.MaxInt, math.MaxInt, MaxUnanswered); err != nil {
		return err
	}
	for _, producer := range a.held {
		a.in.Pause(producer)
	}

	var spare []entry
	a.mu.Lock()
	kept := a.queue[:max(a.given, a.suspects)]
	for _, e := range a.queue[len(kept):] {
		if asked[e.producer] && e.crashes == 0 {
			spare, a.size = append(spare, e), a.size-e.cost()
		} else {
			kept = append(kept, e)
		}
	}
	a.queue = kept
	a.meter.Owes(a.owed())
	a.mu.Unlock()
	for i, e := range spare {
		if err := a.sink.Return(firstSpan(spare[i:i+1]), e.Record); err != nil {
			return err
		}
	}
	return nil
}

// release undoes the pauses of giveBack.
func (a *acker) release() {
	for _, producer := range a.held {
		a.in.Resume(producer)
	}
	a.held = a.held[:0]
}
