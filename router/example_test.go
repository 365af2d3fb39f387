package router_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

func fatalIf(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// onOwnNode returns consumers 0 to n-1.
func onOwnNode(n int) []transport.Endpoint {
	to := make([]transport.Endpoint, n)
	for i := range to {
		to[i].Subtask = i
	}
	return to
}

// runExchange joins producer 0 to n consumers, and returns the records of each.
func runExchange(n int, produce func(out *transport.Output)) [][]string {
	ctx := context.Background()
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()

	got := make([][]string, n)
	var consumers sync.WaitGroup
	for subtask := range n {
		in, err := node.OpenInput(ctx, transport.InputConfig{Exchange: "example", Subtask: subtask})
		fatalIf(err)
		consumers.Go(func() {
			defer in.Close()
			for in.Next() {
				got[subtask] = append(got[subtask], string(in.Record()))
			}
			fatalIf(in.Err())
		})
	}
	out, err := node.OpenOutput(ctx, transport.OutputConfig{Exchange: "example", Producers: 1, To: onOwnNode(n)})
	fatalIf(err)
	defer out.Close()
	produce(out)
	fatalIf(out.Finish(ctx))
	consumers.Wait()
	return got
}

// Which consumer gets a record depends on their speeds. Each record arrives once.
func ExampleByLoad() {
	got := runExchange(3, func(out *transport.Output) {
		w := router.ByLoad(out)
		for range 1000 {
			fatalIf(w.Write([]byte("job")))
		}
	})
	fmt.Println(len(slices.Concat(got...)))
	// Output: 1000
}

// A policy of your own can wrap the built-in one. This one keeps records on the
// producer's node while a consumer there has room.
func ExampleMostCredit() {
	got := runExchange(3, func(out *transport.Output) {
		mostCredit := router.MostCredit(0)
		fatalIf(out.SetPolicy(func(offers []transport.Offer) int {
			if i := slices.IndexFunc(offers, func(o transport.Offer) bool { return o.Local }); i >= 0 {
				return i
			}
			return mostCredit(offers)
		}))
		fatalIf(out.Write(transport.Any, []byte("job")))
	})
	fmt.Println(got)
	// Output: [[job] [] []]
}

func ExampleRebalance() {
	fmt.Println(runExchange(2, func(out *transport.Output) {
		w := router.Rebalance(out)
		for _, record := range []string{"a", "b", "c", "d"} {
			fatalIf(w.Write([]byte(record)))
		}
	}))
	// Output: [[a c] [b d]]
}

func ExampleBroadcast() {
	fmt.Println(runExchange(2, func(out *transport.Output) {
		fatalIf(router.Broadcast(out).Write([]byte("rules")))
	}))
	// Output: [[rules] [rules]]
}

func ExampleForward() {
	fmt.Println(runExchange(2, func(out *transport.Output) {
		_, err := router.Forward(out, 3, 2)
		fmt.Println(err)

		w, err := router.Forward(out, 2, 2)
		fatalIf(err)
		fatalIf(w.Write([]byte("mine")))
	}))
	// Output:
	// the two ends disagree: the forward route needs as many producers as consumers, and there are 3 producers and 2 consumers
	// [[mine] []]
}

// Each of two producers feeds its own three of six consumers.
func ExamplePointwise() {
	const producers, consumers = 2, 6
	first, end := router.Pointwise(1, producers, consumers)
	out := transport.OutputConfig{Subtask: 1, To: onOwnNode(consumers)[first:end]}

	first, end = router.PointwiseProducers(4, producers, consumers)
	in := transport.InputConfig{Subtask: 4, FirstProducer: first, Producers: end - first}

	fmt.Println(len(out.To), "consumers from", out.To[0].Subtask)
	fmt.Println(in.Producers, "producer from", in.FirstProducer)
	// Output:
	// 3 consumers from 3
	// 1 producer from 1
}

func ExampleByKey() {
	fmt.Println(runExchange(2, func(out *transport.Output) {
		w, err := router.ByKey(out, router.KeyConfig{})
		fatalIf(err)
		for _, record := range []string{"alice:1", "carol:1", "alice:2", "carol:2"} {
			key, _, _ := strings.Cut(record, ":")
			fatalIf(w.Write([]byte(key), []byte(record)))
		}
	}))
	// Output: [[alice:1 alice:2] [carol:1 carol:2]]
}

func ExampleByBucket() {
	fmt.Println(runExchange(2, func(out *transport.Output) {
		w, err := router.ByBucket(out)
		fatalIf(err)
		for bucket := range 4 {
			fatalIf(w.Write("orders", bucket, fmt.Append(nil, bucket)))
		}
	}))
	// Output: [[1 3] [0 2]]
}

// The records of each group are the weights that even out a skewed table.
func ExampleKeyWriter_Stats() {
	runExchange(2, func(out *transport.Output) {
		table, err := router.TableOf([]int{0, 0, 1, 1}, 2)
		fatalIf(err)
		w, err := router.ByKey(out, router.KeyConfig{Table: table, Stats: true})
		fatalIf(err)
		for key, records := range map[string]int{"alice": 9000, "dave": 3000} {
			for range records {
				fatalIf(w.Write([]byte(key), nil))
			}
		}

		stats := w.Stats()
		var load []float64
		for _, records := range stats.Groups {
			load = append(load, float64(records))
		}
		_, moves, err := table.Rescale(2, router.Weights{Groups: load})
		fatalIf(err)
		fmt.Printf("%s %v %+v\n", stats.Hot[0].Key, stats.Groups, moves)
	})
	// Output: alice [3000 9000 0 0] [{Group:0 From:0 To:1}]
}

// A second consumer joins at barrier 1, and gets alice's records once it has her
// state.
func ExampleKeyWriter_Rescale() {
	ctx := context.Background()
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()

	var tasks sync.WaitGroup
	state := make(chan int) // an engine would use a second exchange, or its store
	for subtask := range 2 {
		tasks.Go(func() {
			in, err := node.OpenInput(ctx, transport.InputConfig{Exchange: "visits", Subtask: subtask, Events: true})
			fatalIf(err)
			defer in.Close()
			visits := 0
			for in.Next() {
				if in.Event() == nil {
					visits++
					fmt.Printf("subtask %d: visit %d\n", subtask, visits)
				} else if h, ok := router.HandoverOf(in.Event()); ok {
					if len(h.Lost) > 0 {
						state <- visits
					}
					if len(h.Gained) > 0 {
						visits = <-state
						in.Proceed()
					}
				}
			}
			fatalIf(in.Err())
		})
	}

	out, err := node.OpenOutput(ctx, transport.OutputConfig{Exchange: "visits", Producers: 1, To: onOwnNode(1)})
	fatalIf(err)
	defer out.Close()
	table, err := router.NewTable(4, 1)
	fatalIf(err)
	w, err := router.ByKey(out, router.KeyConfig{Table: table})
	fatalIf(err)

	fatalIf(w.Write([]byte("alice"), nil))
	next, _, err := table.Reassign([]int{0, 1, 0, 1}, 2)
	fatalIf(err)
	fatalIf(w.Rescale(1, next, onOwnNode(2)))
	fatalIf(w.Write([]byte("alice"), nil))

	fatalIf(out.Finish(ctx))
	tasks.Wait()
	// Output:
	// subtask 0: visit 1
	// subtask 1: visit 2
}
