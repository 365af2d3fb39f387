package transport_test

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestBadNodeSettingsAreRefusedByName(t *testing.T) {
	secure := testnet.NewAuthority(t).Config("a")
	for word, cfg := range map[string]transport.Config{
		"node name":          {Name: "two\nlines"},
		"1 to 255 bytes":     {Name: strings.Repeat("n", 256)},
		"BufferSize is 1023": {BufferSize: 1023},
		"BufferSize is 2097": {BufferSize: 2 << 20},
		"MaxRecord":          {MaxRecord: -1},
		"negative":           {Memory: -1},
		"low watermark":      {HighWatermark: 10, LowWatermark: 10},
		"both set":           {Listen: "127.0.0.1:0", Listener: new(net.TCPListener)},
		"InsecureSkipVerify": {TLS: &tls.Config{InsecureSkipVerify: true, RootCAs: secure.RootCAs, Certificates: secure.Certificates}},
		"RootCAs":            {TLS: &tls.Config{Certificates: secure.Certificates}},
		"no certificate":     {TLS: &tls.Config{RootCAs: secure.RootCAs}},
	} {
		fails(t, errorOf(transport.NewNode(cfg)), transport.ErrInvalid, word)
	}
}

func TestTheZeroConfigMakesANode(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a", func(c *transport.Config) { *c = transport.Config{} })
	if pool := a.Stats().Pool; a.Name() == "" || a.Addr() != "" || pool.Total != 2048 || pool.Allocated != 0 {
		t.Errorf("node %q listens on %q and has %+v", a.Name(), a.Addr(), pool)
	}
	out, in := n.Channel("x", a, a)
	n.Transfer(out, in, records("r", 10, 10))
}

func TestAPortInUseIsNamed(t *testing.T) {
	addr := testnet.New(t, testnet.EventLoop).Node("a").Addr()
	fails(t, errorOf(transport.NewNode(transport.Config{Name: "b", Listen: addr})), syscall.EADDRINUSE, `"b"`, addr)
}

func TestAPoolTooSmallNamesASizeThatWorks(t *testing.T) {
	n := testnet.New(t, testnet.Pipe)
	cfg := transport.OutputConfig{Exchange: "x", To: []transport.Endpoint{{Subtask: 0}, {Subtask: 1}}, Reroute: true}
	need := cfg.MinBuffers()
	fails(t, errorOf(n.Node("a", buffers(need-1)).OpenOutput(n.Ctx, cfg)), transport.ErrMemory, `"x"`, "at least 192 KiB")
	b := n.Node("b", func(c *transport.Config) { c.Memory = 192 << 10 })
	n.Output(b, cfg)
	fails(t, errorOf(b.OpenInput(n.Ctx, transport.InputConfig{Exchange: "x"})), transport.ErrMemory, "at least 256 KiB")
}

func TestBadSubtaskSettingsAreRefusedByName(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	one := to(a, 1)
	n.Channel("taken", a, a)
	for word, cfg := range map[string]transport.OutputConfig{
		"exchange name":         {To: one},
		"subtask -1":            {Exchange: "x", Subtask: -1, To: one},
		"at least one consumer": {Exchange: "x"},
		"consumer -1":           {Exchange: "x", To: []transport.Endpoint{{Subtask: -1}}},
		"node name":             {Exchange: "x", To: []transport.Endpoint{{Node: "\xff"}}},
		"listed twice":          {Exchange: "x", To: []transport.Endpoint{{}, {Node: "a"}}},
		"no compression 9":      {Exchange: "x", To: one, Compression: 9},
		"needs a buffer":        {Exchange: "x", To: one, Ready: make(chan struct{})},
		"already open":          {Exchange: "taken", To: one},
	} {
		fails(t, errorOf(a.OpenOutput(n.Ctx, cfg)), transport.ErrInvalid, word)
	}
	if beyond := math.MaxInt; beyond > math.MaxInt32 {
		fails(t, errorOf(a.OpenOutput(n.Ctx, transport.OutputConfig{Exchange: "x", Subtask: beyond, To: one})), transport.ErrInvalid, "out of range")
	}
	for word, cfg := range map[string]transport.InputConfig{
		"exchange name":      {Exchange: strings.Repeat("x", 256)},
		"subtask -1":         {Exchange: "x", Subtask: -1},
		"-1 producers":       {Exchange: "x", Producers: -1},
		"2097152 producers":  {Exchange: "x", Producers: 1 << 21},
		"no fixed producers": {Exchange: "x", FirstProducer: 1, Elastic: true},
		"already open":       {Exchange: "taken"},
	} {
		fails(t, errorOf(a.OpenInput(n.Ctx, cfg)), transport.ErrInvalid, word)
	}
}

