package worker

import (
	"context"
	"fmt"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/watermark"
)

// oneBatch is what may pass the watermark just before it shuts: a full buffer,
// with room for its header and the control frames that go with it.
const oneBatch = buffer.DefaultSize + 1024

var compressions = map[string]transport.Compression{
	"none": transport.NoCompression, "s2": transport.S2, "zstd": transport.Zstd,
}

// A shuffledNode is the stack under test, with default settings but for those
// that the workload names. Its fields are fixed before any subtask runs.
type shuffledNode struct {
	*Job
	node    *transport.Node
	outputs []*transport.Output
	// handedOver[i][c] is closed when consumer c has reached rescale i.
	handedOver [][]chan struct{}
	// tables are the key route's.
	tables []*router.Table
}

func runShuffled(ctx context.Context, j *Job) error {
	node, err := transport.NewNode(transport.Config{
		Name: j.Node, Listen: j.ListenAddr(), Memory: int64(j.Memory), Checksums: j.Checksums, TLS: j.TLSConfig,
	})
	if err != nil {
		return err
	}
	peers, err := j.Meet(node.Addr())
	if err != nil {
		return err
	}
	for name, addr := range peers {
		node.SetPeer(name, addr)
		if err := node.Connect(ctx, name); err != nil {
			return err
		}
	}
	n := &shuffledNode{Job: j, node: node}
	tasks, err := n.open(ctx)
	if err != nil {
		return err
	}
	if err := j.Begin(); err != nil {
		return err
	}
	if err := Together(tasks...); err != nil {
		return err
	}
	j.Traffic = n.traffic()
	return nil
}

// open opens the subtasks that are there at the start, and returns the work of all.
func (n *shuffledNode) open(ctx context.Context) (tasks []func() error, err error) {
	if n.Route == scenario.Key {
		if n.tables, err = n.Tables(); err != nil {
			return nil, err
		}
		for range n.tables[1:] {
			reached := make([]chan struct{}, n.Consumers.Count())
			for c := range reached {
				reached[c] = make(chan struct{})
			}
			n.handedOver = append(n.handedOver, reached)
		}
	}
	add := func(task func() error, failed error) {
		if tasks = append(tasks, task); err == nil {
			err = failed
		}
	}
	for _, s := range n.Sinks {
		add(n.openConsumer(ctx, s))
	}
	for i, stage := range n.Stages {
		for _, subtask := range stage.On(n.Node) {
			add(n.openStage(ctx, i+1, subtask))
		}
	}
	for _, s := range n.Sources {
		add(n.openProducer(ctx, s))
	}
	return tasks, err
}

// exchange names the edge that leads to a layer, of which the producers are the 0th.
func exchange(layer int) string { return fmt.Sprint("hop-", layer) }

// endpoints returns a layer's subtasks from first to end-1.
func (n *shuffledNode) endpoints(layer, first, end int) (to []transport.Endpoint) {
	for i, node := range n.Layers()[layer].Nodes()[first:end] {
		to = append(to, transport.Endpoint{Node: node, Subtask: first + i})
	}
	return to
}

// openOutput opens the output of a layer's subtask, which leads to the next layer.
func (n *shuffledNode) openOutput(ctx context.Context, layer, subtask int) (*transport.Output, error) {
	first, end := 0, n.Active
	if n.Pointwise() {
		first, end = router.Pointwise(subtask, n.Producers.Count(), n.Consumers.Count())
	}
	out, err := n.node.OpenOutput(ctx, transport.OutputConfig{
		Exchange: exchange(layer + 1), Subtask: subtask, To: n.endpoints(layer+1, first, end),
		Compression: compressions[n.Compress], Reroute: n.Reroute,
	})
	if err == nil {
		n.outputs = append(n.outputs, out)
	}
	return out, err
}

func (n *shuffledNode) openInput(ctx context.Context, layer, subtask int) (*transport.Input, error) {
	first, end := 0, n.Producers.Count()
	if n.Pointwise() {
		first, end = router.PointwiseProducers(subtask, n.Producers.Count(), n.Consumers.Count())
	}
	return n.node.OpenInput(ctx, transport.InputConfig{
		Exchange: exchange(layer), Subtask: subtask, FirstProducer: first, Producers: end - first,
		Events: n.Checkpoint > 0 || n.Has(scenario.DoRescale),
	})
}

// openStage opens a subtask that passes each record on.
func (n *shuffledNode) openStage(ctx context.Context, layer, subtask int) (func() error, error) {
	in, err := n.openInput(ctx, layer, subtask)
	if err != nil {
		return nil, err
	}
	out, err := n.openOutput(ctx, layer, subtask)
	if err != nil {
		return nil, err
	}
	return func() error {
		defer in.Close()
		for in.Next() {
			if err := out.Write(0, in.Record()); err != nil {
				return err
			}
		}
		if err := in.Err(); err != nil {
			return err
		}
		return out.Finish(ctx)
	}, nil
}

func (n *shuffledNode) traffic() Traffic {
	t := Traffic{UnsentLimit: watermark.DefaultHigh + oneBatch}
	for _, p := range n.node.Stats().Peers {
		t.Unsent = max(t.Unsent, int64(p.PeakUnsent))
	}
	for _, out := range n.outputs {
		stats := out.Stats()
		t.Rerouted += stats.Rerouted
		for _, c := range stats.Channels {
			if c.Local {
				t.Local += c.Bytes
			} else {
				t.Remote, t.Frames = t.Remote+c.Bytes, t.Frames+c.Frames
			}
		}
	}
	return t
}
