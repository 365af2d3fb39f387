// Package reserve keeps a little of a node's pool from its jobs, so that a node that
// they have filled can still answer.
//
// A pool sets memory aside only for subtasks, so the reserve is held by seats: inputs
// that nothing feeds. Everything else on the node must open through the Reserve,
// which then sees to it that a seat that is given up is not taken by a job.
package reserve

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/shuffled/shuffled/transport"
)

// No config can name this exchange.
const seatExchange = "/reserve"

var seatBuffers = transport.InputConfig{}.MinBuffers()

// A Reserve is safe for concurrent use. A nil one keeps nothing back.
type Reserve struct {
	node     *transport.Node
	lendable *semaphore.Weighted // seats

	mu    sync.Mutex // held through every open
	seats []*transport.Input
	due   int // seats that are not lent, and so should be held
}

func seatsFor(buffers int) int { return (buffers + seatBuffers - 1) / seatBuffers }

// Size returns the buffers that it takes to lend each of these amounts at once.
func Size(loans ...int) (buffers int) {
	for _, loan := range loans {
		buffers += seatsFor(loan) * seatBuffers
	}
	return buffers
}

// Keep sets buffers aside. Close the reserve before the node.
func Keep(node *transport.Node, buffers int) (*Reserve, error) {
	r := &Reserve{node: node, due: seatsFor(buffers)}
	r.lendable = semaphore.NewWeighted(int64(r.due))
	if err := r.settle(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// settle opens or closes seats until as many are held as are due.
func (r *Reserve) settle() error {
	for len(r.seats) > max(r.due, 0) {
		last := len(r.seats) - 1
		r.seats[last].Close()
		r.seats = r.seats[:last]
	}
	for len(r.seats) < r.due {
		seat, err := r.node.OpenInput(context.Background(), transport.InputConfig{Exchange: seatExchange, Subtask: len(r.seats), Elastic: true})
		if err != nil {
			return err
		}
		r.seats = append(r.seats, seat)
	}
	return nil
}

// Open calls open, which opens subtasks and does not wait, once the reserve is whole.
func (r *Reserve) Open(open func() error) error {
	if r == nil {
		return open()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.settle(); err != nil {
		return err
	}
	return open()
}

// Lend is Open for subtasks that need so many buffers, and that will soon be closed.
// If the pool has no room, it waits its turn for the reserve. Call giveBack once they
// are closed.
func (r *Reserve) Lend(ctx context.Context, buffers int, open func() error) (giveBack func(), err error) {
	if err = r.Open(open); r == nil || !errors.Is(err, transport.ErrMemory) {
		return func() {}, err
	}
	seats := seatsFor(buffers)
	if late := r.lendable.Acquire(ctx, int64(seats)); late != nil {
		return nil, fmt.Errorf("%w: %w", late, err)
	}
	giveBack = func() {
		r.change(seats, func() {})
		r.lendable.Release(int64(seats))
	}
	if r.change(-seats, func() { err = open() }); err != nil {
		giveBack()
		return nil, err
	}
	return giveBack, nil
}

func (r *Reserve) change(seats int, then func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due += seats
	_ = r.settle() // a closed subtask may hold its buffers a little longer, and Open tries again
	then()
}

// Close gives the memory up. Nothing may be lent.
func (r *Reserve) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due = 0
	_ = r.settle() // it only closes
}
