package transport_test

import (
	"fmt"

	"github.com/shuffled/shuffled/transport"
)

// An operator's main loop, with checkpoints that do not wait for its queue. Its checkpoint is its
// state and the records that the barrier overtook. On a restore it works through those first.
func ExampleInput_NextFor() {
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()
	source, in := localPair(node, transport.InputConfig{Exchange: "words", Events: true})
	defer source.Close()
	defer in.Close()
	out, sink := localPair(node, transport.InputConfig{Exchange: "counts", Events: true})
	defer out.Close()
	defer sink.Close()

	fatalIf(source.Write(0, []byte("one")))
	fatalIf(source.Write(0, []byte("two")))
	fatalIf(source.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: 1, Overtake: true}))

	count := 0
	for count < 2 && in.NextFor(out) {
		e := in.Event()
		if e == nil {
			count++
			fatalIf(out.Write(0, fmt.Append(nil, count))) // this does not wait
			continue
		}
		fatalIf(out.Emit(transport.All, *e)) // nor does this
		fmt.Println("checkpoint", e.Value, "has a count of", count)
		for unread := range e.Overtaken() {
			fmt.Printf("and %q, from producer %d\n", unread.Record, unread.Producer.Subtask)
		}
	}
	fmt.Println("the count goes on to", count)
	// Output:
	// checkpoint 1 has a count of 0
	// and "one", from producer 0
	// and "two", from producer 0
	// the count goes on to 2
}
