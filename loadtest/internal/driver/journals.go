package driver

import (
	"slices"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

// processed is what one node's consumers say that they did under rerouting. The
// stack has no part in it.
type processed struct {
	journal measure.Spans // made durable, and then confirmed
	taken   measure.Spans // not yet durable when the node was killed
}

func (f *findings) compareSpans(got measure.Spans) (v measure.Verdict) {
	var sent []uint64
	for _, p := range f.producers {
		sent = append(sent, p.Records)
	}
	v.CompareSpans(sent, got)
	return v
}

// verifyJournals holds rerouting to its promise. Every record must be in some
// journal, and may come again only after a consumer that had it was killed.
func (f *findings) verifyJournals(v *measure.Verdict) {
	var durable, surviving measure.Spans
	for node, p := range f.processed {
		if durable = append(durable, p.journal...); f.Kills(node) {
			v.Repeated += f.compareSpans(slices.Concat(p.journal, p.taken)).Repeated
		} else {
			surviving = append(surviving, p.journal...)
		}
	}
	all := f.compareSpans(durable)
	v.Lost, v.Damaged = v.Lost+all.Lost, v.Damaged+all.Damaged
	v.Repeated += f.compareSpans(surviving).Repeated
}

// measureRepeats counts the work that was done twice, also as time at the rate
// that the killed consumers had.
func (f *findings) measureRepeats(m metrics) {
	if !f.Reroute {
		return
	}
	var all measure.Spans
	for _, p := range f.processed {
		all = slices.Concat(all, p.journal, p.taken)
	}
	var rate float64
	for _, kill := range f.Schedule(scenario.DoKill) {
		for _, c := range f.reports[kill.Node].Consumers {
			rate += c.Timeline.Rate(max(kill.At-formerly, 0), kill.At)
		}
	}
	m["repeated"] = float64(f.compareSpans(all).Repeated)
	m["rewind"] = m["repeated"] / rate
}
