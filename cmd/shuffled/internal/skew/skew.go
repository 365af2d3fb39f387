// Package skew tells whether one worker of a keyed job had far more than its share
// of the records, and which key is to blame.
//
// It keeps an even sample of the whole job, at a cost that vanishes as the job
// grows. What is hot just now is left to package admin.
package skew

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	sampleSize = 4096
	// shownLen is how many bytes of a key are kept, which makes a pick two cache lines.
	shownLen = 116
	// farMore is the multiple of its share from which a worker is named.
	farMore = 1.5
	// minRecords is the least that is worth a remark.
	minRecords = 50
)

// A Sample is a reservoir of records' keys and workers. Its zero value is ready,
// and it belongs to one goroutine.
type Sample struct {
	picks  []pick
	skip   int64   // records until the next pick
	weight float64 // of Li's Algorithm L, by which the skips grow
}

type pick struct {
	id     uint64 // of the whole key
	worker int16
	length int16 // of what is shown
	shown  [shownLen]byte
}

// Wants counts a record, and reports whether it should be given to Add.
func (s *Sample) Wants() bool {
	s.skip--
	return s.skip < 0
}

// Add takes the record that Wants has asked for.
func (s *Sample) Add(key []byte, worker int) {
	i := len(s.picks)
	if i < sampleSize {
		s.picks, s.weight = append(s.picks, pick{}), 1
	} else {
		i = rand.IntN(sampleSize)
	}
	p := &s.picks[i]
	p.id, p.worker, p.length = xxhash.Sum64(key), int16(worker), int16(copy(p.shown[:], key))
	if len(s.picks) == sampleSize {
		s.weight *= math.Exp(-rand.ExpFloat64() / sampleSize)
		s.skip = int64(rand.ExpFloat64() / -math.Log1p(-s.weight))
	}
}

// Remark names the worker that had far more than its share, if one had.
func (s *Sample) Remark(workers int) string {
	if len(s.picks) < minRecords {
		return ""
	}
	byWorker, busiest := make([]int, workers), int16(0)
	for _, p := range s.picks {
		if byWorker[p.worker]++; byWorker[p.worker] > byWorker[busiest] {
			busiest = p.worker
		}
	}
	// The excess must also be more than chance gives one of so many workers.
	had, share := float64(byWorker[busiest]), float64(len(s.picks))/float64(workers)
	if had < farMore*share || had < share+4*math.Sqrt(share)+2*math.Log(float64(workers)) {
		return ""
	}
	byKey, hottest := map[uint64]int{}, pick{}
	for _, p := range s.picks {
		if p.worker != busiest {
			continue
		}
		if byKey[p.id]++; byKey[p.id] > byKey[hottest.id] {
			hottest = p
		}
	}
	percent := func(count int) string {
		return fmt.Sprintf("%.1f%%", 100*float64(count)/float64(len(s.picks)))
	}
	return fmt.Sprintf("skew: worker %d had about %s of the records, %.1f times its share; its commonest key, %s, had %s",
		busiest, percent(byWorker[busiest]), had/share, show(hottest.shown[:hottest.length]), percent(byKey[hottest.id]))
}

// show quotes a key, which keeps control characters off the terminal, and each
// column of one that has several.
func show(key []byte) string {
	if len(key) == 0 {
		return `the empty key ""`
	}
	var columns []string
	for column := range strings.SplitSeq(string(key), "\x00") {
		columns = append(columns, fmt.Sprintf("%q", column))
	}
	if len(key) == shownLen {
		return strings.Join(columns, ",") + "..."
	}
	return strings.Join(columns, ",")
}
