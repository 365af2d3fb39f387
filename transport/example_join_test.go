package transport_test

import (
	"fmt"

	"github.com/shuffled/shuffled/transport"
)

// An operator with two inputs, such as a join. The left skips a checkpoint, which is then dropped.
func ExampleUnion() {
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()
	var inputs []*transport.Input
	for _, side := range []string{"left", "right"} {
		out, in := localPair(node, transport.InputConfig{Exchange: side, Events: true})
		defer out.Close()
		defer in.Close()
		inputs = append(inputs, in)
		for checkpoint := int64(1); checkpoint <= 3; checkpoint++ {
			fatalIf(out.Write(0, []byte("a record")))
			if side == "right" || checkpoint != 2 {
				fatalIf(out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: checkpoint}))
			}
		}
	}

	both, err := transport.NewUnion(inputs...)
	fatalIf(err)
	var counts [2]int
	for last := int64(0); last < 3 && both.Next(); {
		switch e := both.Event(); {
		case e == nil:
			counts[both.Index()]++
		case e.Kind == transport.EventBarrier:
			fmt.Printf("checkpoint %d: %d left, %d right\n", e.Value, counts[0], counts[1])
			last = e.Value
		default:
			fmt.Println(e.Kind, e.Value)
		}
	}
	// Output:
	// checkpoint 1: 1 left, 1 right
	// barrier dropped 2
	// checkpoint 3: 3 left, 3 right
}
