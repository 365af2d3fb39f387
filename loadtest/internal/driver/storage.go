package driver

import (
	"net/netip"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// args is [worker.Args] for a node on this host, with the run's folder if it has one.
func (o Options) args(here netip.Addr, others ...netip.Addr) []string {
	args := worker.Args(here, others...)
	if o.folder != "" {
		args = append(args, worker.FolderArg+o.folder)
	}
	return args
}

// measureStorage takes the writing and the reading apart, where one follows the other.
func (f *findings) measureStorage(m metrics) {
	if !f.UsesDisk() {
		return
	}
	var stored, done time.Duration
	var sent float64
	for _, r := range f.reports {
		m["spilled"] += float64(r.Traffic.Spilled)
		if r.Traffic.Descriptors > 0 {
			m["descriptors"] = max(m["descriptors"], float64(r.Traffic.Descriptors))
		}
	}
	for _, p := range f.producers {
		stored, sent = max(stored, p.Stored), sent+float64(p.Records)
	}
	for _, c := range f.consumers {
		done = max(done, c.Done)
	}
	if stored > 0 {
		m["write-bytes"], m["read-rate"] = sent*f.MeanSize()/stored.Seconds(), sent/(done-stored).Seconds()
	}
}
