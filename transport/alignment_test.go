package transport_test

import (
	"fmt"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestEventTimeDoesNotDependOnWhoWentIdleOrEndedFirst(t *testing.T) {
	onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
		for run := range 12 {
			order, ends := [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}[run%6], run >= 6
			name, now := fmt.Sprint("x", run), int64(0)
			in := n.Input(b, transport.InputConfig{Exchange: name, Producers: 3, Events: true, Ends: true})
			upTo := func(kind transport.EventKind) {
				for next(t, in); in.Event().Kind != kind; next(t, in) {
					if in.Event().Kind == transport.EventTime {
						now = in.Event().Value
					}
				}
			}
			var outs []*transport.Output
			for i := range 3 {
				outs = append(outs, n.Output(a, transport.OutputConfig{Exchange: name, Subtask: i, To: to(b, 1)}))
				emit(t, outs[i], transport.EventTime, int64(100*(i+1)))
				emit(t, outs[i], transport.EventCustom, 0)
				upTo(transport.EventCustom)
			}
			for step, i := range order {
				if ends && i == 1 {
					check(t, outs[i].End(0))
				} else {
					emit(t, outs[i], transport.EventIdle, 0)
				}
				switch {
				case step == 2:
					upTo(transport.EventIdle)
				case ends && i == 1:
					upTo(transport.EventProducerEnded)
				default:
					emit(t, outs[i], transport.EventCustom, 0)
					upTo(transport.EventCustom)
				}
			}
			if now != 300 {
				t.Errorf("in the order %v (one ends: %v), time stops at %d, want 300", order, ends, now)
			}
		}
	})
}

func TestPausingAProducerThatTheInputCannotHaveIsReported(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		for i, wrong := range []transport.Endpoint{{}, {Node: "A"}, {Node: "a", Subtask: 7}, {Node: "a", Subtask: -1}} {
			for _, known := range []bool{true, false} { // the producer has opened
				name := fmt.Sprint("x", i, known)
				in := n.Input(b, transport.InputConfig{Exchange: name})
				if !known {
					in.Pause(wrong)
				}
				n.Send(n.Output(a, transport.OutputConfig{Exchange: name, To: to(b, 1)}), records("r", 3, 10))
				if known {
					next(t, in)
					in.Pause(wrong)
				}
				got, err := n.Receive(in).Result()
				if fails(t, err, transport.ErrInvalid, "cannot have"); len(got) > 0 {
					t.Errorf("after Pause(%+v) came %d more records", wrong, len(got))
				}
			}
		}
	})
}
