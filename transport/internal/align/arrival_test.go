package align

import (
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

func TestABarrierOvertakesOnceItIsTheNextOnEveryLane(t *testing.T) {
	racer := func(value int64, due time.Duration) *wire.Event {
		return &wire.Event{Type: wire.EventBarrier, Value: value, Overtakes: true, Due: due}
	}
	end, nothing := &wire.Event{}, (*wire.Event)(nil)
	for name, c := range map[string]struct {
		lanes     []*wire.Event
		overtakes bool
		due       time.Duration
	}{
		"at the earliest time":  {[]*wire.Event{racer(1, 9), racer(1, 5), racer(1, 7)}, true, 5},
		"beside a lane's end":   {[]*wire.Event{end, racer(1, 3)}, true, 3},
		"not before it is here": {lanes: []*wire.Event{racer(1, 0), nothing}},
		"not past another":      {lanes: []*wire.Event{racer(2, 0), racer(1, 0)}},
		"not unless all allow":  {lanes: []*wire.Event{racer(1, 0), {Type: wire.EventBarrier, Value: 1}}},
		"not without a barrier": {lanes: []*wire.Event{end, end}},
	} {
		a := new(Barriers).Arrival(len(c.lanes))
		for _, e := range c.lanes {
			if e == end {
				a.End()
			} else if e != nothing {
				a.Barrier(e)
			}
		}
		if due, overtakes := a.Due(); overtakes != c.overtakes || overtakes && due != c.due {
			t.Errorf("%s: got %v at %v", name, overtakes, due)
		}
	}
}
