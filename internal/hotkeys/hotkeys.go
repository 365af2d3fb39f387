// Package hotkeys finds the most frequent keys of a stream in fixed memory, with
// the space-saving algorithm. Sampling, and scaling counts back up by the
// sampling rate, are left to the caller.
package hotkeys

import (
	"cmp"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// MaxKeyLen is how many bytes of a key are kept. Longer keys are still told
// apart by their whole length.
const MaxKeyLen = 128

// An Entry is a frequent key. It was added between Count-Error and Count times.
type Entry struct {
	Key       string // at most MaxKeyLen bytes
	Truncated bool   // the key was longer
	Count     uint64
	Error     uint64
}

// A Sketch tracks a fixed number of keys. Any key that makes up more than
// 1/capacity of what was added is among them. It is safe for concurrent use.
type Sketch struct {
	mu    sync.Mutex
	slots []slot // guarded by mu; never grows past its first capacity
}

type slot struct {
	id               uint64 // hash of the whole key
	count, inherited uint64
	length           int
	prefix           [MaxKeyLen]byte
}

// New returns a sketch that tracks capacity keys, and at least one. Add scans
// them all, so capacity should be in the tens or low hundreds.
func New(capacity int) *Sketch {
	return &Sketch{slots: make([]slot, 0, max(capacity, 1))}
}

// Add counts one occurrence of key. It neither keeps key nor allocates.
func (s *Sketch) Add(key []byte) {
	id := xxhash.Sum64(key)
	s.mu.Lock()
	defer s.mu.Unlock()

	var rarest *slot
	for i := range s.slots {
		sl := &s.slots[i]
		if sl.id == id {
			sl.count++
			return
		}
		if rarest == nil || sl.count < rarest.count {
			rarest = sl
		}
	}
	if n := len(s.slots); n < cap(s.slots) {
		s.slots = s.slots[:n+1]
		rarest = &s.slots[n]
	}
	// The newcomer may have been evicted before, with up to the rarest key's count.
	rarest.inherited = rarest.count
	rarest.count++
	rarest.id, rarest.length = id, len(key)
	copy(rarest.prefix[:], key)
}

// Top returns up to n keys, those with the highest certain count (Count-Error) first.
func (s *Sketch) Top(n int) []Entry {
	s.mu.Lock()
	slots := slices.Clone(s.slots)
	s.mu.Unlock()

	entries := make([]Entry, len(slots))
	for i := range slots {
		sl := &slots[i]
		entries[i] = Entry{
			Key:       string(sl.prefix[:min(sl.length, MaxKeyLen)]),
			Truncated: sl.length > MaxKeyLen,
			Count:     sl.count,
			Error:     sl.inherited,
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.Count-b.Error, a.Count-a.Error), cmp.Compare(a.Key, b.Key))
	})
	return entries[:min(max(n, 0), len(entries))]
}
