package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

func TestACutIsDialledAgainAtOnceAndThenAtLeastEverySecond(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		var (
			mu    sync.Mutex
			dials []time.Time
		)
		relay := n.Relay("b")
		a, b := n.Pair(func(c *transport.Config) {
			c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
				mu.Lock()
				defer mu.Unlock()
				if dials = append(dials, time.Now()); len(dials) > 1 {
					return nil, errors.New("no route to host")
				}
				return n.Dial(ctx, addr)
			}
		})
		out, _ := n.Channel("x", a, b)
		untilOpen(t, out)
		last := time.Now()
		relay.Cut()
		fails(t, out.Finish(n.Ctx), transport.ErrPeerLost)
		mu.Lock()
		defer mu.Unlock()
		for i, at := range dials[1:] {
			if gap := at.Sub(last); i == 0 && gap > 0 || gap > time.Second || i > 12 && gap < time.Second/2 {
				t.Fatalf("dial %d comes after %v", i, gap)
			}
			last = at
		}
		if len(dials) < 30 {
			t.Errorf("there were %d dials", len(dials))
		}
	})
}

func TestAStreamWhoseEndHasArrivedOutlivesItsProducer(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		write(t, out, "last")
		finished := n.Send(out, nil)
		time.Sleep(time.Second) // on the fake clock
		out.Abort(errReason)
		fails(t, finished.Err(), errReason)
		check(t, a.Close())
		expect(t, in, "last")
		expectEnd(t, n, in)
	})
}

func TestAClosingNodeStaysThroughACutToConfirmTheEnd(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("a")
		a, b := n.Pair()
		check(t, b.Connect(n.Ctx, "a"))
		out, in := n.Channel("x", a, b)
		finished := n.Send(out, records("r", 1, 10))
		time.Sleep(time.Second) // on the fake clock
		relay.Discard()
		n.Receive(in).Wait()
		closed := n.Go(b.Close)
		time.Sleep(time.Second)
		relay.Mend()
		finished.Wait()
		closed.Wait()
	})
}

func TestAReroutingOutputWithNoConsumerLeftFailsAfterTheOpenTimeout(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		in := n.Input(b, transport.InputConfig{DeferConfirm: true})
		out, write := balanced(t, n, a, transport.OutputConfig{To: to(b, 1), Reroute: true})
		sent := n.SendBy(out, write, records("r", 1, 10))
		next(t, in)
		time.Sleep(time.Minute) // on the fake clock
		in.Abort(errReason)
		lastServed := time.Now().Add(-100 * time.Millisecond) // as far as the deadlines' checks know
		fails(t, sent.Err(), transport.ErrTimeout, "1 records unconfirmed")
		tookAbout(t, lastServed, 30*time.Second)
	})
}

func TestEmitWaitsOnceAChannelHasManyEventsUnsent(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Output(a, transport.OutputConfig{To: to(b, 1)}), n.Input(b, transport.InputConfig{Events: true})
		untilOpen(t, out)
		out.SetDeadline(time.Now().Add(time.Second))
		emitted := 0
		for emitted < 1000 && out.Emit(0, transport.Event{Kind: transport.EventCustom, Value: int64(emitted)}) == nil {
			emitted++
		}
		if onTheirWay, unsent := 4096/64, 64; emitted != onTheirWay+unsent {
			t.Fatalf("%d events were taken", emitted)
		}
		for i := range emitted {
			expect(t, in, fmt.Sprintf("<custom %d>", i))
		}
	})
}

func TestALongReasonIsCutShort(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		untilOpen(t, out)
		out.Abort(errors.New(strings.Repeat("#", 10_000)))
		err := n.Receive(in).Err()
		if fails(t, err, transport.ErrAborted); strings.Count(err.Error(), "#") != 1024 {
			t.Errorf("%d bytes of it have come", strings.Count(err.Error(), "#"))
		}
	})
}

func TestAnElasticInputTakesAtMostMaxChannelsFromAllNodes(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(func(c *transport.Config) { c.MaxChannels = 4 })
		n.Input(b, transport.InputConfig{Elastic: true})
		for i := range 4 {
			untilOpen(t, n.Output(b, transport.OutputConfig{Subtask: i, To: to(b, 1)}))
		}
		fails(t, n.Output(a, transport.OutputConfig{To: to(b, 1)}).Finish(n.Ctx), transport.ErrLimit, "an input takes at most 4")
	})
}

func TestAHelloOverTheLimitIsNotWaitedFor(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		n.Node("b")
		conn, start := dialRaw(t, n), time.Now()
		check(t, errorOf(conn.Write([]byte("SHFL\x01\x10"))))
		untilHungUp(t, conn)
		tookAbout(t, start, 0)
	})
}

func TestDataWaitsWhenManyFramesAreUnacknowledged(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		const width = 100
		b := n.Node("b", func(c *transport.Config) { c.LivenessTimeout = time.Hour })
		p, all := newRawPeer(t, n), credit.Amount{Bytes: 1 << 60, Records: 1 << 60}
		var outputs []*transport.Output
		for i := range uint32(width) {
			outputs = append(outputs, n.Output(b, transport.OutputConfig{Subtask: int(i), To: []transport.Endpoint{{Node: "d"}}}))
			p.await(wire.KindOpen)
			p.send(marksFrame(wire.Mark{Trunk: i + 1, Account: 1, Flags: wire.MarkAccept}), grantFrame(wire.Grant{Account: 1, Limit: all, Window: all}))
		}
		n.Go(func() error {
			untilHungUp(t, p.conn)
			return nil
		})
		for range 340 {
			for _, out := range outputs {
				check(t, out.Write(0, nil))
			}
			time.Sleep(time.Millisecond) // on the fake clock, so that each is a frame
		}
		synctest.Wait()
		var frames uint64
		for _, out := range outputs {
			frames += out.Stats().Channels[0].Frames
		}
		if frames < 32_000 || frames > 33_000 {
			t.Errorf("%d frames have been sent", frames)
		}
		p.conn.Close()
	})
}

func TestTrunksOfClosedSlotsCountAgainstTheLimitOnChannels(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		n.Node("b", func(c *transport.Config) { c.MaxChannels = 2 * wire.MaxSlots })
		p, consumers := newRawPeer(t, n), slices.Repeat([]int32{wire.NoConsumer}, wire.MaxSlots)
		consumers[0] = 0
		for id := range uint32(300) {
			p.send(wire.Open{Exchange: "x", Consumers: consumers}.Frame(id + 1))
		}
		if refusal := p.await(wire.KindRefuse); !strings.Contains(refusal.Abort().Reason, "takes at most 8192 channels") {
			t.Errorf("the node says %+v", refusal.Abort())
		}
	})
}
