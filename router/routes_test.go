package router_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

var (
	check = testnet.Check
	fails = testnet.Fails
)

// consumers starts reading so many inputs of one producer.
func consumers(n *testnet.Net, node *transport.Node, count, producer int) []*testnet.Task {
	var got []*testnet.Task
	for i := range count {
		got = append(got, n.Receive(n.Input(node, transport.InputConfig{Subtask: i, FirstProducer: producer})))
	}
	return got
}

// writeEveryWay sends a third of the records by each of a writer's methods.
func writeEveryWay(t *testing.T, out *transport.Output, w *router.Writer, records [][]byte) {
	t.Helper()
	third := len(records) / 3
	for _, record := range records[:third] {
		check(t, w.Write(record))
	}
	for _, record := range records[third : 2*third] {
		space, err := w.Reserve(len(record))
		check(t, err)
		check(t, out.Commit(copy(space, record)))
	}
	if count, err := w.WriteBatch(records[2*third:]); count != len(records)-2*third || err != nil {
		t.Fatalf("wrote %d records: %v", count, err)
	}
}

func TestRoutesWithoutKeys(t *testing.T) {
	const producer, width = 1, 3
	all := testnet.Records("r", 301, 10, 100, 10, 2000, 20, 30, 40_000)
	for name, c := range map[string]struct {
		writer func(*transport.Output) (*router.Writer, error)
		gets   func(consumer, record int) bool
	}{
		"rebalance": {
			func(out *transport.Output) (*router.Writer, error) { return router.Rebalance(out), nil },
			func(consumer, record int) bool { return (record+producer)%width == consumer },
		},
		"broadcast": {
			func(out *transport.Output) (*router.Writer, error) { return router.Broadcast(out), nil },
			func(int, int) bool { return true },
		},
		"forward": {
			func(out *transport.Output) (*router.Writer, error) { return router.Forward(out, width, width) },
			func(consumer, _ int) bool { return consumer == producer },
		},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				out := n.Output(a, transport.OutputConfig{Subtask: producer, To: testnet.To(b, width), Compression: transport.S2})
				got := consumers(n, b, width, producer)
				w, err := c.writer(out)
				check(t, err)
				writeEveryWay(t, out, w, all)
				check(t, out.Finish(n.Ctx))
				for consumer := range width {
					var want [][]byte
					for i, record := range all {
						if c.gets(consumer, i) {
							want = append(want, record)
						}
					}
					testnet.Same(t, got[consumer].Wait(), want)
				}
			})
		})
	}
}

func TestByLoadGoesAroundAConsumerThatDoesNotRead(t *testing.T) {
	all := testnet.Records("r", 600, 10, 100, 10, 2000, 20, 30, 40_000)
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out := n.Output(a, transport.OutputConfig{To: testnet.To(b, 3), Compression: transport.Zstd})
		frozen := n.Input(b, transport.InputConfig{Subtask: 2})
		got := consumers(n, b, 2, 0)
		writeEveryWay(t, out, router.ByLoad(out), all)
		testnet.Until(t, "every record is bound", func() bool {
			s := out.Stats()
			return s.Records == uint64(len(all)) && s.Backlog.Records <= 1
		})
		got = append(got, n.Receive(frozen))
		check(t, out.Finish(n.Ctx))
		var merged [][]byte
		for i, task := range got {
			records := task.Wait()
			if !slices.IsSortedFunc(records, slices.Compare) || i == 2 && len(records) > 1 {
				t.Errorf("consumer %d has %d records, or not in order", i, len(records))
			}
			merged = append(merged, records...)
		}
		slices.SortFunc(merged, slices.Compare)
		testnet.Same(t, merged, all)
	})
}

func TestTheRescaleRouteKeepsToEachProducersSubset(t *testing.T) {
	for _, shape := range [][2]int{{2, 5}, {5, 2}} {
		producers, width := shape[0], shape[1]
		t.Run(fmt.Sprint(producers, " to ", width), func(t *testing.T) {
			n := testnet.New(t, testnet.EventLoop)
			a, b := n.Pair()
			for p := range producers {
				first, end := router.Pointwise(p, producers, width)
				out := n.Output(a, transport.OutputConfig{Subtask: p, To: testnet.To(b, width)[first:end]})
				n.SendBy(out, router.Rebalance(out).Write, testnet.Records(strconv.Itoa(p), 60, 1))
			}
			var got []*testnet.Task
			for c := range width {
				first, end := router.PointwiseProducers(c, producers, width)
				got = append(got, n.Receive(n.Input(b, transport.InputConfig{Subtask: c, FirstProducer: first, Producers: end - first})))
			}
			total := 0
			for c, task := range got {
				if total += len(task.Wait()); len(task.Wait()) == 0 {
					t.Errorf("consumer %d got nothing", c)
				}
			}
			if total != 60*producers {
				t.Errorf("%d records arrived", total)
			}
		})
	}
}

func TestForwardIsRefusedWhenTheParallelismsDiffer(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	out := n.Output(a, transport.OutputConfig{Subtask: 3, To: testnet.To(a, 2)})
	_, err := router.Forward(out, 4, 6)
	fails(t, err, transport.ErrMismatch, "4 producers", "6 consumers")
	_, err = router.Forward(out, 4, 4)
	fails(t, err, transport.ErrInvalid, "no channel to consumer 3")
}

func TestMostCreditPrefersCreditAndGoesRoundAmongEquals(t *testing.T) {
	policy := router.MostCredit(2)
	offers := []transport.Offer{{Channel: 0, Credit: 8}, {Channel: 1, Credit: 7}, {Channel: 3, Credit: 8}, {Channel: 4, Credit: 8}}
	var got []int
	for range 6 {
		got = append(got, offers[policy(offers)].Channel)
	}
	if want := []int{3, 4, 0, 3, 4, 0}; !slices.Equal(got, want) {
		t.Errorf("got channels %v, want %v", got, want)
	}
}

func TestEachBucketGoesToOneConsumer(t *testing.T) {
	const width, buckets = 3, 6
	tables := []string{"orders", "users"}
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		for p := range 2 {
			to := testnet.To(b, width)
			if p == 1 {
				slices.Reverse(to) // the subtask counts, and not the channel
			}
			out := n.Output(a, transport.OutputConfig{Subtask: p, To: to})
			w, err := router.ByBucket(out)
			check(t, err)
			fails(t, w.Write("orders", -1, nil), transport.ErrInvalid, "no bucket -1")
			for _, table := range tables {
				for bucket := range buckets {
					check(t, w.Write(table, bucket, fmt.Append(nil, table, bucket)))
				}
			}
			n.Send(out, nil)
		}
		for c := range width {
			copies := map[string]int{}
			for _, record := range n.Receive(n.Input(b, transport.InputConfig{Subtask: c, Producers: 2})).Wait() {
				copies[string(record)]++
			}
			for bucket, count := range copies {
				if count != 2 || len(copies) != len(tables)*buckets/width {
					t.Fatalf("consumer %d has %d records of %s, among %v", c, count, bucket, copies)
				}
			}
		}
	})
}
