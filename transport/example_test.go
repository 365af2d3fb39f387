package transport_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/shuffled/shuffled/transport"
)

func fatalIf(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Two nodes, which would usually be in two processes, and one channel between them.
func Example() {
	ctx := context.Background()
	b, err := transport.NewNode(transport.Config{Name: "b", Listen: "127.0.0.1:0"})
	fatalIf(err)
	defer b.Close()
	a, err := transport.NewNode(transport.Config{Name: "a", Peers: map[string]string{"b": b.Addr()}})
	fatalIf(err)
	defer a.Close()

	var producer sync.WaitGroup
	defer producer.Wait()
	producer.Go(func() {
		out, err := a.OpenOutput(ctx, transport.OutputConfig{Exchange: "words", Producers: 1, To: []transport.Endpoint{{Node: "b"}}})
		fatalIf(err)
		defer out.Close()
		fatalIf(out.Write(0, []byte("hello")))
		fatalIf(out.Write(0, []byte("world")))
		fatalIf(out.Finish(ctx))
	})

	in, err := b.OpenInput(ctx, transport.InputConfig{Exchange: "words"})
	fatalIf(err)
	defer in.Close()
	for in.Next() {
		fmt.Printf("%s from node %s\n", in.Record(), in.Producer().Node)
	}
	fatalIf(in.Err())
	// Output:
	// hello from node a
	// world from node a
}

// localPair opens both ends of a channel on one node.
func localPair(node *transport.Node, cfg transport.InputConfig) (*transport.Output, *transport.Input) {
	out, err := node.OpenOutput(context.Background(), transport.OutputConfig{Exchange: cfg.Exchange, Producers: max(cfg.Producers, 1), To: []transport.Endpoint{{}}})
	fatalIf(err)
	in, err := node.OpenInput(context.Background(), cfg)
	fatalIf(err)
	return out, in
}

// A record is serialised into the buffer that is sent, and read where it lands.
func ExampleOutput_Reserve() {
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()
	out, in := localPair(node, transport.InputConfig{Exchange: "numbers"})
	defer out.Close()
	defer in.Close()

	space, err := out.Reserve(0, binary.MaxVarintLen64)
	fatalIf(err)
	fatalIf(out.Commit(binary.PutUvarint(space, 300)))

	if in.Next() {
		fmt.Println(binary.Uvarint(in.Record()))
	}
	// Output: 300 2
}

// A batch outlives the next call of Next, so another goroutine can work on it.
func ExampleInput_Batch() {
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()
	out, in := localPair(node, transport.InputConfig{Exchange: "words"})
	var producer sync.WaitGroup
	defer producer.Wait()
	producer.Go(func() {
		defer out.Close()
		_, err := out.WriteBatch(0, [][]byte{[]byte("one"), []byte("two"), []byte("three")})
		fatalIf(err)
		fatalIf(out.Finish(context.Background()))
	})

	batches := make(chan *transport.Batch)
	go func() {
		defer close(batches)
		defer in.Close()
		for in.Next() {
			batches <- in.Batch()
		}
		fatalIf(in.Err())
	}()
	for batch := range batches {
		for record := range batch.All() {
			fmt.Printf("%s\n", record)
		}
		batch.Release()
	}
	// Output:
	// one
	// two
	// three
}

// A source commits its offset only when the sink has stored what came before it.
func ExampleOutput_Sync() {
	ctx := context.Background()
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()
	out, in := localPair(node, transport.InputConfig{Exchange: "orders", DeferConfirm: true})
	defer out.Close()

	var sink sync.WaitGroup
	defer sink.Wait()
	sink.Go(func() {
		defer in.Close()
		for in.Next() {
			fmt.Printf("stored %s\n", in.Record())
			fatalIf(in.Confirm(1))
		}
	})

	fatalIf(out.Write(0, []byte("order 1")))
	fatalIf(out.Sync(ctx))
	fmt.Println("committed offset 1")
	fatalIf(out.Finish(ctx))
	// Output:
	// stored order 1
	// committed offset 1
}

// A barrier arrives once, after all that any producer wrote before it, and before
// all that any wrote after it.
func Example_checkpoint() {
	ctx := context.Background()
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()

	var producers sync.WaitGroup
	defer producers.Wait()
	for producer := range 2 {
		producers.Go(func() {
			out, err := node.OpenOutput(ctx, transport.OutputConfig{Exchange: "clicks", Subtask: producer, To: []transport.Endpoint{{}}})
			fatalIf(err)
			defer out.Close()
			for checkpoint := int64(1); checkpoint <= 2; checkpoint++ {
				for range 1000 {
					fatalIf(out.Write(0, []byte("click")))
				}
				fatalIf(out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: checkpoint}))
			}
			fatalIf(out.Finish(ctx))
		})
	}

	in, err := node.OpenInput(ctx, transport.InputConfig{Exchange: "clicks", Producers: 2, Events: true})
	fatalIf(err)
	defer in.Close()
	clicks := 0
	for in.Next() {
		switch e := in.Event(); {
		case e == nil:
			clicks++
		case e.Kind == transport.EventBarrier:
			fmt.Printf("checkpoint %d: %d clicks\n", e.Value, clicks)
		}
	}
	fatalIf(in.Err())
	// Output:
	// checkpoint 1: 2000 clicks
	// checkpoint 2: 4000 clicks
}

