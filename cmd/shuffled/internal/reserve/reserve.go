// Package reserve keeps a little of a node's pool from its jobs, so that a node that
// they have filled can still answer. Those who need it take turns.
package reserve

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/shuffled/shuffled/transport"
)

// The buffers that an input needs in order to open, and an output with one consumer.
var (
	InputBuffers  = transport.InputConfig{}.MinBuffers()
	OutputBuffers = transport.OutputConfig{To: make([]transport.Endpoint, 1)}.MinBuffers()
)

// An Opener is a node, or memory that is reserved on it.
type Opener interface {
	OpenInput(context.Context, transport.InputConfig) (*transport.Input, error)
	OpenOutput(context.Context, transport.OutputConfig) (*transport.Output, error)
}

// A Reserve is safe for concurrent use. A nil one keeps nothing back.
type Reserve struct {
	memory   *transport.Reservation
	lendable *semaphore.Weighted // buffers
}

// Keep sets buffers aside. Close the reserve before the node.
func Keep(ctx context.Context, node *transport.Node, buffers int) (*Reserve, error) {
	memory, err := node.Reserve(ctx, make([]transport.InputConfig, (buffers+InputBuffers-1)/InputBuffers), nil)
	if err != nil {
		return nil, err
	}
	return &Reserve{memory, semaphore.NewWeighted(int64(buffers))}, nil
}

// Lend calls open, which opens subtasks that need so many buffers and will soon be closed.
// If the node's pool has no room, it waits its turn for the reserve and calls open again.
// Call giveBack once the subtasks are closed.
func (r *Reserve) Lend(ctx context.Context, node *transport.Node, buffers int, open func(Opener) error) (giveBack func(), err error) {
	err = open(node)
	if r == nil || !errors.Is(err, transport.ErrMemory) {
		return func() {}, err
	}
	if late := r.lendable.Acquire(ctx, int64(buffers)); late != nil {
		return nil, fmt.Errorf("%w: %w", late, err)
	}
	giveBack = func() { r.lendable.Release(int64(buffers)) }
	if err = open(r.memory); err != nil {
		giveBack()
		return nil, err
	}
	return giveBack, nil
}

// Close gives the memory up.
func (r *Reserve) Close() { r.memory.Close() }
