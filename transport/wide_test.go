package transport_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// A grid is an exchange that is wide enough for records of several channels to travel together.
// Its consumers are on node b, and its producers on nodes a and b in turn.
type grid struct {
	a, b *transport.Node
	outs []*transport.Output
	ins  []*transport.Input
	sent [gridProducers][gridConsumers]tally
}

type tally struct{ records, bytes uint64 }

const gridProducers, gridConsumers, gridRecords = 20, 24, 300

// newGrid opens a grid. Each record names its producer.
func newGrid(t *testing.T, n *testnet.Net, cfg transport.InputConfig) *grid {
	g := new(grid)
	g.a, g.b = n.Pair()
	cfg.Producers = gridProducers
	g.ins = inputs(n, g.b, gridConsumers, cfg)
	for p := range gridProducers {
		g.outs = append(g.outs, n.Output([]*transport.Node{g.a, g.b}[p%2], transport.OutputConfig{Subtask: p, To: to(g.b, gridConsumers)}))
		untilOpen(t, g.outs[p])
	}
	return g
}

// write has each producer write its records, in short runs, and then call then.
func (g *grid) write(n *testnet.Net, then func(*transport.Output) error) (tasks []*testnet.Task) {
	for p, out := range g.outs {
		tasks = append(tasks, n.Go(func() error {
			for i := range gridRecords {
				c, record := scatter(p*gridRecords+i/3)%gridConsumers, make([]byte, 1+scatter(i)%200)
				record[0] = byte(p)
				if err := out.Write(c, record); err != nil {
					return err
				}
				g.sent[p][c].records++
				g.sent[p][c].bytes += uint64(len(record) + 1 + len(record)/128)
			}
			return then(out)
		}))
	}
	return tasks
}

func waitAll(tasks []*testnet.Task) {
	for _, task := range tasks {
		task.Wait()
	}
}

func TestStatsAreExactForEachChannelOfAWideExchange(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		g := newGrid(t, n, transport.InputConfig{})
		for _, in := range g.ins {
			n.Receive(in)
		}
		// The second time round nobody asks for the confirmations.
		for _, then := range []func(*transport.Output) error{
			func(out *transport.Output) error { return out.Sync(n.Ctx) },
			func(*transport.Output) error { time.Sleep(time.Second); return nil }, // on the fake clock
		} {
			waitAll(g.write(n, then))
			synctest.Wait()
			g.checkStats(t)
		}
		for _, node := range []*transport.Node{g.a, g.b} {
			want := node.Stats()
			for i := range want.Outputs {
				want.Outputs[i].Channels = []transport.ChannelStats{}
			}
			for i := range want.Inputs {
				want.Inputs[i].Channels = []transport.ChannelStats{}
			}
			if got := node.Summary(); !reflect.DeepEqual(got, want) {
				t.Errorf("the summary is %+v, want %+v", got, want)
			}
		}
	})
}

func (g *grid) checkStats(t *testing.T) {
	t.Helper()
	checkEnd := func(name string, records, confirmed uint64, channels []transport.ChannelStats, width int, sent func(other int) tally) {
		var sum uint64
		for _, c := range channels {
			want := sent(c.Other.Subtask)
			if sum += want.records; c.Records != want.records || c.Confirmed != want.records || c.Bytes != want.bytes || c.Backlog.Records != 0 {
				t.Fatalf("%s has %+v, want %+v", name, c, want)
			}
		}
		if records != sum || confirmed != sum || len(channels) != width {
			t.Fatalf("%s has %d records and %d confirmed on %d channels, want %d", name, records, confirmed, len(channels), sum)
		}
	}
	for p, out := range g.outs {
		s := out.Stats()
		checkEnd(fmt.Sprint("producer ", p), s.Records, s.Confirmed, s.Channels, gridConsumers, func(c int) tally { return g.sent[p][c] })
	}
	for c, in := range g.ins {
		s := in.Stats()
		checkEnd(fmt.Sprint("consumer ", c), s.Records, s.Confirmed, s.Channels, gridProducers, func(p int) tally { return g.sent[p][c] })
	}
}

func TestOnAWideExchangeABatchIsOneProducersAndBufferedCountsAllThatIsAtHand(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		g := newGrid(t, n, transport.InputConfig{})
		in, run := g.ins[0], 2
		for _, out := range g.outs[:2] { // one on each node
			warmUp(t, n, out, in, 10)
		}
		in.SetDeadline(time.Now().Add(10 * time.Millisecond)) // it reads past the last of them
		in.Next()
		in.SetDeadline(time.Time{})
		for p, out := range g.outs {
			check(t, errorOf(out.WriteBatch(0, slices.Repeat([][]byte{{byte(p)}}, run))))
		}
		time.Sleep(10 * time.Millisecond) // on the fake clock

		left, most, longest := 0, 0, 0
		for got := 0; got < run*gridProducers; {
			next(t, in)
			from, atHand := in.Producer().Subtask, in.Buffered()
			if left > 0 && atHand != left-1 {
				t.Fatalf("%d records were buffered, and after one more %d", left, atHand)
			}
			batch, size := in.Batch(), 0
			for record := range batch.All() {
				if size++; int(record[0]) != from {
					t.Fatalf("a batch of producer %d has a record of producer %d", from, record[0])
				}
			}
			if left = in.Buffered(); size != batch.Len() || left != atHand+1-size {
				t.Fatalf("a batch of %d yields %d records, and leaves %d of %d", batch.Len(), size, left, atHand)
			}
			batch.Release()
			got, most, longest = got+size, max(most, atHand), max(longest, size)
		}
		if longest != run || most < 2*run {
			t.Errorf("the longest batch has %d records, and at most %d were buffered", longest, most)
		}
	})
}

func TestOnAWideExchangeConfirmFollowsTheOrderOfReading(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		g := newGrid(t, n, transport.InputConfig{DeferConfirm: true})
		tasks := g.write(n, func(out *transport.Output) error { return out.Finish(n.Ctx) })
		for _, in := range g.ins[1:] {
			n.Go(func() error {
				read := 0
				for in.Next() {
					read++
				}
				return in.Confirm(read)
			})
		}
		var order []int
		in := g.ins[0]
		for in.Next() {
			order = append(order, in.Producer().Subtask)
		}
		check(t, in.Err())
		var want [gridProducers]uint64
		for len(order) > 0 {
			step := min(7, len(order))
			check(t, in.Confirm(step))
			for _, p := range order[:step] {
				want[p]++
			}
			order = order[step:]
			time.Sleep(10 * time.Millisecond) // on the fake clock
			for p, out := range g.outs {
				if got := out.Stats().Channels[0].Confirmed; got != want[p] || want[p] < g.sent[p][0].records && !tasks[p].Running() {
					t.Fatalf("producer %d has %d records confirmed, want %d; it runs: %v", p, got, want[p], tasks[p].Running())
				}
			}
		}
		waitAll(tasks)
	})
}