// An input's event time is the least of its producers', leaving out idle ones.
func Example_eventTime() {
	ctx := context.Background()
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()
	ahead, in := localPair(node, transport.InputConfig{Exchange: "ticks", Producers: 2, Events: true})
	defer ahead.Close()
	defer in.Close()
	behind, err := node.OpenOutput(ctx, transport.OutputConfig{Exchange: "ticks", Subtask: 1, To: []transport.Endpoint{{}}})
	fatalIf(err)
	defer behind.Close()

	fatalIf(ahead.Emit(transport.All, transport.Event{Kind: transport.EventTime, Value: 200}))
	fatalIf(behind.Emit(transport.All, transport.Event{Kind: transport.EventTime, Value: 100}))
	if in.Next() {
		fmt.Println(in.Event().Value)
	}
	fatalIf(behind.Emit(transport.All, transport.Event{Kind: transport.EventIdle}))
	if in.Next() {
		fmt.Println(in.Event().Value)
	}
	// Output:
	// 100
	// 200
}

// One goroutine drives an output and an input, and waits only when neither can go
// on.
func Example_nonBlocking() {
	ctx := context.Background()
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()

	ready := make(chan struct{}, 1)
	out, err := node.OpenOutput(ctx, transport.OutputConfig{Exchange: "loop", Producers: 1, To: []transport.Endpoint{{}}, Ready: ready})
	fatalIf(err)
	defer out.Close()
	in, err := node.OpenInput(ctx, transport.InputConfig{Exchange: "loop", Ready: ready})
	fatalIf(err)
	defer in.Close()

	written, read := 0, 0
	for {
		var err error
		for written < 100_000 && err == nil {
			if err = out.Write(0, []byte("record")); err == nil {
				written++
			}
		}
		if err == nil {
			err = out.Finish(ctx)
		}
		if !errors.Is(err, transport.ErrWouldBlock) {
			fatalIf(err)
			break
		}
		for in.Next() {
			read++
		}
		if err := in.Err(); !errors.Is(err, transport.ErrWouldBlock) {
			fatalIf(err)
		}
		<-ready
	}
	fmt.Println(written, read)
	// Output: 100000 100000
}

// A failure names the subtask, wraps its cause, and counts the records in doubt.
func ExampleError() {
	ctx := context.Background()
	node, err := transport.NewNode(transport.Config{Name: "a"})
	fatalIf(err)
	defer node.Close()
	out, in := localPair(node, transport.InputConfig{Exchange: "orders"})
	defer out.Close()
	defer in.Close()

	fatalIf(out.Write(0, []byte("order 1")))
	in.Abort(errors.New("disk full"))

	err = out.Finish(ctx)
	if failure, ok := errors.AsType[*transport.Error](err); ok {
		fmt.Println(errors.Is(err, transport.ErrAborted), failure.Unconfirmed)
	}
	// Output: true 1
}
