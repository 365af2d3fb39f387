package driver

import (
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
)

func (f *findings) measureQueries(m metrics) {
	if f.Queries == 0 {
		return
	}
	m["exchanges"] = m["rate"] / float64(f.QuerySize)
	delete(m, "pause")
	var slowest []time.Duration // of each cancel's ends, on any node
	for _, r := range f.reports {
		if r.Queries == nil {
			continue
		}
		for i, took := range r.Queries.Cancels {
			if i == len(slowest) {
				slowest = append(slowest, 0)
			}
			slowest[i] = max(slowest[i], took)
		}
		if heap := r.Queries.Heap; len(heap) == 2 {
			m["heap"], m["heap-growth"] = max(m["heap"], float64(heap[1])), max(m["heap-growth"], float64(heap[1]-heap[0]))
		}
	}
	if _, whole := m["elapsed"]; !whole { // a node may not know that the time ran out
		delete(m, "heap")
		delete(m, "heap-growth")
	}
	if len(slowest) > 0 {
		times := measure.NewLatencies()
		times.Add(slowest...)
		m["cancels"], m["cancel-p99"] = float64(len(slowest)), times.Percentile(99).Seconds()
	}
}
