package transport_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shuffled/shuffled/transport"
)

// An input aligns a barrier across its own producers. An operator with two inputs, such as a
// join, aligns it across them by not reading the one that gets there first.
func Example_barriersAcrossAJoin() {
	ctx := context.Background()
	node, err := transport.NewNode(transport.Config{})
	fatalIf(err)
	defer node.Close()

	ready := make(chan struct{}, 1) // one goroutine reads both inputs, so neither may block
	var inputs []*transport.Input
	for _, side := range []struct {
		name          string
		before, after int // records on each side of the barrier
	}{{"left", 1, 500}, {"right", 300, 2}} {
		in, err := node.OpenInput(ctx, transport.InputConfig{Exchange: side.name, Events: true, Ready: ready})
		fatalIf(err)
		defer in.Close()
		inputs = append(inputs, in)

		out, err := node.OpenOutput(ctx, transport.OutputConfig{Exchange: side.name, Producers: 1, To: []transport.Endpoint{{}}})
		fatalIf(err)
		finished := make(chan error)
		defer func() { fatalIf(<-finished) }()
		go func() {
			defer out.Close()
			_, before := out.WriteBatch(0, make([][]byte, side.before))
			barrier := out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: 1})
			_, after := out.WriteBatch(0, make([][]byte, side.after))
			finished <- errors.Join(before, barrier, after, out.Finish(ctx))
		}()
	}

	var (
		counts  [2]int
		ended   [2]bool
		stopped [2]bool // at the barrier, or ended
		barrier int64
	)
	for slices.Contains(ended[:], false) {
		progress := false
		for i, in := range inputs {
			switch {
			case stopped[i]:
				continue
			case in.Next():
				if e := in.Event(); e == nil {
					counts[i]++
				} else if e.Kind == transport.EventBarrier {
					stopped[i], barrier = true, e.Value
				}
			case errors.Is(in.Err(), transport.ErrWouldBlock):
				continue
			default:
				fatalIf(in.Err())
				stopped[i], ended[i] = true, true
			}
			progress = true
		}
		if stopped[0] && stopped[1] && barrier != 0 {
			fmt.Printf("checkpoint %d: %d left, %d right\n", barrier, counts[0], counts[1])
			stopped, barrier = ended, 0
		} else if !progress {
			<-ready
		}
	}
	fmt.Printf("end: %d left, %d right\n", counts[0], counts[1])
	// Output:
	// checkpoint 1: 1 left, 300 right
	// end: 501 left, 302 right
}
