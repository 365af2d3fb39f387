package transport_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/internal/faultfs"
)

// keepEach keeps an output for consumer 0 from each of so many producers.
func keepEach(t *testing.T, n *testnet.Net, node *transport.Node, producers int, fill func(*transport.Output)) (sources []transport.Source) {
	t.Helper()
	for p := range producers {
		cfg := toKeep(1)
		cfg.Subtask, cfg.Producers = p, producers
		out := n.Output(node, cfg)
		fill(out)
		check(t, out.Finish(n.Ctx))
		check(t, out.Close())
		sources = append(sources, transport.Source{Node: node.Name()})
	}
	return sources
}

// openFiles counts those of a node.
type openFiles struct {
	mu        sync.Mutex
	now, most int
}

func (f *openFiles) count(op, _ string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.now += map[string]int{"open": 1, "create": 1, "close": -1}[op]
	f.most = max(f.most, f.now)
	return nil
}

func (f *openFiles) watch(c *transport.Config) { c.SetFiles(faultfs.FS(f.count)) }

func TestManyKeptOutputsAreServedInTurn(t *testing.T) {
	const producers, each = 200, 10
	record := strings.Repeat("r", 500)
	for name, read := range map[string]func(*transport.Input) (records int){
		"aligned": func(in *transport.Input) (records int) {
			for in.Next() {
				records++
			}
			return records
		},
		"last first": func(in *transport.Input) (records int) {
			for round := range each {
				for p := producers - 1; p >= 0 && in.NextFrom(p); p-- {
					records++
				}
				if round == 0 {
					time.Sleep(time.Minute)
				}
			}
			in.Next()
			return records
		},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				var files openFiles
				a, b := n.Node("a", onDisk(t.TempDir()), buffers(32), files.watch), n.Node("b")
				sources := keepEach(t, n, a, producers, func(out *transport.Output) {
					for i := range each {
						write(t, out, record)
						if name == "aligned" && i%4 == 0 {
							emit(t, out, transport.EventBarrier, int64(i+1))
						}
					}
				})
				in, err := b.OpenReplay(n.Ctx, transport.InputConfig{Exchange: "x", OpenTimeout: time.Second}, sources)
				check(t, err)
				defer in.Close()
				time.Sleep(3 * time.Second)
				if pool := a.Stats().Pool; pool.Guaranteed > 2 || pool.InUse > pool.Total/2 {
					t.Errorf("a consumer that does not read takes %+v", pool)
				}
				if got := read(in); got != producers*each || in.Err() != nil {
					t.Errorf("it gets %d records, and %v", got, in.Err())
				}
				files.mu.Lock()
				defer files.mu.Unlock()
				if files.most > 17 {
					t.Errorf("%d files were open at once", files.most)
				}
			})
		})
	}
}

func TestAReplayRunsInAPoolThatIsAllReserved(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a", onDisk(t.TempDir()), buffers(16))
	sources := keepEach(t, n, a, 2, func(out *transport.Output) { write(t, out, "record") })
	all, err := a.Reserve(n.Ctx, make([]transport.InputConfig, 8), nil)
	check(t, err)
	defer all.Close()
	in, err := all.OpenReplay(n.Ctx, transport.InputConfig{Exchange: "x"}, sources)
	check(t, err)
	defer in.Close()
	expect(t, in, "record", "record")
	expectEnd(t, n, in)
}

func TestAReplayOfSomeProducersAsksTheOtherNodes(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	a, b, c := n.Node("a", onDisk(t.TempDir())), n.Node("b", onDisk(t.TempDir())), n.Node("c")
	check(t, n.Node("gone").Close())
	// Both write to consumer 0, and each to one more.
	for producer, node := range []*transport.Node{a, b} {
		out := n.Output(node, transport.OutputConfig{
			Subtask: producer, Producers: 2, To: []transport.Endpoint{{}, {Subtask: 10 + producer}}, Storage: transport.Keep,
		})
		check(t, out.Write(transport.All, fmt.Append(nil, producer)))
		check(t, out.Finish(n.Ctx))
	}
	for _, node := range []*transport.Node{a, b, c} {
		for _, consumer := range []int{0, 10} {
			in, err := node.OpenReplay(n.Ctx, transport.InputConfig{Exchange: "x", Subtask: consumer, Producers: 1}, []transport.Source{fromA})
			check(t, err)
			if r := n.Receive(in); consumer == 0 {
				fails(t, r.Err(), transport.ErrMismatch, `node "b"`, "producer 1")
			} else {
				same(t, r.Wait(), [][]byte{[]byte("0")})
			}
			check(t, in.Close())
		}
	}
}

func TestANodeReplaysOnlySoManyChannelsToOnePeer(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a := n.Node("a", onDisk(t.TempDir()), func(c *transport.Config) { c.MaxChannels = 4 })
		b, c := n.Node("b"), n.Node("c")
		sources := keepEach(t, n, a, 2, func(out *transport.Output) { write(t, out, "record") })
		replay := func(node *transport.Node) *transport.Input {
			in, err := node.OpenReplay(n.Ctx, transport.InputConfig{Exchange: "x", OpenTimeout: 5 * time.Second}, sources)
			check(t, err)
			t.Cleanup(func() { in.Close() })
			time.Sleep(time.Second)
			return in
		}
		first := replay(b)
		replay(b)
		err := n.Receive(replay(b)).Err()
		fails(t, err, transport.ErrTimeout)
		fails(t, err, transport.ErrLimit, `node "a"`, "at most 4 channels")

		waiting := replay(b)
		for _, in := range []*transport.Input{replay(c), replay(a), first, waiting} {
			expect(t, in, "record", "record")
			expectEnd(t, n, in)
		}
	})
}
