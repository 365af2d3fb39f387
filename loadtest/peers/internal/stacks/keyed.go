package stacks

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
	"github.com/shuffled/shuffled/router"
)

// keyedGCPercent is below gcPercent, since these heaps are large enough.
const keyedGCPercent = 200

// A mesh is one node of a keyed all-to-all exchange over gRPC. Each consumer is a
// goroutine with a queue of batches, and local records never see gRPC. How batches
// reach the queues is up to a wiring. Its fields are fixed once the run begins.
type mesh struct {
	*worker.Job
	tuning
	nodeOf     []string // by consumer
	owners     []int32  // by key group
	population *scenario.Population

	peers  map[string]*grpc.ClientConn
	queues []chan mem.BufferSlice // by consumer; nil for those of other nodes
	// feeding counts what may yet add to the queues.
	feeding sync.WaitGroup
	failed  chan error
}

// A wiring lays a mesh's streams.
type wiring interface {
	// connect opens the streams, and returns the work of the node's producers.
	connect(ctx context.Context) ([]func() error, error)
	// receive takes in a stream that was opened with the given number.
	receive(number int, s grpc.ServerStream) error
}

// keyed returns a stack for any placement with consumers on every node.
func keyed(tune func(*worker.Job) tuning, wire func(*mesh) wiring) worker.Stack {
	return func(ctx context.Context, j *worker.Job) error {
		debug.SetGCPercent(keyedGCPercent)
		m, err := newMesh(j, tune(j))
		if err != nil {
			return err
		}
		w := wire(m)
		if err := m.meet(w); err != nil {
			return err
		}
		tasks, err := w.connect(ctx)
		if err != nil {
			return err
		}
		if err := j.Begin(); err != nil {
			return err
		}
		for _, sink := range j.Sinks {
			tasks = append(tasks, func() error { return consume(m.queues[sink.Subtask], sink) })
		}
		go func() {
			m.feeding.Wait()
			for _, sink := range j.Sinks {
				close(m.queues[sink.Subtask])
			}
		}()
		go func() { m.fail(worker.Together(tasks...)) }()
		return <-m.failed
	}
}

func newMesh(j *worker.Job, t tuning) (*mesh, error) {
	m := &mesh{Job: j, tuning: t, nodeOf: j.Consumers.Nodes(), peers: map[string]*grpc.ClientConn{}, failed: make(chan error, 1)}
	tables, err := j.Tables()
	if err != nil {
		return nil, err
	}
	for _, owner := range tables[0].Owners() {
		m.owners = append(m.owners, int32(owner))
	}
	m.queues = make([]chan mem.BufferSlice, len(m.nodeOf))
	for _, sink := range j.Sinks {
		m.queues[sink.Subtask] = make(chan mem.BufferSlice, t.queue)
	}
	m.population, err = j.Population()
	return m, err
}

// fail ends the stack with the first outcome that it is given, which may be nil.
func (m *mesh) fail(err error) {
	select {
	case m.failed <- err:
	default:
	}
}

// meet starts the node's server, and a client for each other node.
func (m *mesh) meet(w wiring) error {
	l, err := net.Listen("tcp", m.ListenAddr())
	if err != nil {
		return err
	}
	server := newGRPCServer(m.window, max(m.window, grpcConnWindow), func(_ any, s grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(s)
		number, err := strconv.Atoi(strings.TrimPrefix(method, grpcService))
		if err == nil {
			err = w.receive(number, s)
		}
		if err != nil {
			m.fail(err)
		}
		return err
	})
	go func() { m.fail(fmt.Errorf("the server ended: %w", server.Serve(l))) }()
	addrs, err := m.Meet(l.Addr().String())
	if err != nil {
		return err
	}
	for name, addr := range addrs {
		if m.peers[name], err = newGRPCClient(addr); err != nil {
			return err
		}
	}
	return nil
}

// ownerOf does the work of router.ByKey with its default hash and table.
func (m *mesh) ownerOf(record []byte) int {
	var key [8]byte
	id, _ := measure.Header(record)
	group, _ := bits.Mul64(xxhash.Sum64(scenario.KeyBytes(&key, m.population.Key(id))), router.DefaultGroups)
	return int(m.owners[group])
}

// pump passes a stream's messages to a queue, until the stream ends.
func pump(s grpc.ServerStream, to chan<- mem.BufferSlice) error {
	for {
		var message mem.BufferSlice
		if err := s.RecvMsg(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		to <- message
	}
}

func consume(queue <-chan mem.BufferSlice, sink *worker.Sink) error {
	records := newSplitter(sink)
	for message := range queue {
		records.drain(message)
	}
	return nil
}

// A queueOutlet leads to a goroutine of this process.
type queueOutlet struct {
	queue    chan<- mem.BufferSlice
	finished func()
}

func (o queueOutlet) send(batch *[]byte) error {
	o.queue <- mem.BufferSlice{mem.NewBuffer(batch, &batches)}
	return nil
}

func (o queueOutlet) finish() error {
	o.finished()
	return nil
}

// A scatter fills one batch for each of several outlets. It belongs to one goroutine.
type scatter struct {
	size    int
	outlets []outlet
	filled  [][]byte
	pooled  []*[]byte // where each came from
}

func newScatter(size int, outlets []outlet) *scatter {
	return &scatter{size: size, outlets: outlets, filled: make([][]byte, len(outlets)), pooled: make([]*[]byte, len(outlets))}
}

// add appends a record and its prefix to an outlet's batch.
func (s *scatter) add(to int, prefix uint32, record []byte) (err error) {
	b := s.filled[to]
	if len(b)+prefixSize+len(record) > cap(b) {
		err = s.flush(to)
		s.pooled[to] = batches.Get(s.size)
		b = (*s.pooled[to])[:0]
	}
	s.filled[to] = append(binary.LittleEndian.AppendUint32(b, prefix), record...)
	return err
}

func (s *scatter) flush(to int) error {
	if len(s.filled[to]) == 0 {
		return nil
	}
	*s.pooled[to], s.filled[to] = s.filled[to], nil
	return s.outlets[to].send(s.pooled[to])
}

func (s *scatter) flushAll() (err error) {
	for to := range s.outlets {
		err = errors.Join(err, s.flush(to))
	}
	return err
}

// produce runs a source that writes to the scatter, and then ends its outlets.
func (s *scatter) produce(source *worker.Source, write func(record []byte) error) error {
	err := source.Run(worker.Writer{Write: write, Flush: s.flushAll})
	for _, o := range s.outlets {
		err = errors.Join(err, o.finish())
	}
	return err
}
