package driver

import (
	"fmt"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// verify compares what the consumers got with what the route promises, and adds
// the differences to v. It makes every record's ID, size and key again, so the
// nodes are spared that work.
//
// On every route, each channel keeps its order. A bound record must be at its
// own consumer, which makes that the order of each key too.
func (f *findings) verify(v *measure.Verdict) error {
	for _, c := range f.consumers {
		v.Damaged += c.Damaged
	}
	if f.Reroute {
		f.verifyJournals(v)
		return nil
	}
	for i := 0; !f.Reshuffles() && i < len(f.consumers); i++ {
		v.Reordered += f.consumers[i].Behind
	}
	for _, r := range f.reports {
		if r.Keys != nil {
			v.Reordered += r.Keys.Reordered
		}
	}
	v.Reordered += f.crossedBarriers()
	if route := f.LastRoute(); f.Spread || route != scenario.Key && route != scenario.Bucket {
		return f.verifyUnkeyed(v)
	}
	want, err := f.ownTallies()
	for i := range want {
		v.Compare(want[i], f.consumers[i].Tally)
	}
	return err
}

// crossedBarriers counts records that were read, or listed as overtaken, on the wrong side of a checkpoint.
func (f *findings) crossedBarriers() (n uint64) {
	copies := uint64(1)
	if f.Route == scenario.Broadcast {
		copies = uint64(len(f.consumers))
	}
	for i := range f.Checkpoints() {
		written, read := uint64(0), f.overtaken(i)
		for _, p := range f.producers {
			if i < len(p.Barriers) {
				written += copies * p.Barriers[i]
			}
		}
		for _, c := range f.consumers {
			if i < len(c.Barriers) {
				read += c.Barriers[i].Before
			}
		}
		n += max(written, read) - min(written, read)
	}
	return n
}

// owners returns each key's consumer at first and after each rescale.
func (f *findings) owners() (byTable [][]int32, err error) {
	fill := func(owner func(key int) int) {
		owners := make([]int32, f.Keys)
		for key := range owners {
			owners[key] = int32(owner(key))
		}
		byTable = append(byTable, owners)
	}
	switch f.LastRoute() {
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

// ownTallies returns the records of each consumer's own keys.
func (f *findings) ownTallies() ([]measure.Tally, error) {
	population, err := f.Population()
	if err != nil {
		return nil, err
	}
	owners, err := f.owners()
	if err != nil {
		return nil, err
	}
	want := make([]measure.Tally, len(f.consumers))
	for _, p := range f.producers {
		if len(p.Switches) != len(owners)-1 {
			return nil, fmt.Errorf("producer %d made %d of %d rescales", p.Subtask, len(p.Switches), len(owners)-1)
		}
		id := measure.FirstID(p.Subtask)
		for i, end := range append(p.Switches, p.Records) {
			for owner := owners[i]; id.Seq() < end; id++ {
				want[owner[population.Key(id)]].Add(id, population.Size(id))
			}
		}
	}
	return want, nil
}

// verifyUnkeyed leaves it to each consumer to notice a producer that is not its own.
func (f *findings) verifyUnkeyed(v *measure.Verdict) error {
	population, err := f.Population()
	if err != nil {
		return err
	}
	var want, got measure.Tally
	for _, p := range f.producers {
		for id := measure.FirstID(p.Subtask); id.Seq() < p.Records; id++ {
			want.Add(id, population.Size(id))
		}
	}
	for _, c := range f.consumers {
		if got.Merge(c.Tally); f.Route == scenario.Broadcast {
			v.Compare(want, c.Tally)
		}
	}
	if f.Route != scenario.Broadcast {
		v.Compare(want, got)
	}
	return nil
}
