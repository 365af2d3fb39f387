package worker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/transport"
)

// FolderArg begins the argument that gives a worker a folder to write files in. It is no
// part of an assignment, so whoever calls an agent cannot give it.
const FolderArg = "--folder="

// folder is set before the worker begins.
var folder string

var storages = map[string]transport.Storage{scenario.Spill: transport.Spill, scenario.Keep: transport.Keep}

func (j *Job) checkFolder() error {
	if j.UsesDisk() && folder == "" {
		return errors.New("an agent's nodes write no files, so storage needs all nodes on the driver's host")
	}
	return nil
}

// watchDescriptors returns a function that gives the most files that the process has had open.
func watchDescriptors(ctx context.Context) func() int64 {
	var most atomic.Int64
	go func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			open, _ := os.ReadDir("/proc/self/fd")
			most.Store(max(most.Load(), int64(len(open))))
		}
	}()
	return most.Load
}

// announceKept tells the consumers' nodes, as an engine would, that a producer has finished.
func (n *shuffledNode) announceKept(ctx context.Context, s *Source) error {
	s.stored = n.Clock.Now()
	cfg := transport.OutputConfig{Exchange: "kept", Subtask: s.Subtask}
	for _, node := range slices.Sorted(maps.Keys(n.Consumers)) {
		cfg.To = append(cfg.To, transport.Endpoint{Node: node})
	}
	out, err := n.node.OpenOutput(ctx, cfg)
	if err != nil {
		return err
	}
	defer out.Close()
	return out.Finish(ctx)
}

// openReplays has the node's consumers open once every producer has finished.
func (n *shuffledNode) openReplays(ctx context.Context) error {
	if len(n.Sinks) == 0 {
		return nil
	}
	kept, err := n.node.OpenInput(ctx, transport.InputConfig{Exchange: "kept", Producers: n.Producers.Count(), OpenTimeout: -1})
	return n.add(func() error {
		if kept.Next(); kept.Err() != nil {
			return kept.Err()
		}
		var tasks []func() error
		for _, s := range n.Sinks {
			first, end := n.producersOf(s.Subtask)
			var sources []transport.Source
			for _, p := range n.layers[0][first:end] {
				sources = append(sources, transport.Source{Node: p.Node})
			}
			cfg := transport.InputConfig{Exchange: n.exchange(1), Subtask: s.Subtask, FirstProducer: first, Producers: len(sources)}
			in, err := n.node.OpenReplay(ctx, cfg, sources)
			if err != nil {
				return err
			}
			tasks = append(tasks, func() error { return n.consume(in, s) })
		}
		return Together(tasks...)
	}, err)
}

// runFile is the baseline for Keep: each producer writes its records to a file, unframed, and
// syncs it. Its consumer then reads that.
func runFile(_ context.Context, j *Job) error {
	if _, err := j.Meet(""); err != nil {
		return err
	}
	var tasks []func() error
	for i, s := range j.Sources {
		f, err := os.CreateTemp(folder, "")
		if err != nil {
			return err
		}
		tasks = append(tasks, func() error {
			defer f.Close()
			if err := cmp.Or(sendRaw(s, f), f.Sync()); err != nil {
				return err
			}
			s.stored = j.Clock.Now()
			if _, err := f.Seek(0, 0); err != nil {
				return err
			}
			return receiveRaw(j.Sinks[i], f)
		})
	}
	if err := j.Begin(); err != nil {
		return err
	}
	return Together(tasks...)
}
