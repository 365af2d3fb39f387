package transporttest_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/transporttest"
)

var check = testnet.Check

// channel opens an exchange, and passes a first record through it.
func channel(t *testing.T, from, to *transport.Node) (*transport.Output, *transport.Input) {
	t.Helper()
	name := from.Name() + to.Name()
	out, err := from.OpenOutput(t.Context(), transport.OutputConfig{Exchange: name, Producers: 1, To: testnet.To(to, 1)})
	check(t, err)
	in, err := to.OpenInput(t.Context(), transport.InputConfig{Exchange: name})
	check(t, err)
	t.Cleanup(func() {
		out.Close()
		in.Close()
	})
	check(t, out.Write(0, []byte("first")))
	expect(t, in, "first")
	return out, in
}

func expect(t *testing.T, in *transport.Input, want string) {
	t.Helper()
	if !in.Next() || string(in.Record()) != want {
		t.Fatalf("got %q and %v, want %q", in.Record(), in.Err(), want)
	}
}

func TestABrokenLinkCarriesNothingUntilItIsMended(t *testing.T) {
	for name, damage := range map[string]func(*transporttest.Cluster, string, string){
		"cut": (*transporttest.Cluster).Cut, "stall": (*transporttest.Cluster).Stall,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := transporttest.NewCluster(t, transport.Config{}, "a", "b", "c")
			there, atB := channel(t, c.Node("a"), c.Node("b"))
			back, atA := channel(t, c.Node("b"), c.Node("a"))
			damage(c, "b", "a")
			check(t, there.Write(0, []byte("held")))
			check(t, back.Write(0, []byte("held")))
			channel(t, c.Node("a"), c.Node("c"))
			for _, in := range []*transport.Input{atA, atB} {
				in.SetDeadline(time.Now().Add(50 * time.Millisecond))
				in.Next()
				testnet.Fails(t, in.Err(), transport.ErrDeadline)
				in.SetDeadline(time.Time{})
			}
			c.Mend("a", "b")
			expect(t, atA, "held")
			expect(t, atB, "held")
		})
	}
}

func TestAKilledNodeSaysNoGoodbyeAndCanBeRestarted(t *testing.T) {
	c := transporttest.NewCluster(t, transport.Config{}, "a", "b")
	a := c.Node("a")
	out, in := channel(t, a, c.Node("b"))
	c.Kill("b")
	if in.Next() || in.Err() == nil {
		t.Fatal("a killed node's input goes on")
	}
	testnet.Until(t, "the link is down", func() bool { return !testnet.Link(a, "b").Connected })
	check(t, out.Err())
	b := c.Restart("b")
	testnet.Fails(t, out.Finish(t.Context()), transport.ErrPeerLost, "restarted")
	channel(t, a, b)
}

// A witness is a test that only notes its errors.
type witness struct {
	testing.TB
	said string
}

func (w *witness) Errorf(format string, args ...any) { w.said += fmt.Sprintf(format, args...) }

func TestLeaksAreNamed(t *testing.T) {
	for want, leak := range map[string]func(*testing.T, *transport.Node){
		`input 0 of exchange "aa"`: func(t *testing.T, n *transport.Node) { channel(t, n, n) },
		"0 buffers in use and 2 set aside": func(t *testing.T, n *transport.Node) {
			_, err := n.Reserve(t.Context(), make([]transport.InputConfig, 1), nil)
			check(t, err)
		},
		"1 buffers in use": func(t *testing.T, n *transport.Node) {
			out, in := channel(t, n, n)
			in.Batch()
			out.Close()
			in.Close()
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, err := transport.NewNode(transport.Config{Name: "a"})
			check(t, err)
			defer n.Close()
			w := &witness{TB: t}
			leak(t, n)
			if transporttest.CheckLeaks(w, n); !strings.Contains(w.said, want) {
				t.Errorf("the check says %q, want %q", w.said, want)
			}
		})
	}
}
