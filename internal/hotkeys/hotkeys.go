// Package hotkeys keeps an even sample of a stream's keys in fixed memory, and finds
// the frequent ones in it. Which share makes a key hot is left to the caller.
package hotkeys

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// MaxKeyLen is how many bytes of a key are kept. Longer keys are still told apart.
const MaxKeyLen = 128

// A Sampler keeps all the keys of a trickle, and ever fewer of a flood. One goroutine
// calls Wants and Add, and any may call Sample and Take.
type Sampler struct {
	size, maxGap int
	skip         int // records until the next call of Add

	mu     sync.Mutex
	sample Sample
}

// A Sample is some keys, each of which stands for Gap records.
type Sample struct {
	Picks []Pick
	Gap   int
}

// A Pick is one record's key.
type Pick struct {
	Key   string // at most MaxKeyLen bytes
	Cut   bool   // the key was longer
	Owner int    // as given to Add
	id    uint64 // of the whole key
}

// New returns a sampler that keeps fewer than size keys, and at least half as many once
// it has had those. It wants one record in maxGap or more, which is a power of two. That
// sets its cost, and how soon after a Take it follows a stream that has slowed down.
func New(size, maxGap int) *Sampler {
	return &Sampler{size: size, maxGap: maxGap, sample: Sample{Gap: 1}}
}

// Wants counts a record, and reports whether its key should be given to Add. The gaps
// are random, so that no pattern in the keys hides one.
func (s *Sampler) Wants() bool {
	s.skip--
	return s.skip < 0
}

// Add takes the key that Wants has asked for, and the number of whatever it goes to.
func (s *Sampler) Add(key []byte, owner int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	picks, gap := s.sample.Picks, s.sample.Gap
	if gap <= s.maxGap || rand.IntN(gap/s.maxGap) == 0 {
		picks = append(picks, Pick{string(key[:min(len(key), MaxKeyLen)]), len(key) > MaxKeyLen, owner, xxhash.Sum64(key)})
	}
	if len(picks) == s.size {
		rand.Shuffle(s.size, func(i, j int) { picks[i], picks[j] = picks[j], picks[i] })
		picks, gap = picks[:s.size/2], 2*gap
	}
	s.sample = Sample{picks, gap}
	s.skip = rand.IntN(2*min(gap, s.maxGap) - 1)
}

// Sample returns a copy of the sample so far.
func (s *Sampler) Sample() Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Sample{slices.Clone(s.sample.Picks), s.sample.Gap}
}

// Take returns the sample so far, and starts another.
func (s *Sampler) Take() Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.sample
	s.sample = Sample{Gap: 1}
	return taken
}

// An Entry is a key with an estimate of its records.
type Entry struct {
	Pick
	Records int
}

// Top returns the n most frequent keys of some samples, the most frequent first.
func Top(n int, samples ...Sample) []Entry {
	byID := map[uint64]Entry{}
	for _, s := range samples {
		for _, p := range s.Picks {
			byID[p.id] = Entry{p, byID[p.id].Records + s.Gap}
		}
	}
	entries := slices.SortedFunc(maps.Values(byID), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.Records, a.Records), cmp.Compare(a.Key, b.Key))
	})
	return entries[:min(n, len(entries))]
}
