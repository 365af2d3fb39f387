package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// underFire sends records both ways, and calls fault as each 12th reaches b.
func underFire(t *testing.T, n *testnet.Net, a, b *transport.Node, codec transport.Compression, fault func(i int)) {
	t.Helper()
	want := records("r", 240, 10, 100, 3000, 0, 10_000, 50, bufferSize+1000)
	out := n.Output(a, transport.OutputConfig{To: to(b, 1), Compression: codec})
	in := n.Input(b, transport.InputConfig{})
	back, home := n.Channel("back", b, a)
	sent, returned, got := n.Send(out, want), n.Send(back, want), n.Receive(home)
	for i, record := range want {
		if expect(t, in, string(record)); i%12 == 0 {
			fault(i)
		}
	}
	expectEnd(t, n, in)
	same(t, got.Wait(), want)
	sent.Wait()
	returned.Wait()
	if links := testnet.Link(a, "b").Connections; links < 2 {
		t.Errorf("there has been only %d connection", links)
	}
}

func TestRecordsArriveExactlyOnceAcrossCuts(t *testing.T) {
	for name, codec := range codecs {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
				relay := n.Relay("b")
				a, b := n.Pair(buffers(16))
				underFire(t, n, a, b, codec, func(int) { relay.Cut() })
			})
		})
	}
}

func TestADamagedByteDropsTheConnectionWhichResumes(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("b")
		a, b := n.Pair(buffers(16), func(c *transport.Config) {
			c.LivenessTimeout = time.Second // a damaged length makes TLS wait for more
		})
		underFire(t, n, a, b, transport.NoCompression, func(i int) { relay.Flip(5000 + i*7) })
	})
}

func TestALinkThatDiscardsIsNoticedByTheLivenessDeadline(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("b")
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		warmUp(t, n, out, in, 100)
		start := time.Now()
		relay.Discard()
		want := records("r", 1000, 100)
		sent, got := n.Send(out, want), n.Receive(in)
		until(t, "both notice", func() bool { return !testnet.Link(a, "b").Connected && !testnet.Link(b, "a").Connected })
		if took := time.Since(start); took > 5200*time.Millisecond {
			t.Errorf("it took %v", took)
		}
		time.Sleep(25 * time.Second) // on the fake clock
		relay.Mend()
		same(t, got.Wait(), want)
		sent.Wait()
	})
}

func TestAConsumerThatPausesIsNeverDeclaredDead(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a", func(c *transport.Config) { c.LivenessTimeout = time.Second }), n.Node("b")
		out, write := balanced(t, n, a, transport.OutputConfig{To: to(b, 1), Reroute: true})
		in := n.Input(b, transport.InputConfig{})
		want := records("r", 1000, 10_000)
		sent := n.SendBy(out, write, want)
		expect(t, in, string(want[0]))
		time.Sleep(2 * time.Minute) // on the fake clock
		same(t, n.Receive(in).Wait(), want[1:])
		sent.Wait()
		if links, moved := testnet.Link(a, "b").Connections, out.Stats().Rerouted; links != 1 || moved != 0 {
			t.Errorf("there were %d connections, and %d records were rerouted", links, moved)
		}
	})
}

func TestPastTheReconnectWindowBothEndsAreTold(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("b")
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		got := n.Receive(in)
		write(t, out, "confirmed")
		until(t, "it is confirmed", func() bool { return out.Stats().Confirmed == 1 })
		start := time.Now()
		relay.Discard()
		relay.Cut()
		fails(t, n.Send(out, records("r", 3, 10)).Err(), transport.ErrPeerLost, `node "b"`, "30s", "3 records unconfirmed")
		fails(t, got.Err(), transport.ErrPeerLost, `node "a"`)
		tookAbout(t, start, 30*time.Second)
	})
}

