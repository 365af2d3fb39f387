package worker

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/transport"
)

// The codes of the causes with which a query is aborted.
const (
	codeCancelled = iota + 1 // the data says when
	codeTimeIsUp
)

// A queryRunner is a node's part in a workload of many short exchanges. Each node takes the
// queries in the order of their numbers, so they need no coordinator.
type queryRunner struct {
	*shuffledNode

	mu        sync.Mutex // guards the rest, and the job's sources and sinks
	next, end int64      // the numbers that are left in this half of the run
	stopped   bool       // by the time
	found     Queries
}

func (n *shuffledNode) runQueries(ctx context.Context) error {
	r, halves := &queryRunner{shuffledNode: n}, []int64{math.MaxInt64}
	if size := int64(n.QuerySize); n.Records > 0 {
		count := (n.Records + size - 1) / size
		halves = []int64{count / 2, count}
		if n.CancelEvery > 0 { // or it would count as growth
			r.found.Cancels = make([]time.Duration, 0, min(count/int64(n.CancelEvery), 1<<20))
		}
	}
	if err := n.Begin(); err != nil {
		return err
	}
	n.queries = &r.found
	for _, end := range halves {
		r.end = end
		if err := Together(slices.Repeat([]func() error{func() error { return r.runLane(ctx) }}, n.Queries)...); err != nil || r.stopped {
			return err
		}
		pool := n.node.Summary().Pool // which has its own bound, and grows toward that with the busiest moment
		r.found.Heap = append(r.found.Heap, measure.LiveHeap()-int64(pool.Allocated*pool.Size))
	}
	return nil
}

// runLane runs one query after another.
func (r *queryRunner) runLane(ctx context.Context) error {
	sleepUntil := r.alarm.Sleeper()
	for {
		number, ok := r.take()
		if !ok {
			return nil
		}
		if r.Rate > 0 {
			sleepUntil(min(time.Duration(float64(number)*float64(r.QuerySize)/r.Rate*1e9), r.End()))
		}
		q := &query{queryRunner: r, number: number, name: queryName(number), attempt: 1}
		q.doomed = r.CancelEvery > 0 && (number+1)%int64(r.CancelEvery) == 0
		err := q.run(ctx)
		if q.doomed && causeOf(err).Code == codeCancelled {
			r.noteCancel(int(number/int64(r.CancelEvery)), q.slowest)
			q.attempt, q.doomed = 2, false
			err = q.run(ctx)
		}
		if causeOf(err).Code == codeTimeIsUp {
			r.mu.Lock()
			r.stopped = true
			r.mu.Unlock()
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// take returns the next query's number. When the time is up, the producers' node aborts those
// that the consumers' node may have opened beyond its own last.
func (r *queryRunner) take() (number int64, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.Sources) > 0 && !r.stopped && r.Clock.Now() >= r.End() {
		r.stopped = true
		for i := range int64(r.Queries) {
			_ = r.node.Abort(queryName(r.next+i), math.MaxUint64, &transport.Cause{Code: codeTimeIsUp}) // the name is valid
		}
	}
	if r.stopped || r.next >= r.end {
		return 0, false
	}
	r.next++
	return r.next - 1, true
}

func queryName(number int64) string { return "query-" + strconv.FormatInt(number, 10) }

// causeOf returns the zero value unless err comes from an abort of this package's.
func causeOf(err error) transport.Cause {
	if cause, ok := errors.AsType[*transport.Cause](err); ok {
		return *cause
	}
	return transport.Cause{}
}

func (r *queryRunner) noteCancel(i int, took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.found.Cancels) <= i {
		r.found.Cancels = append(r.found.Cancels, 0)
	}
	r.found.Cancels[i] = took
}
