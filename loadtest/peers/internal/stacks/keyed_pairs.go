package stacks

import (
	"context"
	"fmt"

	"google.golang.org/grpc"

	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// byPairs gives each producer a batch and a stream for each consumer. A slow
// consumer holds up only its own streams, but batches shrink as the exchange widens.
type byPairs struct{ *mesh }

func tunePairs(j *worker.Job) tuning {
	pairs := j.Producers.Count() * j.Consumers.Count()
	batch := min(max(64<<20/pairs, 4<<10), 256<<10)
	return tuning{batch: batch, window: 4 * batch, queue: 8}
}

func wirePairs(m *mesh) wiring {
	m.feeding.Add(m.Producers.Count() * len(m.Sinks))
	return byPairs{m}
}

func (m byPairs) connect(ctx context.Context) (tasks []func() error, err error) {
	for _, source := range m.Sources {
		outlets := make([]outlet, len(m.nodeOf))
		for consumer, node := range m.nodeOf {
			if node == m.Node {
				outlets[consumer] = queueOutlet{m.queues[consumer], m.feeding.Done}
			} else if outlets[consumer], err = openGRPC(ctx, m.peers[node], consumer); err != nil {
				return nil, err
			}
		}
		batches := newScatter(m.batch, outlets)
		tasks = append(tasks, func() error {
			return batches.produce(source, func(record []byte) error {
				return batches.add(m.ownerOf(record), uint32(len(record)), record)
			})
		})
	}
	return tasks, nil
}

func (m byPairs) receive(consumer int, s grpc.ServerStream) error {
	if consumer < 0 || consumer >= len(m.queues) || m.queues[consumer] == nil {
		return fmt.Errorf("consumer %d is not on node %s", consumer, m.Node)
	}
	defer m.feeding.Done()
	return pump(s, m.queues[consumer])
}
