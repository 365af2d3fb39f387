package transport_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// counting has a node count its dials.
func counting(dials *atomic.Int64) func(*transport.Config) {
	return func(c *transport.Config) {
		dial := c.Dial
		c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			dials.Add(1)
			return dial(ctx, addr)
		}
	}
}

func TestAPeerThatIsNoLongerWantedLeavesNothingBehind(t *testing.T) {
	for how, want := range map[string]func(*testing.T, *testnet.Net, *transport.Node){
		"Connect fails": func(t *testing.T, n *testnet.Net, a *transport.Node) {
			ctx, cancel := context.WithTimeout(n.Ctx, time.Second)
			defer cancel()
			fails(t, a.Connect(ctx, "b"), context.DeadlineExceeded)
		},
		"an output times out": func(t *testing.T, n *testnet.Net, a *transport.Node) {
			fails(t, fateOfOutput(n, a, transport.OutputConfig{Exchange: "x", To: []transport.Endpoint{{Node: "b"}}}), transport.ErrTimeout)
		},
		"it is forgotten": func(t *testing.T, n *testnet.Net, a *transport.Node) {
			b := n.Node("b")
			check(t, a.Connect(n.Ctx, "b"))
			check(t, b.Close())
			a.Forget("b")
		},
	} {
		t.Run(how, func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				var dials atomic.Int64
				a := n.Node("a", counting(&dials))
				want(t, n, a)
				time.Sleep(time.Minute)
				dials.Store(0)
				if time.Sleep(time.Minute); dials.Load() > 0 || len(a.Stats().Peers) > 0 {
					t.Errorf("there were %d more dials, and the peers are %+v", dials.Load(), a.Stats().Peers)
				}
			})
		})
	}
}

func TestForgettingAPeerFailsItsChannelsAtOnce(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		link := n.Relay("b")
		a, b := n.Pair()
		out, _ := n.Channel("there", a, b)
		back, in := n.Channel("back", b, a)
		unopened := n.Output(a, transport.OutputConfig{To: to(b, 1)})
		untilOpen(t, out)
		untilOpen(t, back)
		link.Discard()
		start := time.Now()
		a.Forget("b")
		for _, err := range []error{out.Finish(n.Ctx), unopened.Finish(n.Ctx), n.Receive(in).Err()} {
			fails(t, err, transport.ErrPeerLost, "forgotten")
		}
		if took := time.Since(start); took > 0 {
			t.Errorf("that took %v", took)
		}
	})
}

func TestTwoNodesOfOneNameDoNotTakeTurnsForEver(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		var dials atomic.Int64
		hub := n.Node("b")
		twins := []*transport.Node{n.Node("a", counting(&dials)), n.Node("c", counting(&dials), func(c *transport.Config) { c.Name = "a" })}
		told := -1
		for i, twin := range twins {
			if err := twin.Connect(n.Ctx, "b"); errors.Is(err, transport.ErrMismatch) {
				told = i
			}
		}
		time.Sleep(20 * time.Second)
		for i, twin := range twins {
			if errors.Is(testnet.Link(twin, "b").Err, transport.ErrMismatch) {
				told = i
			}
		}
		if told < 0 || dials.Load() > 100 {
			t.Fatalf("after %d dials, the twin that has been told is %d", dials.Load(), told)
		}
		out, in := n.Channel("x", twins[1-told], hub)
		n.Transfer(out, in, records("r", 10, 10))

		check(t, twins[1-told].Close()) // and then the name is free
		check(t, twins[told].Connect(n.Ctx, "b"))
	})
}
