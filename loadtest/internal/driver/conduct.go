package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled/shuffled/loadtest/internal/harness"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

const (
	// patience is how long a run may take beyond its length, to start and drain.
	patience = time.Minute
	// leadTime lets the start reach every node before it is due.
	leadTime = 10 * time.Millisecond
)

// findings are all that one run's nodes and links reported.
type findings struct {
	*scenario.Workload
	reports   map[string]*worker.Report
	producers []worker.Produced // by subtask
	consumers []worker.Consumed
	processed map[string]processed // by node, under rerouting
	links     linkLog
	other     *findings // of the second exchange
}

// conduct makes one run, and leaves no process behind.
func conduct(ctx context.Context, w *scenario.Workload, o Options) (found *findings, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, w.End()+patience,
		fmt.Errorf("not finished %v after its end; records are stuck", patience))
	if w.UsesDisk() {
		if o.folder, err = os.MkdirTemp("", "loadtest-"); err != nil {
			cancel()
			return nil, err
		}
		defer os.RemoveAll(o.folder)
	}
	var nodes []*node
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx) // the nodes' errors follow from it
		}
		cancel()
		for _, n := range nodes {
			n.Close()
		}
	}()
	if nodes, err = startNodes(ctx, w, o); err != nil {
		return nil, err
	}
	addrs, err := assign(nodes, w, o)
	if err != nil {
		return nil, err
	}
	links := &links{Workload: w}
	defer links.close()
	for _, n := range nodes {
		peers, err := links.routes(n.name, addrs)
		if err != nil {
			return nil, err
		}
		if err := n.Send(worker.KindPeers, peers); err != nil {
			return nil, n.blame(err)
		}
	}
	if err := each(nodes, func(n *node) error { return n.Expect(worker.KindReady, nil) }); err != nil {
		return nil, err
	}

	start := time.Now().Add(leadTime)
	for _, n := range nodes {
		start = start.Add(n.roundTrip)
	}
	playing, stop := context.WithCancel(ctx)
	var player errgroup.Group
	player.Go(func() error { return links.play(playing, measure.NewClock(start.UnixNano())) })
	err = each(nodes, func(n *node) error { return n.run(w, start) })
	stop()
	if err = errors.Join(err, player.Wait()); err != nil {
		return nil, err
	}
	return gather(w, nodes, links.log())
}

// each calls f for all nodes at once. It returns on the first failure, when the
// others may be waiting for the node that failed; they end with their processes.
func each(nodes []*node, f func(*node) error) error {
	var tasks []func() error
	for _, n := range nodes {
		tasks = append(tasks, func() error { return n.blame(f(n)) })
	}
	return worker.Together(tasks...)
}

// assign tells each node its part, and returns their addresses.
func assign(nodes []*node, w *scenario.Workload, o Options) (map[string]string, error) {
	keys, err := issue(w)
	if err != nil {
		return nil, err
	}
	addrs := map[string]string{}
	for _, n := range nodes {
		a := keys[n.name]
		a.Node, a.Workload, a.CPUProfile, a.MemProfile = n.name, *w, o.CPUProfiles != "", o.MemProfiles != ""
		if err := n.Send(worker.KindAssign, a); err != nil {
			return nil, n.blame(err)
		}
	}
	for _, n := range nodes {
		var addr string
		if err := n.Expect(worker.KindListening, &addr); err != nil {
			return nil, n.blame(err)
		}
		addrs[n.name] = addr
	}
	return addrs, nil
}

// run starts the node, and receives until it has reported or, if it is to be
// killed, until it has gone.
func (n *node) run(w *scenario.Workload, start time.Time) error {
	if err := n.Send(worker.KindStart, start.Add(n.ahead).UnixNano()); err != nil {
		return err
	}
	doomed := w.Kills(n.name)
	for n.report == nil || doomed {
		m, err := n.Receive()
		switch {
		case n.report != nil && errors.Is(err, harness.ErrGone):
			return nil
		case err != nil:
		case m.Kind == worker.KindJournal:
			var spans measure.Spans
			err = m.Decode(worker.KindJournal, &spans)
			n.journal = append(n.journal, spans...)
		case m.Kind == worker.KindTaken:
			err = m.Decode(worker.KindTaken, &n.taken)
		default:
			err = m.Decode(worker.KindReport, &n.report)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func gather(w *scenario.Workload, nodes []*node, links linkLog) (*findings, error) {
	f := &findings{Workload: w, reports: map[string]*worker.Report{}, processed: map[string]processed{}, links: links}
	if w.Other != nil {
		f.other = &findings{Workload: w.Other, reports: map[string]*worker.Report{}}
	}
	// Nodes are in the order of their names, and so are subtasks.
	for _, n := range nodes {
		if !f.add(n.name, n.report) || f.other != nil && !f.other.add(n.name, n.report.Other) {
			return nil, n.blame(errors.New("its report is incomplete"))
		}
		f.processed[n.name] = n.processed
	}
	return f, nil
}

// add takes in a node's report, if it is complete.
func (f *findings) add(node string, r *worker.Report) bool {
	if r == nil || len(r.Producers) != f.Producers[node] || len(r.Consumers) != f.Consumers[node] || r.Latencies == nil {
		return false
	}
	f.reports[node] = r
	f.producers = append(f.producers, r.Producers...)
	f.consumers = append(f.consumers, r.Consumers...)
	return true
}

func (f *findings) saveProfiles(name string, o Options) error {
	save := func(dir, file string, data []byte) error {
		if dir == "" || len(data) == 0 { // a node that was killed has none
			return nil
		}
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, filepath.Base(file)), data, 0o666)
	}
	for node, r := range f.reports {
		if err := errors.Join(
			save(o.CPUProfiles, name+"."+node+".cpu.pprof", r.CPUProfile),
			save(o.MemProfiles, name+"."+node+".mem.pprof", r.MemProfile),
		); err != nil {
			return err
		}
	}
	return nil
}
