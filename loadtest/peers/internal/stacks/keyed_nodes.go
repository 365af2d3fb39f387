package stacks

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// dealEvery bounds how long a record waits in a consumer's part-filled batch.
const dealEvery = 20 * time.Millisecond

// byNodes gives each producer a batch for each node, and all of a node's producers
// one stream to it. A record's prefix names its consumer, and the receiver deals
// the records out. Batches stay large at any width, but a slow consumer holds up
// every other on its node.
type byNodes struct{ *mesh }

func tuneNodes(j *worker.Job) tuning {
	return tuning{
		batch: min(max(4<<20/j.Producers.Count(), 16<<10), 128<<10), window: 4 << 20,
		queue: 16, dealt: min(max(512<<10/len(j.Sinks), 4<<10), 128<<10),
	}
}

func wireNodes(m *mesh) wiring {
	m.feeding.Add(len(m.Producers))
	return byNodes{m}
}

func (m byNodes) connect(ctx context.Context) (tasks []func() error, err error) {
	if len(m.Sources) == 0 {
		return nil, nil
	}
	nodes := slices.Compact(slices.Clone(m.nodeOf))
	outlets := make([]outlet, len(nodes))
	for i, node := range nodes {
		queue, producing := make(chan mem.BufferSlice, m.queue), new(sync.WaitGroup)
		outlets[i] = queueOutlet{queue, producing.Done}
		producing.Add(len(m.Sources))
		go func() {
			producing.Wait()
			close(queue)
		}()
		if node == m.Node {
			tasks = append(tasks, func() error { return m.deal(queue) })
			continue
		}
		stream, err := openGRPC(ctx, m.peers[node], 0)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, func() error {
			for message := range queue {
				if err := stream.SendMsg(message); err != nil {
					return err
				}
			}
			return stream.finish()
		})
	}

	outletOf := make([]uint8, len(m.nodeOf))
	for consumer, node := range m.nodeOf {
		outletOf[consumer] = uint8(slices.Index(nodes, node))
	}
	for _, source := range m.Sources {
		batches := newScatter(m.batch, outlets)
		tasks = append(tasks, func() error {
			return batches.produce(source, func(record []byte) error {
				consumer := m.ownerOf(record)
				return batches.add(int(outletOf[consumer]), uint32(consumer<<lengthBits|len(record)), record)
			})
		})
	}
	return tasks, nil
}

func (m byNodes) receive(_ int, s grpc.ServerStream) error {
	queue := make(chan mem.BufferSlice, m.queue)
	return worker.Together(func() error { return m.deal(queue) }, func() error {
		defer close(queue)
		return pump(s, queue)
	})
}

// deal copies the records from one node to a batch for each consumer.
func (m byNodes) deal(messages <-chan mem.BufferSlice) (err error) {
	defer m.feeding.Done()
	outlets := make([]outlet, len(m.queues))
	for consumer, queue := range m.queues {
		outlets[consumer] = queueOutlet{queue: queue}
	}
	dealt := newScatter(m.dealt, outlets)
	records := splitter{whole: func(b []byte) []byte {
		for end := framedSize(b); end <= len(b) && err == nil; end = framedSize(b) {
			consumer := binary.LittleEndian.Uint32(b) >> lengthBits
			err, b = dealt.add(int(consumer), uint32(end-prefixSize), b[prefixSize:end]), b[end:]
		}
		return b
	}}
	for tick := time.Tick(dealEvery); err == nil; {
		select {
		case <-tick:
			err = dealt.flushAll()
		case message, ok := <-messages:
			if !ok {
				return errors.Join(err, dealt.flushAll())
			}
			records.drain(message)
		}
	}
	return err
}
