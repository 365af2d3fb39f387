package main

import (
	"context"
	"sync"

	"github.com/shuffled/shuffled/transport"
)

// The exchanges. Each node has a producer and a consumer of each, but only the coordinator
// consumes sums.
//
//	      ┌─ build ─┐
//	scan ─┤         ├─ join ── joined ── sum ── sums ── merge
//	      └─ probe ─┘
const (
	build  = iota // customers, by id
	probe         // orders, by customer
	joined        // cities and amounts, by city
	sums          // cities and revenues, sorted
)

var exchanges = [...]string{build: "build", probe: "probe", joined: "joined", sums: "sums"}

// A plan is one attempt at a query. A node's subtasks have its index.
type plan struct {
	query
	attempt uint64
	nodes   []*transport.Node
}

func (p *plan) name(exchange int) string { return p.id + "/" + exchanges[exchange] }

// A fragment is one node's part of a plan.
type fragment struct {
	*plan
	index   int
	inputs  []transport.InputConfig // by exchange
	outputs []transport.OutputConfig
	memory  *transport.Reservation
	answer  []row // on the coordinator
}

// reserve waits until a node has the memory for all of its fragment.
func (p *plan) reserve(ctx context.Context, index int) (f *fragment, err error) {
	var all []transport.Endpoint
	for i, node := range p.nodes {
		all = append(all, transport.Endpoint{Node: node.Name(), Subtask: i})
	}
	f = &fragment{plan: p, index: index}
	for x := range exchanges {
		f.inputs = append(f.inputs, transport.InputConfig{Exchange: p.name(x), Attempt: p.attempt, Subtask: index, Producers: len(all)})
		f.outputs = append(f.outputs, transport.OutputConfig{Exchange: p.name(x), Attempt: p.attempt, Subtask: index, To: all})
	}
	if f.outputs[sums].To = all[:1]; index > 0 {
		f.inputs = f.inputs[:sums]
	}
	// One scan feeds both sides of the join, which reads no order until it has every customer.
	// They would wait for each other for ever, unless all the scan's orders can wait in between.
	f.outputs[probe].RunAhead = encodedSize(p.orders/len(all)+1, len(all))

	f.memory, err = p.nodes[index].Reserve(ctx, f.inputs, f.outputs)
	return f, err
}

// run opens the fragment's subtasks and runs its operators. It reports each failure at once.
func (f *fragment) run(fail func(error)) {
	ctx := context.Background()
	var (
		in  [len(exchanges)]*transport.Input
		out [len(exchanges)]*transport.Output
		err error
	)
	for x, cfg := range f.inputs {
		if in[x], err = f.memory.OpenInput(ctx, cfg); err != nil {
			fail(err)
			return
		}
		defer in[x].Close()
	}
	for x, cfg := range f.outputs {
		if out[x], err = f.memory.OpenOutput(ctx, cfg); err != nil {
			fail(err)
			return
		}
		defer out[x].Close()
	}

	var operators sync.WaitGroup
	defer operators.Wait()
	start := func(operator func() error) {
		operators.Go(func() {
			if err := operator(); err != nil {
				fail(err)
			}
		})
	}
	start(func() error { return f.scan(ctx, out[build], out[probe]) })
	start(func() error { return join(ctx, in[build], in[probe], out[joined]) })
	start(func() error { return sum(ctx, in[joined], out[sums]) })
	if in[sums] != nil {
		start(func() (err error) {
			f.answer, err = merge(in[sums], len(f.nodes), f.limit)
			return err
		})
	}
}
