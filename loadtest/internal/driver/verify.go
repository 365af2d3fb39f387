package driver

import (
	"fmt"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
	"github.com/shuffled/shuffled/router"
)

// verify compares what the consumers got with what the route promises. It makes
// every record's ID, size and key again, so the nodes are spared that work.
//
// On every route, each channel keeps its order. A bound record must be at its
// own consumer, which makes that the order of each key too.
func (f *findings) verify() (v measure.Verdict, err error) {
	for _, c := range f.consumers {
		v.Damaged += c.Damaged
	}
	if f.Reroute {
		var sent []uint64
		for _, p := range f.producers {
			sent = append(sent, p.Records)
		}
		v.CompareSpans(sent, f.journal)
		return v, nil
	}
	for _, c := range f.consumers {
		if len(c.Tallies) != len(f.producers) {
			return v, fmt.Errorf("consumer %d reported on %d of %d producers", c.Subtask, len(c.Tallies), len(f.producers))
		}
	}
	for _, r := range f.reports {
		if r.Keys != nil {
			v.Reordered += r.Keys.Reordered
		}
	}
	population, err := f.Population()
	if err != nil {
		return v, err
	}
	owners, err := f.owners()
	if err != nil {
		return v, err
	}
	for _, p := range f.producers {
		if owners == nil {
			f.verifyUnkeyed(&v, p, population)
		} else if err := f.verifyKeyed(&v, p, population, owners); err != nil {
			return v, err
		}
	}
	return v, nil
}

// owners returns each key's consumer at first and after each rescale, or nil on
// a route that takes no notice of keys.
func (f *findings) owners() (byTable [][]int32, err error) {
	fill := func(owner func(key int) int) {
		owners := make([]int32, f.Keys)
		for key := range owners {
			owners[key] = int32(owner(key))
		}
		byTable = append(byTable, owners)
	}
	switch f.Route {
	case scenario.Bucket:
		fill(func(key int) int { return worker.BucketOwner(key, len(f.consumers)) })
	case scenario.Key:
		tables, err := f.Tables()
		if err != nil {
			return nil, err
		}
		for _, t := range tables {
			fill(func(key int) int { return t.Owner(scenario.GroupOf(key)) })
		}
	}
	return byTable, nil
}

func (f *findings) verifyKeyed(v *measure.Verdict, p worker.Produced, population *scenario.Population, owners [][]int32) error {
	if len(p.Switches) != len(owners)-1 {
		return fmt.Errorf("producer %d made %d of %d rescales", p.Subtask, len(p.Switches), len(owners)-1)
	}
	want, id := make([]measure.Tally, len(f.consumers)), measure.FirstID(p.Subtask)
	for i, end := range append(p.Switches, p.Records) {
		for owner := owners[i]; id.Seq() < end; id++ {
			want[owner[population.Key(id)]].Add(id, population.Size(id))
		}
	}
	for i, c := range f.consumers {
		v.Compare(want[i], c.Tallies[p.Subtask])
	}
	return nil
}

func (f *findings) verifyUnkeyed(v *measure.Verdict, p worker.Produced, population *scenario.Population) {
	var want, got measure.Tally
	for id := measure.FirstID(p.Subtask); id.Seq() < p.Records; id++ {
		want.Add(id, population.Size(id))
	}
	first, end := 0, len(f.consumers)
	if f.Pointwise() {
		first, end = router.Pointwise(p.Subtask, len(f.producers), len(f.consumers))
	}
	for i, c := range f.consumers {
		switch tally := c.Tallies[p.Subtask]; {
		case f.Route == scenario.Broadcast:
			v.Compare(want, tally)
		case i < first || i >= end:
			v.Damaged += tally.Count
		default:
			got.Merge(tally)
		}
	}
	if f.Route != scenario.Broadcast {
		v.Compare(want, got)
	}
}
