package scenario

import (
	"cmp"
	"slices"
)

// The kinds of storage, and the stack that is their baseline.
const (
	Spill = "spill"
	Keep  = "keep"
	File  = "file"
)

// UsesDisk reports whether the nodes need a folder.
func (w *Workload) UsesDisk() bool { return w.Storage != "" || w.Stack == File }

func (w *Workload) checkStorage() *flaw {
	if !w.UsesDisk() {
		return nil
	}
	staged := w.Storage == Keep || w.Stack == File
	return cmp.Or(
		oneOf("storage", cmp.Or(w.Storage, Spill), []string{Spill, Keep}),
		must(w.Storage == "" || w.Stack == Shuffled || !slices.Contains(stacks, w.Stack), "storage", "needs the shuffled stack"),
		must(w.Route != Load && w.Route != LoadRescale, "route", "records of a load route are never on disk"),
		must(!staged || w.Records > 0, "records", "must be set, since consumers begin when the producers have finished"),
		must(!staged || len(w.Stages)+len(w.Faults) == 0 && w.OpenFirst == "" && w.Route != LeastBacklog,
			"storage", "consumers that begin afterwards can have no stages, faults, open-first or least-backlog"),
		must(w.Stack != File || w.Route == Forward && len(w.Nodes()) == 1 && w.Largest() == w.Size,
			"stack", "the file stack needs route: forward, one node and records of one size"),
	)
}
