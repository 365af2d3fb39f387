// Package stacks carries a load test's records over gRPC, yamux, smux and NATS.
//
// None of them knows records or routes, so this package adds what a careful
// user would: batches of length-prefixed records, each sent to whichever
// consumer has room, or to those that own its keys. It owns that and each
// library's settings, and leaves producing, consuming and measuring to package worker.
package stacks

import (
	"context"
	"io"
	"runtime/debug"
	"sync"

	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// The names of the stacks.
const (
	GRPC  = "grpc"
	Yamux = "yamux"
	Smux  = "smux"
	NATS  = "nats"

	// The keyed exchanges: gRPC with a stream for each pair of subtasks, and with
	// one for each pair of nodes.
	GRPCPairs = "grpc-pairs"
	GRPCNodes = "grpc-nodes"
)

// All returns the stacks by name. But for the keyed ones, each needs all producers
// on one node, and all consumers on another.
func All() map[string]worker.Stack {
	return map[string]worker.Stack{
		GRPC:  carrier{listenGRPC, dialGRPC, tuning{batch: 256 << 10, window: 4 << 20}}.run,
		Yamux: carrier{listenYamux, dialYamux, tuning{batch: 256 << 10, window: 4 << 20}}.run,
		Smux:  carrier{listenSmux, dialSmux, tuning{batch: 128 << 10, window: 4 << 20}}.run,
		NATS:  carrier{listenNATS, dialNATS, tuning{batch: 512 << 10, window: 8 << 20}}.run,

		GRPCPairs: keyed(tunePairs, wirePairs),
		GRPCNodes: keyed(tuneNodes, wireNodes),
	}
}

// gcPercent spares the stacks that allocate for each message, whose heaps are so
// small that the collector would otherwise run all the time.
const gcPercent = 800

// tuning is what a user of a stack has to choose.
type tuning struct {
	batch, window int // bytes in a batch, and on their way on a stream
	// For keyed exchanges: the batches in a queue, and the size of those that a
	// receiver deals out.
	queue, dealt int
}

// shortQueues is for paced consumers, where whatever is queued is only latency.
// A library with a floor on its window uses that.
var shortQueues = tuning{batch: 4 << 10, window: 16 << 10}

// An outlet is the sending end of an ordered stream to one consumer.
type outlet interface {
	// send blocks while the stream is full. It returns the batch to the pool.
	send(batch *[]byte) error
	finish() error
}

// An inlet copies the bytes of one stream to w, until the stream ends.
type inlet func(w io.Writer) error

// A carrier makes n streams over one TCP connection. It closes nothing: the
// process ends with the run.
type carrier struct {
	// listen calls announce with its address before it waits for the streams.
	listen func(addr string, n int, t tuning, announce func(addr string) error) ([]inlet, error)
	dial   func(ctx context.Context, addr string, n int, t tuning) ([]outlet, error)
	bulk   tuning // the fastest for unpaced consumers
}

func (c carrier) run(ctx context.Context, j *worker.Job) error {
	debug.SetGCPercent(gcPercent)
	t := c.bulk
	if len(j.Pace) > 0 {
		t = shortQueues
	}
	if len(j.Sources) > 0 {
		return c.produce(ctx, j, t)
	}
	inlets, err := c.listen(j.ListenAddr(), len(j.Sinks), t, func(addr string) error {
		_, err := j.Meet(addr)
		return err
	})
	if err != nil {
		return err
	}
	if err := j.Begin(); err != nil {
		return err
	}
	var tasks []func() error
	for i, sink := range j.Sinks {
		tasks = append(tasks, func() error { return inlets[i](newSplitter(sink)) })
	}
	return worker.Together(tasks...)
}

func (c carrier) produce(ctx context.Context, j *worker.Job, t tuning) error {
	peers, err := j.Meet("")
	if err != nil {
		return err
	}
	outlets, err := c.dial(ctx, peers[j.Consumers.Nodes()[0]], j.Consumers.Count(), t)
	if err != nil {
		return err
	}
	if err := j.Begin(); err != nil {
		return err
	}
	if len(j.Sources) == 1 && len(outlets) == 1 {
		if err := pack(j.Sources[0], t.batch, outlets[0].send); err != nil {
			return err
		}
		return outlets[0].finish()
	}
	return spread(j.Sources, outlets, t)
}

// spread hands each batch to the first outlet that is ready for one, so that a
// slow consumer gets less and holds up no producer.
func spread(sources []*worker.Source, outlets []outlet, t tuning) error {
	ready := make(chan *[]byte)
	var tasks []func() error
	var producing sync.WaitGroup
	producing.Add(len(sources))
	for _, s := range sources {
		tasks = append(tasks, func() error {
			defer producing.Done()
			return pack(s, t.batch, func(batch *[]byte) error {
				ready <- batch
				return nil
			})
		})
	}
	for _, o := range outlets {
		tasks = append(tasks, func() error {
			for batch := range ready {
				if err := o.send(batch); err != nil {
					return err
				}
			}
			return o.finish()
		})
	}
	go func() {
		producing.Wait()
		close(ready)
	}()
	return worker.Together(tasks...)
}
