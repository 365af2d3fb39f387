package worker

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/transport"
)

// A query is one short exchange. A producer's records are numbered on through the queries, go
// to the consumers in turn, and carry their attempt in place of a stamp.
type query struct {
	*queryRunner
	number  int64
	name    string
	attempt uint64
	doomed  bool // the first producer will cancel this attempt

	opened time.Duration
	// Guarded by the runner's mu.
	err     error
	slowest time.Duration // that an end took to see the cancel
}

// run makes one attempt, with a goroutine for each of the node's subtasks.
func (q *query) run(ctx context.Context) error {
	q.opened, q.err = q.Clock.Now(), nil
	inputs, outputs := make([]transport.InputConfig, len(q.Sinks)), make([]transport.OutputConfig, len(q.Sources))
	for i := range inputs {
		inputs[i] = transport.InputConfig{Exchange: q.name, Attempt: q.attempt, Subtask: i, Producers: len(q.layers[0])}
	}
	for i := range outputs {
		outputs[i] = transport.OutputConfig{Exchange: q.name, Attempt: q.attempt, Subtask: i, To: q.layers[1], Compression: compressions[q.Compress]}
	}
	memory, err := q.node.Reserve(ctx, inputs, outputs)
	if err != nil {
		return err
	}
	defer memory.Close()
	var subtasks sync.WaitGroup
	for _, cfg := range inputs {
		subtasks.Go(func() { q.ended(q.consume(ctx, memory, cfg)) })
	}
	for _, cfg := range outputs {
		subtasks.Go(func() { q.ended(q.produce(ctx, memory, cfg)) })
	}
	if subtasks.Wait(); q.err == nil && len(outputs) > 0 && q.opened >= q.Warmup {
		q.latencies.Add(q.Clock.Now() - q.opened)
	}
	return q.err
}

// ended notes a subtask's result. Any other failure outranks the cancel.
func (q *query) ended(err error) {
	if err == nil {
		return
	}
	now := q.Clock.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	cause := causeOf(err)
	if cause.Code == codeCancelled && len(cause.Data) == 8 {
		// An end cannot see it before it is there.
		q.slowest = max(q.slowest, now-max(q.opened, time.Duration(binary.LittleEndian.Uint64(cause.Data))))
	}
	if q.err == nil || cause.Code != codeCancelled {
		q.err = err
	}
}

// share is how many records each producer writes.
func (q *query) share() int { return q.QuerySize / len(q.layers[0]) }

func (q *query) firstID(producer int) measure.ID {
	return measure.FirstID(producer) + measure.ID(q.number)*measure.ID(q.share())
}

func (q *query) produce(ctx context.Context, memory *transport.Reservation, cfg transport.OutputConfig) error {
	out, err := memory.OpenOutput(ctx, cfg)
	if err != nil {
		return err
	}
	defer out.Close()
	count, cancels, turn := q.share(), q.doomed && cfg.Subtask == 0, 0
	if cancels { // each time at another point
		turn = int(q.number / int64(q.CancelEvery))
		count = turn / 2 % (count + 1)
	}
	record := slices.Clone(q.filler)
	for i := range count {
		measure.PutHeader(record, q.firstID(cfg.Subtask)+measure.ID(i), time.Duration(q.attempt))
		if err := out.Write((cfg.Subtask+i)%len(cfg.To), record); err != nil {
			return err
		}
	}
	if cancels {
		return q.cancel(ctx, out, turn%2 == 1)
	}
	if err := out.Finish(ctx); err != nil || q.doomed {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.Sources[cfg.Subtask].next += measure.ID(count)
	return nil
}

// cancel aborts the whole exchange, at once or when the output's records have been read.
func (q *query) cancel(ctx context.Context, out *transport.Output, read bool) error {
	if read {
		if err := out.Sync(ctx); err != nil {
			return err
		}
	}
	now := binary.LittleEndian.AppendUint64(nil, uint64(q.Clock.Now()))
	if err := q.node.Abort(q.name, q.attempt, &transport.Cause{Code: codeCancelled, Data: now}); err != nil {
		return err
	}
	return out.Finish(ctx)
}

func (q *query) consume(ctx context.Context, memory *transport.Reservation, cfg transport.InputConfig) error {
	in, err := memory.OpenInput(ctx, cfg)
	if err != nil {
		return err
	}
	defer in.Close()
	consumers := len(q.layers[1])
	next := make([]measure.ID, cfg.Producers) // that is due from each
	for p := range next {
		next[p] = q.firstID(p) + measure.ID((cfg.Subtask-p%consumers+consumers)%consumers)
	}
	var tally measure.Tally
	var wrong uint64
	for in.Next() {
		record, p := in.Record(), in.Producer().Subtask
		if len(record) != len(q.filler) || !bytes.Equal(record[measure.HeaderSize:], q.filler[measure.HeaderSize:]) {
			wrong++
			continue
		}
		id, attempt := measure.Header(record)
		if tally.Add(id, len(record)); id != next[p] || uint64(attempt) != q.attempt {
			wrong++
		}
		next[p] += measure.ID(consumers)
	}
	if in.Err() == nil && q.doomed {
		return fmt.Errorf("consumer %d of %s reports success, though it was cancelled", cfg.Subtask, q.name)
	}
	now, s := q.Clock.Now(), q.Sinks[cfg.Subtask]
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.found.Damaged += wrong; in.Err() == nil {
		s.tally.Merge(tally)
		s.read.Add(now, int(tally.Count))
		s.found.Done = max(s.found.Done, now)
	}
	return in.Err()
}
