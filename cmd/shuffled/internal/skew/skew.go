// Package skew tells whether one worker of a keyed job had far more than its share
// of the records, and which key is to blame.
package skew

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/shuffled/shuffled/internal/hotkeys"
)

const (
	// farMore is the multiple of its share from which a worker is named.
	farMore = 1.5
	// minRecords is the least that is worth a remark.
	minRecords = 50
)

// NewSampler returns a sampler for all of a job's keys, whose owners are workers.
func NewSampler() *hotkeys.Sampler { return hotkeys.New(8192, 1024) }

// Remark names the worker that had far more than its share, if one had.
func Remark(s hotkeys.Sample, workers int) string {
	if len(s.Picks) < minRecords {
		return ""
	}
	byWorker := make([]int, workers)
	for _, p := range s.Picks {
		byWorker[p.Owner]++
	}
	busiest, all := slices.Index(byWorker, slices.Max(byWorker)), float64(len(s.Picks))
	// The excess must also be more than chance gives one of so many workers.
	had, share := float64(byWorker[busiest]), all/float64(workers)
	if had < farMore*share || had < share+4*math.Sqrt(share)+2*math.Log(float64(workers)) {
		return ""
	}
	its := slices.DeleteFunc(slices.Clone(s.Picks), func(p hotkeys.Pick) bool { return p.Owner != busiest })
	hottest := hotkeys.Top(1, hotkeys.Sample{Picks: its, Gap: 1})[0]
	return fmt.Sprintf("skew: worker %d had about %.1f%% of the records, %.1f times its share; its commonest key, %s, had %.1f%%",
		busiest, 100*had/all, had/share, show(hottest.Pick), 100*float64(hottest.Records)/all)
}

// show quotes a key, which keeps control characters off the terminal, and each
// column of one that has several.
func show(p hotkeys.Pick) string {
	if p.Key == "" {
		return `the empty key ""`
	}
	var columns []string
	for column := range strings.SplitSeq(p.Key, "\x00") {
		columns = append(columns, fmt.Sprintf("%q", column))
	}
	if p.Cut {
		return strings.Join(columns, ",") + "..."
	}
	return strings.Join(columns, ",")
}
