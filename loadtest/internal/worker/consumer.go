package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// openConsumer returns a task that reads one input for each of the consumer's
// stays in the exchange.
func (n *shuffledNode) openConsumer(ctx context.Context, s *Sink) (_ func() error, err error) {
	layer, steps := len(n.Stages)+1, n.Steps(s.Subtask)
	var in *transport.Input
	if !steps[0].Absent {
		if in, err = n.openInput(ctx, layer, s.Subtask); err != nil {
			return nil, err
		}
	}
	return func() (err error) {
		if in != nil {
			err = n.consume(in, s)
		}
		for i := 1; i < len(steps) && err == nil; i++ {
			if steps[i].Absent || !steps[i-1].Absent {
				continue
			}
			if err := n.Clock.SleepUntil(ctx, steps[i].At); err != nil {
				return err
			}
			if in, err = n.openInput(ctx, layer, s.Subtask); err == nil {
				s.joined()
				err = n.consume(in, s)
			}
		}
		return err
	}, nil
}

func (n *shuffledNode) consume(in *transport.Input, s *Sink) error {
	defer in.Close()
	for _, f := range n.Schedule(scenario.DoLeave) {
		if n.Route == scenario.Load && *f.Consumer == s.Subtask {
			defer time.AfterFunc(f.At-n.Clock.Now(), in.Leave).Stop()
		}
	}
	if !n.Reroute && !n.hasEvents() && !n.Has(scenario.DoPause) {
		for in.Next() {
			s.Take(in.Record())
		}
		return in.Err()
	}
	pauser := n.newPauser(in, s)
	for in.Next() {
		var err error
		switch e := in.Event(); {
		case e == nil:
			record := in.Record()
			s.Take(record)
			if err = pauser.took(record); err == nil && n.Reroute && in.Buffered() == 0 {
				s.thawed = false
				err = s.Journal() // the next call of Next may confirm the frame
			}
		case e.Kind == transport.EventBarrier:
			err = n.barrier(in, s, e)
		case e.Kind == transport.EventTime:
			s.found.Open = n.Clock.Now()
		}
		if err != nil {
			return err
		}
	}
	return in.Err()
}

func (n *shuffledNode) barrier(in *transport.Input, s *Sink, e *transport.Event) error {
	handover, rescales := router.HandoverOf(e)
	if !rescales {
		n.overtaken.add(e)
		if want := s.aligned(); e.Value != want {
			return fmt.Errorf("consumer %d got barrier %d in place of %d", s.Subtask, e.Value, want)
		}
		return nil
	}
	// The state lies in memory that all consumers share, so it has arrived once
	// its old owner is done with it. This consumer reads on meanwhile: it is for
	// the input to hold back the records.
	reached := n.handedOver[e.Value-1]
	close(reached[s.Subtask])
	if len(handover.Gained) > 0 {
		go func() {
			for _, move := range handover.Gained {
				<-reached[move.From]
			}
			in.Proceed()
		}()
	}
	return nil
}
