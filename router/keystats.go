package router

import (
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/hotkeys"
)

const (
	sampleSize = 2048
	sampleGap  = 256
	hotKeys    = 10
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
	keys   *hotkeys.Sampler
}

func newKeyStats(groups int) *keyStats {
	return &keyStats{groups: make([]atomic.Uint64, groups), keys: hotkeys.New(sampleSize, sampleGap)}
}

func (s *keyStats) add(group int, key []byte) {
	s.groups[group].Add(1)
	if s.keys.Wants() {
		s.keys.Add(key, group)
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
	sample := w.counts.keys.Sample()
	for _, e := range hotkeys.Top(hotKeys, sample) {
		// Any key may be picked once, so all but one of the records behind that pick are left out.
		stats.Hot = append(stats.Hot, HotKey{e.Key, uint64(e.Records - sample.Gap + 1)})
	}
	return stats
}
