package main

import (
	"errors"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

const groups = 24

// tables say which counter owns each key group, by the number of counters.
var tables = func() map[int]*router.Table {
	before, err := router.NewTable(groups, countersBefore)
	if err != nil {
		panic(err)
	}
	after, _, err := before.Rescale(countersAfter, router.Weights{})
	if err != nil {
		panic(err)
	}
	return map[int]*router.Table{countersBefore: before, countersAfter: after}
}()

// counters returns how many the attempt starts with.
func (t *task) counters() int {
	if t.plan.From.Number < rescaleAt {
		return countersBefore
	}
	return countersAfter
}

// isNew reports whether the task is a counter that waits to join at the rescale.
func (t *task) isNew() bool { return t.stage == "count" && t.subtask >= t.counters() }

// rescale is a counter's part at the rescale's barrier. The old counters tell the next stage that
// there will be more, and send the state of the keys that they lose. In this job only the new one gains any.
func (t *task) rescale() error {
	if t.isNew() {
		return t.receiveState()
	}
	return errors.Join(t.out.SetProducers(rescaleAt, countersAfter), t.sendState())
}

func (t *task) sendState() error {
	out, err := t.node.OpenOutput(t.ctx, transport.OutputConfig{
		Exchange: "state", Subtask: t.subtask, Attempt: t.plan.Attempt, Producers: countersBefore,
		To: placement["count"][countersBefore:], OpenTimeout: -1, // it opens when the barrier has reached it
	})
	if err != nil {
		return err
	}
	defer out.Close()
	for window, words := range t.state.Counts {
		for word, n := range words {
			group, err := router.XXHash().Group([]byte(word), groups)
			if owner := tables[countersAfter].Owner(group); err == nil && owner != t.subtask {
				err = out.Write(owner-countersBefore, encode(row{window, word, n}))
				delete(words, word)
			}
			if err != nil {
				return err
			}
		}
	}
	return out.Finish(t.ctx)
}

func (t *task) receiveState() error {
	in, err := t.openInputs("state")
	if err != nil {
		return err
	}
	for adder := (operator{row: t.add}); in.Next(); {
		if err := adder.take(0, in.Record()); err != nil {
			return err
		}
	}
	return in.Err()
}
