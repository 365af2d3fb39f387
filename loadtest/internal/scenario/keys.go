package scenario

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/router"
)

// The tables that can place key groups.
const (
	TableDefault = "default"
	TableLocal   = "local"
	TableFlink   = "flink"
	TableModulo  = "modulo"
)

const (
	// BucketsPerTable splits a key into the table and bucket of the bucket route.
	BucketsPerTable = 16
	// skewSlots is the resolution of a skewed distribution.
	skewSlots = 1 << 20
)

// A Population gives each record its size and key. Both follow from the record's
// ID, so consumers and the verifier know them without being told.
type Population struct {
	size, spread      uint64
	large, largeEvery uint64
	keys              uint64
	hot, hotFor       uint64    // of every skewSlots records, so many have one key, which lasts for so many
	drawn             [][]int32 // by producer, the keys to draw from; nil for all alike
}

// pick spreads consecutive IDs evenly from 0 to n-1.
func pick(id measure.ID, step, n uint64) uint64 {
	hi, _ := bits.Mul64(uint64(id)*step, n)
	return hi
}

// Size returns a record's length.
func (p *Population) Size(id measure.ID) int {
	if p.largeEvery > 0 && pick(id, 0x3c6ef372fe94f82b, p.largeEvery) == 0 {
		return int(p.large)
	}
	return int(p.size + pick(id, 0x6a09e667f3bcc909, p.spread))
}

// Key returns a record's key, from 0 to the workload's Keys-1.
func (p *Population) Key(id measure.ID) int {
	const step = 0x9e3779b97f4a7c15
	if p.hot > 0 && pick(id, 0xa54ff53a5f1d36f1, skewSlots) < p.hot {
		return int(id.Seq() / p.hotFor % p.keys)
	}
	if p.drawn == nil {
		return int(pick(id, step, p.keys))
	}
	from := p.drawn[id.Producer()]
	return int(from[pick(id, step, uint64(len(from)))])
}

// KeyBytes returns a key as the router sees it, in scratch.
func KeyBytes(scratch *[8]byte, key int) []byte {
	binary.LittleEndian.PutUint64(scratch[:], uint64(key))
	return scratch[:]
}

// GroupOf returns a key's group under the default hash.
func GroupOf(key int) int {
	group, _ := router.XXHash().Group(KeyBytes(new([8]byte), key), router.DefaultGroups) // it takes any key
	return group
}

// readerOf returns the producer that reads a group of partitioned input. The
// choice has nothing to do with any table's.
func readerOf(group, producers int) int {
	return int(pick(measure.ID(group), 0xbb67ae8584caa73b, uint64(producers)))
}

// Population returns the sizes and keys of the workload's records.
func (w *Workload) Population() (*Population, error) {
	p := &Population{
		size: uint64(w.Size), spread: uint64(max(w.MaxSize-w.Size, 0)) + 1, keys: uint64(w.Keys),
		large: uint64(w.LargeSize), largeEvery: uint64(w.LargeEvery),
		hot: uint64(w.HotShare * skewSlots), hotFor: uint64(cmp.Or(w.HotFor, math.MaxInt64)),
	}
	if w.Skew == 0 && !w.Partitioned {
		return p, nil
	}
	producers, all := w.Producers.Count(), w.keySlots()
	p.drawn = make([][]int32, producers)
	if w.Partitioned {
		for _, key := range all {
			reader := int(key) % producers
			if w.Route == Key {
				reader = readerOf(GroupOf(int(key)), producers)
			}
			p.drawn[reader] = append(p.drawn[reader], key)
		}
	}
	for i := range p.drawn {
		if !w.Partitioned {
			p.drawn[i] = all
		} else if len(p.drawn[i]) == 0 {
			return nil, fmt.Errorf("producer %d gets none of the %d keys; use more keys or less skew", i, w.Keys)
		}
	}
	return p, nil
}

// keySlots lists the keys, each as often as Zipf's law has it.
func (w *Workload) keySlots() []int32 {
	n := w.Keys
	if w.Skew > 0 {
		n = skewSlots
	}
	weight := func(key int) float64 { return math.Pow(float64(key+1), -w.Skew) }
	var total, sum float64
	for key := range w.Keys {
		total += weight(key)
	}
	slots := make([]int32, 0, n)
	for key := range w.Keys {
		sum += weight(key)
		for len(slots) < int(math.Round(sum/total*float64(n))) {
			slots = append(slots, int32(key))
		}
	}
	return slots
}

// Tables returns the key route's first table, and the one after each rescale.
func (w *Workload) Tables() ([]*router.Table, error) {
	table, err := w.freshTable(w.Active)
	if err != nil {
		return nil, err
	}
	tables := []*router.Table{table}
	for _, f := range w.Schedule(DoRescale) {
		var fresh *router.Table
		if w.Table == TableDefault {
			table, _, err = table.Rescale(f.To, router.Weights{})
		} else if fresh, err = w.freshTable(f.To); err == nil {
			table, _, err = table.Reassign(fresh.Owners(), f.To)
		}
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
	}
	return tables, nil
}

func (w *Workload) freshTable(subtasks int) (*router.Table, error) {
	const groups = router.DefaultGroups
	switch w.Table {
	case TableFlink:
		return router.FlinkTable(groups, subtasks)
	case TableModulo:
		owners := make([]int, groups)
		for g := range owners {
			owners[g] = g % subtasks
		}
		return router.TableOf(owners, subtasks)
	case TableLocal:
		var sources []router.Source
		for _, node := range w.Producers.Nodes() {
			sources = append(sources, router.Source{Node: node})
		}
		for g := range groups {
			s := &sources[readerOf(g, len(sources))]
			s.Groups = append(s.Groups, g)
		}
		return router.LocalTable(groups, w.Consumers.Nodes()[:subtasks], sources)
	}
	return router.NewTable(groups, subtasks)
}
