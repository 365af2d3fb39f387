package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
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

// A shuffledNode is one exchange on the stack under test, with default settings
// but for those that the workload names. Its fields are fixed before any subtask
// runs.
type shuffledNode struct {
	*Job
	node    *transport.Node
	name    string                 // sets its exchanges apart from another job's
	layers  [][]transport.Endpoint // the producers, each stage, and the consumers
	outputs []*transport.Output
	// handedOver[i][c] is closed when consumer c has reached rescale i.
	handedOver [][]chan struct{}
	// tables are the key route's.
	tables []*router.Table
	tasks  []func() error // of the subtasks that have been opened
}

func runShuffled(ctx context.Context, j *Job) error {
	node, err := transport.NewNode(transport.Config{
		Name: j.Node, Listen: j.ListenAddr(), Memory: int64(j.Memory), Latency: j.Latency, TLS: j.TLSConfig,
		SpillDir: folder, Insecure: true, // the scenario says whether there is TLS, between namespaces and hosts too
	})
	if err != nil {
		return err
	}
	n, err := newShuffledNode(j, node, "hop")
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
	if j.Queries > 0 {
		return n.runQueries(ctx)
	}
	if j.other != nil {
		other, err := newShuffledNode(j.other, node, "other-hop")
		if err == nil {
			err = inTurn(ctx, other.openConsumers, other.openProducers)
		}
		if err != nil {
			return err
		}
		n.tasks = other.tasks
	}

	// Under open-first, the start of the run is what tells each node that all have
	// opened the first side.
	begin, opening := func(context.Context) error { return j.Begin() }, time.Now()
	switch j.OpenFirst {
	case scenario.ProducersFirst:
		err = inTurn(ctx, n.openProducers, begin, n.openConsumers)
	case scenario.ConsumersFirst:
		err = inTurn(ctx, n.openConsumers, begin, n.openProducers)
	default:
		err = inTurn(ctx, n.openConsumers, n.openProducers, begin)
	}
	if err != nil {
		return err
	}
	j.opening = j.Clock.Now() - time.Since(opening)
	descriptors := func() int64 { return 0 }
	if j.UsesDisk() {
		descriptors = watchDescriptors(ctx)
	}
	if err := Together(n.tasks...); err != nil {
		return err
	}
	j.peakRSS = measure.PeakRSS() // first, since a snapshot of every channel takes memory
	j.traffic = n.countTraffic()
	j.traffic.Descriptors = descriptors()
	return nil
}

// inTurn stops at the first step that fails.
func inTurn(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func newShuffledNode(j *Job, node *transport.Node, name string) (_ *shuffledNode, err error) {
	n := &shuffledNode{Job: j, node: node, name: name}
	for _, layer := range j.Layers() {
		var endpoints []transport.Endpoint
		for i, node := range layer.Nodes() {
			endpoints = append(endpoints, transport.Endpoint{Node: node, Subtask: i})
		}
		n.layers = append(n.layers, endpoints)
	}
	if n.Route != scenario.Key {
		return n, nil
	}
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
	return n, nil
}

func (n *shuffledNode) add(task func() error, err error) error {
	n.tasks = append(n.tasks, task)
	return err
}

// openConsumers opens the consumers that are there at the start, and the stages.
func (n *shuffledNode) openConsumers(ctx context.Context) error {
	if n.Storage == scenario.Keep {
		return n.openReplays(ctx)
	}
	for _, s := range n.Sinks {
		if err := n.add(n.openConsumer(ctx, s)); err != nil {
			return err
		}
	}
	for i, stage := range n.Stages {
		for _, subtask := range stage.On(n.Node) {
			if err := n.add(n.openStage(ctx, i+1, subtask)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *shuffledNode) openProducers(ctx context.Context) error {
	for _, s := range n.Sources {
		if err := n.add(n.openProducer(ctx, s)); err != nil {
			return err
		}
	}
	return nil
}

// exchange names the edge that leads to a layer, of which the producers are the 0th.
func (n *shuffledNode) exchange(layer int) string { return fmt.Sprint(n.name, "-", layer) }

// openOutput opens the output of a layer's subtask, which leads to the next layer.
func (n *shuffledNode) openOutput(ctx context.Context, layer, subtask int) (*transport.Output, error) {
	first, end := 0, n.Active
	if layer < len(n.Stages) {
		end = len(n.layers[layer+1])
	}
	if n.Pointwise() {
		first, end = router.Pointwise(subtask, n.Producers.Count(), n.Consumers.Count())
	}
	out, err := n.node.OpenOutput(ctx, transport.OutputConfig{
		Exchange: n.exchange(layer + 1), Subtask: subtask, Producers: len(n.layers[layer]), To: n.layers[layer+1][first:end],
		Compression: compressions[n.Compress], Reroute: n.Reroute, Storage: storages[n.Storage],
	})
	if err == nil {
		n.outputs = append(n.outputs, out)
	}
	return out, err
}

func (n *shuffledNode) openInput(ctx context.Context, layer, subtask int) (*transport.Input, error) {
	first, end := n.producersOf(subtask)
	if n.Reshuffles() {
		end = len(n.layers[layer-1])
	}
	return n.node.OpenInput(ctx, transport.InputConfig{
		Exchange: n.exchange(layer), Subtask: subtask, FirstProducer: first, Producers: end - first, Events: n.hasEvents(),
	})
}

func (n *shuffledNode) hasEvents() bool {
	return n.Checkpoint > 0 || len(n.handedOver) > 0 || n.OpenFirst != ""
}

func (n *shuffledNode) countTraffic() Traffic {
	t := Traffic{UnsentLimit: watermark.DefaultHigh + oneBatch}
	for _, p := range n.node.Stats().Peers {
		t.Unsent = max(t.Unsent, int64(p.PeakUnsent))
	}
	for _, out := range n.outputs {
		stats := out.Stats()
		t.Rerouted += stats.Rerouted
		t.Spilled += stats.Spilled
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
