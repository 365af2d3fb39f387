package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
	journal   measure.Spans
	links     linkLog
}

// conduct makes one run, and leaves no process behind.
func conduct(ctx context.Context, w *scenario.Workload, o Options) (found *findings, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, w.End()+patience,
		fmt.Errorf("not finished %v after its end; records are stuck", patience))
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
	doomed := slices.ContainsFunc(w.Schedule(scenario.DoKill), func(f scenario.Fault) bool { return f.Node == n.name })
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
	f := &findings{Workload: w, reports: map[string]*worker.Report{}, links: links}
	// Nodes are in the order of their names, and so are subtasks.
	for _, n := range nodes {
		r := n.report
		if len(r.Producers) != w.Producers[n.name] || len(r.Consumers) != w.Consumers[n.name] || r.Latencies == nil {
			return nil, n.blame(errors.New("its report is incomplete"))
		}
		f.reports[n.name] = r
		f.producers = append(f.producers, r.Producers...)
		f.consumers = append(f.consumers, r.Consumers...)
		f.journal = append(f.journal, n.journal...)
	}
	return f, nil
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
