package transport

import (
	"context"

	"github.com/shuffled/shuffled/buffer"
)

// A Reservation is memory that a node has set aside for some subtasks. A subtask that is closed
// gives its part back, so a retry can use the same reservation. If the pool is full, that open
// (or SetConsumers under Reroute) waits for the closed subtask's last frames and batches to be released. The methods are safe
// for concurrent use.
type Reservation struct {
	node    *Node
	buffers *buffer.Reservation
}

// Reserve waits, in turn with other callers, until the pool can guarantee the minimums of all
// the given subtasks at once. Opened through the reservation, they are then never refused for
// memory. It fails with [ErrMemory] only if the whole pool is too small.
//
// Reserve all that a query has on a node in one call, since queries that each hold a part can
// wait for each other for ever. For the same reason, go through the nodes in a fixed order.
func (n *Node) Reserve(ctx context.Context, inputs []InputConfig, outputs []OutputConfig) (*Reservation, error) {
	need := len(inputs) * InputConfig{}.MinBuffers()
	for i := range outputs {
		if err := outputs[i].checkMemory(); err != nil {
			return nil, err
		}
		need += outputs[i].minBuffers(n.bufferSize)
	}
	ctx, done := n.untilClosed(ctx)
	defer done()
	buffers, err := n.pool.Reserve(ctx, need)
	if err != nil {
		return nil, err
	}
	return &Reservation{n, buffers}, nil
}

// untilClosed returns a context that also ends with the node.
func (n *Node) untilClosed(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unbind := context.AfterFunc(n.ctx, func() { cancel(ErrClosed) })
	return ctx, func() {
		unbind()
		cancel(nil)
	}
}

// OpenInput is [Node.OpenInput] with the reserved memory.
func (r *Reservation) OpenInput(ctx context.Context, cfg InputConfig) (*Input, error) {
	return r.node.openInput(ctx, cfg, reserved{r, ctx}, nil)
}

// OpenOutput is [Node.OpenOutput] with the reserved memory.
func (r *Reservation) OpenOutput(ctx context.Context, cfg OutputConfig) (*Output, error) {
	return r.node.openOutput(ctx, cfg, reserved{r, ctx})
}

// reserved is a reservation as one subtask's supply of memory.
type reserved struct {
	*Reservation
	ctx context.Context
}

func (r reserved) Open(minimum int) (*buffer.Share, error) {
	ctx, done := r.node.untilClosed(r.ctx)
	defer done()
	return r.buffers.Open(ctx, minimum)
}

// Close gives back the memory that is not in use. Subtasks that are open keep theirs until
// they end. It returns nil, and may be called again.
func (r *Reservation) Close() error {
	r.buffers.Close()
	return nil
}
