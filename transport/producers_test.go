package transport_test

import (
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// openAsIs opens an input of exchange "x" without the count that testnet would give it.
func openAsIs(t *testing.T, n *testnet.Net, node *transport.Node, cfg transport.InputConfig) *transport.Input {
	t.Helper()
	cfg.Exchange = "x"
	in, err := node.OpenInput(n.Ctx, cfg)
	check(t, err)
	t.Cleanup(func() { in.Close() })
	return in
}

var oneRecord = [][]byte{[]byte("r")}

func TestInputWithoutACountTakesAllProducers(t *testing.T) {
	testnet.Each(t, []testnet.Kind{testnet.Local, testnet.EventLoop}, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		got := n.Receive(openAsIs(t, n, b, transport.InputConfig{}))
		for _, p := range []int{1, 0, 2} { // each has finished before the next opens
			n.Send(n.Output(a, transport.OutputConfig{Subtask: p, Producers: 3, To: to(b, 1)}), oneRecord).Wait()
		}
		if records := got.Wait(); len(records) != 3 {
			t.Errorf("got %q", records)
		}
	})
}

func TestFirstProducerAloneTakesOne(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	n.Transfer(n.Output(a, transport.OutputConfig{Subtask: 1, Producers: 3, To: to(a, 1)}), openAsIs(t, n, a, transport.InputConfig{FirstProducer: 1}), oneRecord)
}

func TestCountsThatDoNotFitFailBothEnds(t *testing.T) {
	type output struct{ subtask, producers int }
	for words, c := range map[string]struct {
		in   transport.InputConfig
		outs []output
	}{
		"set OutputConfig.Producers or InputConfig.Producers": {transport.InputConfig{}, []output{{0, 0}}},
		"has 2 producers, and consumer 0 expects":             {transport.InputConfig{FirstProducer: 1, Producers: 2}, []output{{1, 2}}},
		"has 3 producers, and another that it has 2":          {transport.InputConfig{}, []output{{0, 2}, {1, 3}}},
		"producer 1 is out of range":                          {transport.InputConfig{Producers: 1}, []output{{0, 0}, {1, 0}}},
	} {
		t.Run(words, func(t *testing.T) {
			n := testnet.New(t, testnet.EventLoop)
			a, b := n.Pair()
			got := n.Receive(openAsIs(t, n, b, c.in))
			var outs []*transport.Output
			for _, o := range c.outs {
				outs = append(outs, n.Output(a, transport.OutputConfig{Subtask: o.subtask, Producers: o.producers, To: to(b, 1)}))
			}
			fails(t, got.Err(), transport.ErrMismatch, words)
			for _, out := range outs {
				fails(t, out.Finish(n.Ctx), transport.ErrMismatch, words)
			}
		})
	}
}

func TestAllThatWaitedHearThatThereIsNoCount(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	outs := []*transport.Output{n.Output(a, transport.OutputConfig{To: to(a, 1)}), n.Output(a, transport.OutputConfig{Subtask: 1, To: to(a, 1)})}
	openAsIs(t, n, a, transport.InputConfig{})
	for _, out := range outs {
		fails(t, out.Finish(n.Ctx), transport.ErrMismatch, "set OutputConfig.Producers")
	}
}

func TestProducerAskedForBeforeTheCountIsKnown(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	in := openAsIs(t, n, a, transport.InputConfig{Ready: make(chan struct{}, 1)})
	in.NextFrom(2)
	fails(t, in.Err(), transport.ErrWouldBlock)
	n.Output(a, transport.OutputConfig{Producers: 2, To: to(a, 1)})
	for in.Next() || in.Err() == transport.ErrWouldBlock { //nolint:errorlint // never wrapped
		check(t, n.Ctx.Err())
	}
	fails(t, in.Err(), transport.ErrInvalid, "cannot have producer 2")
}

func TestElasticInputWithoutEventsEndsWithItsLoss(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	a, b := n.Pair()
	in := n.Input(b, transport.InputConfig{Elastic: true})
	lost := n.Output(a, transport.OutputConfig{Subtask: 7, To: to(b, 1)})
	check(t, lost.Write(0, []byte("r")))
	in.Next()
	lost.Close()
	got := n.Receive(in)
	n.Send(n.Output(a, transport.OutputConfig{To: to(b, 1)}), oneRecord).Wait()
	in.Leave()
	fails(t, got.Err(), transport.ErrAborted, "producer 7", "cut short")
}

func TestUndeclaredRouteMismatchesADeclaredOne(t *testing.T) {
	for _, declarer := range []int{0, 1} {
		n := testnet.New(t, testnet.EventLoop)
		a, b := n.Pair()
		got := n.Receive(n.Input(b, transport.InputConfig{Producers: 2}))
		for p := range 2 {
			out := n.Output(a, transport.OutputConfig{Subtask: p, To: to(b, 1)})
			if p == declarer {
				check(t, out.Declare("colour"))
			}
			if err := n.Send(out, oneRecord).Err(); p == 0 {
				check(t, err)
			}
		}
		fails(t, got.Err(), transport.ErrMismatch, "colour", "does not declare")
	}
}
