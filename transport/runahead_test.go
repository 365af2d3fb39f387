package transport_test

import (
	"fmt"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// The scan of a self-join feeds both sides, and the join reads one to its end first.
func TestAProducerRunsAheadByAllThatItAskedFor(t *testing.T) {
	for _, c := range []struct{ size, count int }{{0, 30_000}, {8, 1000}, {8, 40_000}, {bufferSize/2 + 1, 40}, {bufferSize, 40}, {5 * bufferSize, 20}} {
		t.Run(fmt.Sprint(c.count, " of ", c.size), func(t *testing.T) {
			atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
				for _, spread := range []int{1, width} {
					runAhead(t, n, a, b, width, spread, records("r", c.count, c.size))
				}
			})
		})
	}
}

func runAhead(t *testing.T, n *testnet.Net, a, b *transport.Node, width, spread int, all [][]byte) {
	t.Helper()
	name := fmt.Sprint("to ", spread)
	out := n.Output(a, transport.OutputConfig{Exchange: name, To: to(b, width), RunAhead: len(all) * (len(all[0]) + 3)})
	var ins []*transport.Input
	for i := range width {
		ins = append(ins, n.Input(b, transport.InputConfig{Exchange: name, Subtask: i}))
	}
	want := make([][][]byte, width)
	for i, record := range all {
		if err := out.Write(i%spread, record); err != nil {
			t.Fatalf("record %d: %v", i, err)
		}
		want[i%spread] = append(want[i%spread], record)
	}
	sent := n.Send(out, nil)
	for i, in := range ins {
		same(t, n.Receive(in).Wait(), want[i])
	}
	sent.Wait()
}

func TestRunAheadHoldsWhenOthersHaveTakenAllElse(t *testing.T) {
	for _, size := range []int{100, 2 * bufferSize} {
		onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
			hog, _ := n.Channel("hog", a, b)
			for i := range 4 { // which is the whole budget for large records
				spare := n.Output(a, transport.OutputConfig{Exchange: fmt.Sprint("hog", i), To: to(b, 1)})
				check(t, spare.Write(0, make([]byte, 16*bufferSize)))
			}
			flood(n, hog, 1000)
			runAhead(t, n, a, b, 2, 1, records("r", 30*bufferSize/size, size))
		}, buffers(128))
	}
}