func TestAPeerIsDownThenUpThenRestartsOnTheSamePort(t *testing.T) {
	want := records("r", 10, 100)
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("b")
		a := n.Node("a")
		first := n.Output(a, transport.OutputConfig{Exchange: "first", To: []transport.Endpoint{{Node: "b"}}})
		until(t, "a dial has failed", func() bool { return testnet.Link(a, "b").Err != nil })
		b := n.Node("b", func(c *transport.Config) { c.LivenessTimeout = 300 * time.Millisecond })
		n.Transfer(first, n.Input(b, transport.InputConfig{Exchange: "first"}), want)

		old, unread := n.Channel("old", a, b)
		back, home := n.Channel("back", b, a)
		flooding := flood(n, old, 20_000)
		write(t, back, "hello")
		next(t, unread)
		next(t, home)
		relay.Discard() // so that a hears no goodbye, as after a crash
		b = n.Node("b")
		fresh := n.Output(a, transport.OutputConfig{Exchange: "fresh", To: to(b, 1)})
		relay.Mend()
		fails(t, flooding.Err(), transport.ErrPeerLost, `"old"`, `node "b" has restarted`)
		fails(t, n.Receive(home).Err(), transport.ErrPeerLost, `"back"`, `node "b" has restarted`)
		n.Transfer(fresh, n.Input(b, transport.InputConfig{Exchange: "fresh"}), want)
	})
}

func TestANewOpenDialsAtOnceHoweverLongThePeerWasDown(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a := n.Node("a")
		n.Output(a, transport.OutputConfig{Exchange: "early", To: []transport.Endpoint{{Node: "b"}}})
		time.Sleep(20 * time.Second) // on the fake clock
		synctest.Wait()
		b := n.Node("b")
		n.Output(a, transport.OutputConfig{To: to(b, 1)})
		if synctest.Wait(); !testnet.Link(a, "b").Connected {
			t.Error("the open waits out the backoff")
		}
	})
}

func TestSimultaneousDialsEndInOneConnection(t *testing.T) {
	want := records("r", 20, 100)
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		for range 15 {
			var both sync.WaitGroup
			both.Add(2)
			a, b := n.Pair(func(c *transport.Config) {
				meet := sync.OnceFunc(func() {
					both.Done()
					both.Wait()
				})
				c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
					defer meet()
					return n.Dial(ctx, addr)
				}
			})
			out, in := n.Channel("there", a, b)
			back, home := n.Channel("back", b, a)
			n.Transfer(out, in, want)
			n.Transfer(back, home, want)
			// The losing connection may have carried everything, with the winner only now taking over.
			var ab, ba transport.PeerStats
			until(t, "both are connected", func() bool {
				ab, ba = testnet.Link(a, "b"), testnet.Link(b, "a")
				return ab.Connected && ba.Connected
			})
			if ab.Connections > 2 || ba.Connections > 2 {
				t.Fatalf("the link is %+v and %+v", ab, ba)
			}
			check(t, errors.Join(a.Close(), b.Close()))
		}
	})
}

func TestANodeThatOnlyDialsCanConsume(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a := n.Node("a", func(c *transport.Config) { c.Peers = nil })
		b := n.Node("b", func(c *transport.Config) { c.Listen, c.Listener, c.Peers = "", nil, nil })
		out, in := n.Channel("x", a, b)
		b.SetPeer("a", n.Addr("a"))
		check(t, b.Connect(n.Ctx, "a"))
		n.Transfer(out, in, records("r", 100, 100))
	})
}

func TestConnectSaysWhyItFailed(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, _ := n.Pair()
		a.SetPeer("c", n.Addr("b"))
		fails(t, a.Connect(n.Ctx, "c"), transport.ErrMismatch, `node "c" belongs to node "b"`)
		for peer, why := range map[string]string{"d": "connection refused", "e": "address is not known"} {
			ctx, cancel := context.WithTimeout(n.Ctx, time.Second)
			fails(t, a.Connect(ctx, peer), context.DeadlineExceeded, fmt.Sprintf("%q", peer), why)
			cancel()
		}
	})
}

func TestAConsumerMayCloseItsNodeAsSoonAsItsStreamEnds(t *testing.T) {
	want := records("r", 50, 100)
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a := n.Node("a")
		for range 15 {
			b := n.Node("b")
			out, in := n.Channel("x", a, b)
			sent := n.Send(out, want)
			same(t, receiveMore(in), want)
			check(t, errors.Join(in.Err(), b.Close()))
			sent.Wait()
		}
	})
}

func TestCloseDoesNotWaitLongForAPeerThatHasGoneSilent(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("b")
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		warmUp(t, n, out, in, 100)
		relay.Allow(0)
		flood(n, out, 20_000)
		synctest.Wait()
		start := time.Now()
		if check(t, a.Close()); time.Since(start) > 5*time.Second {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}