func TestAMistakenCallSaysSoAndHasNoEffect(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		write(t, out, "first")
		for word, err := range map[string]error{
			"channel 1 is out of range":  out.Write(1, nil),
			"channel -3 is out of range": out.Write(-3, nil),
			"channel 7 is out of range":  out.Emit(7, transport.Event{Kind: transport.EventIdle}),
			"needs a policy":             out.Write(transport.Any, nil),
			"cannot be load-routed":      out.SetPolicy(inTurn()),
			"policy is nil":              out.SetPolicy(nil),
			"-1 bytes":                   errorOf(out.Reserve(0, -1)),
			"follows no Reserve":         out.Commit(0),
			"event of kind 5":            out.Emit(0, transport.Event{Kind: transport.EventWindowFull}),
			"does not carry":             out.Emit(0, transport.Event{Kind: transport.EventCustom, Gated: true}),
			"a declaration":              out.Declare(""),
			"not 1025":                   out.Declare(strings.Repeat("x", 1025)),
			"at least one consumer":      out.SetConsumers(nil),
			"by itself":                  in.Confirm(0),
			"not been read to its end":   in.Err(),
		} {
			fails(t, err, transport.ErrInvalid, `exchange "x"`, word)
		}
		fails(t, out.Emit(0, transport.Event{Kind: transport.EventCustom, Data: make([]byte, 128<<10+1)}), transport.ErrTooLarge, "131072")

		space, err := out.Reserve(0, 6)
		check(t, err)
		for _, err := range []error{
			out.Write(0, nil), errorOf(out.Reserve(0, 1)), out.Emit(0, transport.Event{Kind: transport.EventIdle}),
			out.SetConsumers(to(b, 2)), out.Finish(n.Ctx), out.Commit(7), out.Commit(-1),
		} {
			fails(t, err, transport.ErrInvalid, "Reserve", "Commit")
		}
		check(t, out.Commit(copy(space, "second")))
		expect(t, in, "first", "second")
		expectEnd(t, n, in, out)

		for _, err := range []error{
			out.Write(0, nil), errorOf(out.Reserve(0, 1)), errorOf(out.WriteBatch(0, [][]byte{nil})),
			out.Emit(0, transport.Event{Kind: transport.EventIdle}), out.SetConsumers(to(b, 1)),
		} {
			fails(t, err, transport.ErrInvalid, "has been finished")
		}
	})
}

func TestALoadRoutedOutputRefusesBoundRecordsAndABadPolicy(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	out, _ := n.Channel("x", a, a)
	check(t, out.SetPolicy(func(offers []transport.Offer) int { return len(offers) }))
	fails(t, out.Write(0, nil), transport.ErrInvalid, "load-routed")
	fails(t, errors.Join(out.Write(transport.Any, nil), out.Finish(n.Ctx)), transport.ErrInvalid, "offer 1 of 1")
}

func TestAProducerThatIsOpenTwiceFailsItsInput(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		untilOpen(t, out)
		twin := n.Output(b, transport.OutputConfig{To: to(b, 1)})
		for _, err := range []error{twin.Finish(n.Ctx), n.Receive(in).Err(), out.Finish(n.Ctx)} {
			fails(t, err, transport.ErrMismatch, "producer 0 is open twice", `"a"`, `"b"`)
		}
	})
}

func TestGivingUpReachesTheOtherEnd(t *testing.T) {
	type ends struct {
		out                 *transport.Output
		in                  *transport.Input
		cancelOut, cancelIn context.CancelCauseFunc
	}
	for name, c := range map[string]struct {
		giveUp   func(ends)
		producer bool
	}{
		"the producer aborts":         {func(e ends) { e.out.Abort(errReason) }, true},
		"the producer's context ends": {func(e ends) { e.cancelOut(errReason) }, true},
		"the consumer aborts":         {func(e ends) { e.in.Abort(errReason) }, false},
		"the consumer's context ends": {func(e ends) { e.cancelIn(errReason) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				outCtx, cancelOut := context.WithCancelCause(n.Ctx)
				out, err := a.OpenOutput(outCtx, transport.OutputConfig{Exchange: "x", To: to(b, 1)})
				check(t, err)
				inCtx, cancelIn := context.WithCancelCause(n.Ctx)
				in, err := b.OpenInput(inCtx, transport.InputConfig{Exchange: "x", Producers: 1})
				check(t, err)
				sent := flood(n, out, 1000)
				next(t, in)
				got := n.Receive(in)
				c.giveUp(ends{out, in, cancelOut, cancelIn})
				own, other := got.Err(), sent.Err()
				if c.producer {
					own, other = other, own
				}
				check(t, errors.Join(out.Close(), in.Close(), out.Close(), in.Close()))
				fails(t, own, errReason)
				fails(t, other, transport.ErrAborted, errReason.Error())
			})
		})
	}
}

func TestCloseWithoutFinishIsNeverSuccess(t *testing.T) {
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		out, in := n.Channel("x", a, b)
		write(t, out, "only")
		expect(t, in, "only")
		out.Close()
		fails(t, n.Receive(in).Err(), transport.ErrAborted, "closed before it finished")
		fails(t, out.Write(0, nil), transport.ErrClosed)
	})
}

func TestFinishGivesUpWithItsContext(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	out, _ := n.Channel("x", a, a)
	write(t, out, "unread")
	ctx, cancel := context.WithCancel(n.Ctx)
	cancel()
	fails(t, out.Finish(ctx), context.Canceled, "1 records unconfirmed")
}

func TestClosingANodeUnderLoadWakesEveryone(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		for range 10 {
			a, b := n.Pair()
			out, in := n.Channel("there", a, b)
			back, home := n.Channel("back", b, a)
			tasks := []*testnet.Task{flood(n, out, 5000), flood(n, back, 5000)}
			next(t, in)
			next(t, home)
			tasks = append(tasks, n.Receive(home), n.Receive(in))
			check(t, a.Close())
			for i, task := range tasks {
				fails(t, task.Err(), []error{transport.ErrClosed, transport.ErrAborted}[i%2], "closed")
			}
			fails(t, errorOf(a.OpenInput(n.Ctx, transport.InputConfig{Exchange: "x"})), transport.ErrClosed)
			fails(t, a.Connect(n.Ctx, "b"), transport.ErrClosed)
			check(t, b.Close())
		}
	})
}
