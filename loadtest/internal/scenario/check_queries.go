package scenario

import "cmp"

const (
	maxQuerySubtasks = 1 << 16 // open at once
	maxQuerySize     = 1 << 24
)

// checkQueries refuses what a run of many short exchanges would ignore.
func (w *Workload) checkQueries() *flaw {
	if w.Queries == 0 {
		return cmp.Or(must(w.QuerySize == 0, "query-size", "needs queries"), must(w.CancelEvery == 0, "cancel-every", "needs queries"))
	}
	producers := w.Producers.Count()
	lacks := func(ok bool, setting string) *flaw { return must(ok, setting, "cannot be combined with queries") }
	return cmp.Or(
		within("queries", w.Queries, 1, maxQuerySubtasks/(producers+w.Consumers.Count())),
		must(w.QuerySize > 0 && w.QuerySize <= maxQuerySize && w.QuerySize%producers == 0, "query-size",
			"must be a multiple of the %d producers, up to %d", producers, maxQuerySize),
		within("cancel-every", w.CancelEvery, 0, 1<<30),
		must(w.Stack == Shuffled && w.Route == Rebalance, "queries", "need route: rebalance, on the shuffled stack"),
		must(len(w.Producers) == 1 && len(w.Consumers) == 1, "queries", "need the producers on one node and the consumers on one node"),
		lacks(w.MaxSize == 0, "max-size"), lacks(w.LargeSize == 0, "large-size"), lacks(w.OpenFirst == "", "open-first"),
		lacks(len(w.Pace) == 0, "pace"), lacks(w.CommitEvery == 0, "commit-every"), lacks(w.Checkpoint == 0, "checkpoint"),
		lacks(len(w.Faults) == 0, "faults"),
	)
}
