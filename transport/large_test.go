package transport_test

import (
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestStoppedConsumersOfLargeRecordsHoldUpNoOther(t *testing.T) {
	const producers, stopped, size, most, each = 6, 2, 1 << 20, 2 << 20, 20
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		small := func(c *transport.Config) { c.Memory, c.MaxRecord = 2<<20, most }
		a, b := n.Node("a", small), n.Node("b", small)
		var inputs []*transport.Input
		for c := range stopped + 1 {
			inputs = append(inputs, n.Input(b, transport.InputConfig{Subtask: c, Producers: producers}))
		}
		healthy, record := n.Receive(inputs[stopped]), make([]byte, size)
		var outputs []*transport.Output
		for p := range producers {
			out := n.Output(a, transport.OutputConfig{Subtask: p, To: to(b, stopped+1)})
			outputs = append(outputs, out)
			for c := range stopped {
				for err := error(nil); err == nil; err = out.Write(c, record) {
					out.SetDeadline(time.Now().Add(time.Second))
				}
			}
		}
		for _, out := range outputs {
			out.SetDeadline(time.Now().Add(time.Second))
			for range each {
				check(t, out.Write(stopped, record))
			}
			check(t, out.End(stopped))
		}
		if got := len(healthy.Wait()); got != producers*each {
			t.Errorf("the consumer that reads gets %d records", got)
		}
		if held := a.Stats().LargeBytes; held > 1<<20+producers*(most+size) {
			t.Errorf("%d bytes of large records are held", held)
		}
	})
}
