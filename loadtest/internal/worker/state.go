package worker

import (
	"sync/atomic"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

// keyState is the per-key state of a job that rescales. All consumers share it,
// so that it shows a new owner running ahead of the old one.
type keyState struct {
	producers int
	next      []atomic.Uint64 // by key and producer: the lowest Seq that may follow
	owner     []atomic.Int32  // by key: its last consumer plus one
	moved     []atomic.Bool
	reordered atomic.Uint64
}

func newKeyState(keys, producers int) *keyState {
	return &keyState{
		producers: producers, next: make([]atomic.Uint64, keys*producers),
		owner: make([]atomic.Int32, keys), moved: make([]atomic.Bool, keys),
	}
}

func (k *keyState) update(key int, id measure.ID, consumer int) {
	if k.next[key*k.producers+id.Producer()].Swap(id.Seq()+1) > id.Seq() {
		k.reordered.Add(1)
	}
	if me := int32(consumer + 1); k.owner[key].Load() != me && k.owner[key].Swap(me) != 0 {
		k.moved[key].Store(true)
	}
}

func (k *keyState) moves() *KeyMoves {
	m, groups := &KeyMoves{Reordered: k.reordered.Load()}, map[int]bool{}
	for key := range k.owner {
		if k.owner[key].Load() != 0 {
			m.Seen++
		}
		if k.moved[key].Load() {
			m.Moved++
			groups[scenario.GroupOf(key)] = true
		}
	}
	m.Groups = len(groups)
	return m
}

// A commit plays a table writer, which collects a set number of records and
// then writes one batch for each key among them.
type commit struct {
	every            int
	number           uint32   // of the commit being collected, from 1
	lastIn           []uint32 // by key, the last commit that had it
	pending, keys    int
	records, batches uint64 // of finished commits
}

func newCommit(keys, every int) *commit {
	return &commit{every: every, number: 1, lastIn: make([]uint32, keys)}
}

func (c *commit) add(key int) {
	if c.lastIn[key] != c.number {
		c.lastIn[key] = c.number
		c.keys++
	}
	if c.pending++; c.pending == c.every {
		c.records += uint64(c.pending)
		c.batches += uint64(c.keys)
		c.number, c.pending, c.keys = c.number+1, 0, 0
	}
}
