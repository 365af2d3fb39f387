package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport"
)

const (
	maxAttempts = 5
	// patience is how long a node may take to connect before an attempt goes without it.
	patience = 2 * time.Second
)

// errCancelled reaches every end of a cancelled query. Its code tells them not to retry.
var errCancelled = &transport.Cause{Code: 1, Text: "the query was cancelled"}

// run answers the query. The first node coordinates, and gets the answer. After a failure it
// tries again, on the nodes that are left.
func (q query) run(ctx context.Context, nodes []*transport.Node) (answer []row, attempts uint64, err error) {
	for attempts = 1; ; attempts++ {
		p := &plan{query: q, attempt: attempts, nodes: reachable(ctx, nodes)}
		answer, err = p.run(ctx)
		_, ours := errors.AsType[*transport.Cause](err)
		if err == nil || ours || errors.Is(err, transport.ErrMemory) || attempts == maxAttempts {
			return answer, attempts, err
		}
	}
}

// reachable returns the nodes that the coordinator has a link to, and so can tell of an abort.
func reachable(ctx context.Context, nodes []*transport.Node) []*transport.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *transport.Node) bool {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return nodes[0].Connect(ctx, node.Name()) != nil
	})
}

// run makes one attempt, and returns when all its operators have.
func (p *plan) run(ctx context.Context) ([]row, error) {
	// The operators know nothing of ctx. The first failure reaches them, wherever they run and
	// however late they open, as an abort of their exchanges.
	attempt, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	defer context.AfterFunc(attempt, func() { p.abort(context.Cause(attempt)) })()
	defer context.AfterFunc(ctx, func() { fail(errCancelled) })()

	// Every query reserves on the nodes in the same order, so none waits for one that waits for it.
	var fragments []*fragment
	for i := range p.nodes {
		f, err := p.reserve(attempt, i)
		if err != nil {
			return nil, cmp.Or(context.Cause(attempt), err)
		}
		defer f.memory.Close()
		fragments = append(fragments, f)
	}
	var running sync.WaitGroup
	for _, f := range fragments {
		running.Go(func() { f.run(fail) })
	}
	if running.Wait(); attempt.Err() != nil {
		return nil, context.Cause(attempt)
	}
	return fragments[0].answer, nil
}

func (p *plan) abort(reason error) {
	for x := range exchanges {
		_ = p.nodes[0].Abort(p.name(x), p.attempt, reason) // it fails only at a bad name, as the opens then do
	}
}
