package worker

import (
	"errors"
	"sync"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/transport"
)

// addCheckpoints has a producer emit the workload's barriers. One that overtakes is emitted on time
// even while a write waits, by way of the output's deadline.
func (n *shuffledNode) addCheckpoints(w *Writer, out *transport.Output, s *Source) {
	times := n.Checkpoints()
	emitDue := func(written uint64) error {
		for i := len(s.barriers); i < len(times) && times[i] <= n.Clock.Now(); i++ {
			s.barriers = append(s.barriers, written)
			err := out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: int64(i + 1), Overtake: n.Overtake})
			if err != nil {
				return err
			}
		}
		out.SetDeadline(time.Time{})
		if i := len(s.barriers); n.Overtake && i < len(times) {
			out.SetDeadline(time.Now().Add(times[i] - n.Clock.Now()))
		}
		return nil
	}
	for _, at := range times {
		w.Cues = append(w.Cues, Cue{at, func() error { return emitDue(s.next.Seq()) }})
	}
	if !n.Overtake {
		return
	}
	write := w.Write
	w.Cues = append(w.Cues, Cue{0, func() error { return emitDue(s.next.Seq()) }})
	w.Recover = func(record []byte, err error) error {
		id, _ := measure.Header(record)
		for errors.Is(err, transport.ErrDeadline) {
			if err := emitDue(id.Seq()); err != nil {
				return err
			}
			err = write(record)
		}
		return err
	}
}

// overtakenCounts has the records that each checkpoint's barriers have listed on one node.
type overtakenCounts struct {
	mu     sync.Mutex
	counts []uint64
}

// add goes through a barrier's list, as an engine would in order to save it.
func (o *overtakenCounts) add(e *transport.Event) {
	var records uint64
	for range e.Overtaken() {
		records++
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.counts) < int(e.Value) {
		o.counts = append(o.counts, 0)
	}
	o.counts[e.Value-1] += records
}
