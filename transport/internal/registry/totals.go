package registry

import (
	"maps"
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/send"
)

// maxTotals bounds the exchanges that have totals of their own.
const maxTotals = 256

// Totals are the figures of an exchange's subtasks on the node. Package transport documents the fields.
type Totals struct {
	Exchange                                    string
	Written, Confirmed, Rerouted, Spilled, Read uint64
	Blocked                                     send.Blocked
	Idle, Aligning                              time.Duration
	Attempt                                     uint64

	Outputs, Inputs int
	Backlog         uint64
	EventTime       int64
}

// totalsFor returns the name under which an exchange is counted. That never changes.
func (r *Registry) totalsFor(exchange string) string {
	if r.ended[exchange] == nil && len(r.ended) >= maxTotals {
		exchange = ""
	}
	if r.ended[exchange] == nil {
		r.ended[exchange] = &Totals{Exchange: exchange, EventTime: align.NoTime}
	}
	return exchange
}

// figures returns the subtask's part of the totals.
func (s subtask) figures() Totals {
	if s.out != nil {
		o := s.out.Stats(false)
		return Totals{
			Written: o.Records, Confirmed: o.Confirmed, Rerouted: o.Rerouted, Spilled: o.Spilled, Blocked: o.Blocked,
			Outputs: 1, Backlog: o.Backlog.Bytes,
		}
	}
	in := s.in.Stats(false)
	return Totals{Read: in.Records, Idle: in.Idle, Aligning: in.Aligning, Inputs: 1, EventTime: in.EventTime}
}

// addCounts adds what outlives a subtask.
func (t *Totals) addCounts(s *Totals) {
	t.Written += s.Written
	t.Confirmed += s.Confirmed
	t.Rerouted += s.Rerouted
	t.Spilled += s.Spilled
	t.Read += s.Read
	t.Blocked = t.Blocked.Plus(s.Blocked)
	t.Idle += s.Idle
	t.Aligning += s.Aligning
}

func (t *Totals) addLevels(s *Totals) {
	if s.Inputs > 0 && (t.Inputs == 0 || s.EventTime < t.EventTime) {
		t.EventTime = s.EventTime
	}
	t.Outputs += s.Outputs
	t.Inputs += s.Inputs
	t.Backlog += s.Backlog
}

// Totals returns those of each exchange that has had a subtask here, in order of name.
func (r *Registry) Totals() []Totals {
	r.mu.Lock()
	all, open := make(map[string]Totals, len(r.ended)), slices.Collect(maps.Values(r.subtasks))
	for name, t := range r.ended {
		all[name] = *t
	}
	r.mu.Unlock()
	for _, s := range open {
		t, figures := all[s.counted], s.figures()
		t.addCounts(&figures)
		t.addLevels(&figures)
		all[s.counted] = t
	}
	return inOrder(all)
}
