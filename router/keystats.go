package router

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/hotkeys"
)

const (
	sampleEvery = 64 // on average; the gaps are random, so that no pattern in the keys hides one
	trackedKeys = 64
	hotKeys     = 10
)

// KeyStats shows skew.
type KeyStats struct {
	// Groups has the records written to each group. It suits [Weights].
	Groups []uint64
	// Hot has the most frequent keys, most frequent first.
	Hot []HotKey
}

// A HotKey is a frequent key.
type HotKey struct {
	Key     string // its first 128 bytes
	Records uint64 // estimated from a sample
}

type keyStats struct {
	groups []atomic.Uint64
	sketch *hotkeys.Sketch
	skip   int // the writer's own
}

func newKeyStats(groups int) *keyStats {
	return &keyStats{groups: make([]atomic.Uint64, groups), sketch: hotkeys.New(trackedKeys), skip: rand.IntN(sampleEvery)}
}

func (s *keyStats) add(group int, key []byte) {
	s.groups[group].Add(1)
	if s.skip--; s.skip < 0 {
		s.skip = rand.IntN(2*sampleEvery - 1)
		s.sketch.Add(key)
	}
}

// Stats returns the counts so far, or nothing without [KeyConfig.Stats]. Any
// goroutine may call it.
func (w *KeyWriter) Stats() KeyStats {
	var stats KeyStats
	if w.counts == nil {
		return stats
	}
	stats.Groups = make([]uint64, len(w.counts.groups))
	for group := range stats.Groups {
		stats.Groups[group] = w.counts.groups[group].Load()
	}
	for _, e := range w.counts.sketch.Top(hotKeys) {
		stats.Hot = append(stats.Hot, HotKey{e.Key, (e.Count - e.Error) * sampleEvery})
	}
	return stats
}
