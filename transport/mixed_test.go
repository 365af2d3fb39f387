package transport_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

var mixedSeeds = flag.Uint64("mixed.seeds", 20, "how many random set-ups TestOneWorkloadGivesOneResultUnderAnySettings tries")

// A mix is an exchange with barriers, whose subtasks lie on random nodes. A record
// is its number among its producer's, and then that number's low byte over and over.
type mix struct {
	n         *testnet.Net
	nodes     []*transport.Node
	producers int
	byLoad    bool
	sizes     []int
	fault     func()
	seen      [][mixRecords]atomic.Int32
}

const (
	mixRecords = 300
	mixEpoch   = 70 // records between barriers
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func TestOneWorkloadGivesOneResultUnderAnySettings(t *testing.T) {
	for seed := range *mixedSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			n := testnet.New(t, pick(r, testnet.EventLoop, testnet.EventLoop, testnet.TLS, testnet.Pipe))
			size := pick(r, 1<<10, 4<<10, bufferSize)
			m := &mix{
				n: n, producers: 1 + r.IntN(4), byLoad: r.IntN(2) == 0, fault: pick(r, n.Relay("c").Cut, func() {}),
				sizes: pick(r, []int{4}, []int{4, 20, 300}, []int{20, 20, 200, 200, size - 2, 2*size + 1}),
			}
			m.seen = make([][mixRecords]atomic.Int32, m.producers)
			for _, name := range []string{"a", "b", "c"} {
				m.nodes = append(m.nodes, n.Node(name, func(c *transport.Config) {
					c.BufferSize, c.Memory = size, int64(size*pick(r, 48, 64, 2048))
					c.HighWatermark, c.EventLoops = pick(r, 0, 2*size), 1+r.IntN(2)
				}))
			}
			check(t, errors.Join(m.nodes[0].Connect(n.Ctx, "c"), m.nodes[1].Connect(n.Ctx, "c"))) // it does not dial
			m.run(t, r)
		})
	}
}

func (m *mix) run(t *testing.T, r *rand.Rand) {
	var (
		consumers []transport.Endpoint
		work      []func() error
	)
	for i := range 1 + r.IntN(4) {
		node, inBatches := pick(r, m.nodes...), r.IntN(2) == 0
		in := m.n.Input(node, transport.InputConfig{Subtask: i, Producers: m.producers, Events: true})
		consumers = append(consumers, transport.Endpoint{Node: node.Name(), Subtask: i})
		work = append(work, func() error {
			err := m.consume(in, inBatches)
			in.Abort(err)
			return err
		})
	}
	for i := range m.producers {
		out := m.n.Output(pick(r, m.nodes...), transport.OutputConfig{Subtask: i, To: consumers, Compression: transport.Compression(r.IntN(3))})
		if m.byLoad {
			check(t, out.SetPolicy(inTurn()))
		}
		untilOpen(t, out)
		own := rand.New(rand.NewPCG(r.Uint64(), 0))
		work = append(work, func() error { return m.produce(out, own) })
	}
	var tasks []*testnet.Task
	for _, f := range work {
		tasks = append(tasks, m.n.Go(f))
	}
	for _, task := range tasks {
		if err := task.Err(); err != nil {
			t.Error(err)
		}
	}
	for producer := range m.seen {
		for i := range mixRecords {
			if times := m.seen[producer][i].Load(); times != 1 {
				t.Fatalf("record %d of producer %d arrived %d times", i, producer, times)
			}
		}
	}
}

func (m *mix) produce(out *transport.Output, r *rand.Rand) error {
	width := len(out.Consumers())
	for i := range mixRecords {
		if i > 0 && i%mixEpoch == 0 {
			if err := out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: int64(i / mixEpoch)}); err != nil {
				return err
			}
		}
		record, channel := bytes.Repeat([]byte{byte(i)}, pick(r, m.sizes...)), transport.Any
		binary.BigEndian.PutUint32(record, uint32(i))
		if !m.byLoad {
			channel = r.IntN(width)
		}
		if err := out.Write(channel, record); err != nil {
			return err
		}
		if r.IntN(100) == 0 {
			m.fault()
		}
	}
	return out.Finish(m.n.Ctx)
}

func (m *mix) consume(in *transport.Input, inBatches bool) (err error) {
	epoch, least := 0, make([]int, m.producers)
	take := func(record []byte) bool {
		from, i := in.Producer().Subtask, int(binary.BigEndian.Uint32(record))
		if i < least[from] || i/mixEpoch != epoch || bytes.Count(record[4:], []byte{byte(i)}) != len(record)-4 {
			err = fmt.Errorf("record %d of producer %d is damaged, or follows %d records and %d barriers", i, from, least[from], epoch)
			return false
		}
		least[from] = i + 1
		m.seen[from][i].Add(1)
		return true
	}
	for err == nil && in.Next() {
		switch {
		case in.Event() != nil:
			epoch = int(in.Event().Value)
		case inBatches:
			batch := in.Batch()
			batch.All()(take)
			batch.Release()
		default:
			take(in.Record())
		}
	}
	if err == nil {
		err = in.Err()
	}
	return err
}
