package transport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// widths has an exchange whose channels have frames of their own, and one that shares bundles.
var widths = []int{2, 20}

// atEachWidth runs a test on every kind of link, between nodes that are connected.
func atEachWidth(t *testing.T, test func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int)) {
	t.Helper()
	for _, width := range widths {
		t.Run(fmt.Sprint(width, " wide"), func(t *testing.T) {
			onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) { test(t, n, a, b, width) })
		})
	}
}

func onEachLink(t *testing.T, test func(t *testing.T, n *testnet.Net, a, b *transport.Node), tune ...func(*transport.Config)) {
	t.Helper()
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(tune...)
		check(t, a.Connect(n.Ctx, b.Name()))
		test(t, n, a, b)
	})
}

// allToAll opens an exchange of as many producers as consumers.
func allToAll(n *testnet.Net, from, at *transport.Node, width int, cfg transport.OutputConfig) (outs []*transport.Output, ins []*transport.Input) {
	for i := range width {
		cfg.Subtask, cfg.To = i, to(at, width)
		outs = append(outs, n.Output(from, cfg))
		ins = append(ins, n.Input(at, transport.InputConfig{Exchange: cfg.Exchange, Attempt: cfg.Attempt, Subtask: i, Producers: width}))
	}
	return outs, ins
}

func broadcast(n *testnet.Net, out *transport.Output, text string) *testnet.Task {
	return n.SendBy(out, func(record []byte) error { return out.Write(transport.All, record) }, [][]byte{[]byte(text)})
}

// mustPass has every producer send the text to every consumer, who must get nothing else.
func mustPass(t *testing.T, n *testnet.Net, outs []*transport.Output, ins []*transport.Input, text string) {
	t.Helper()
	var sent, got []*testnet.Task
	for i := range outs {
		sent, got = append(sent, broadcast(n, outs[i], text)), append(got, n.Receive(ins[i]))
	}
	for i := range outs {
		if all := bytes.Join(got[i].Wait(), nil); string(all) != strings.Repeat(text, len(outs)) {
			t.Fatalf("consumer %d got %q, want %q from each producer", i, all, text)
		}
		sent[i].Wait()
	}
}

// fateOfInput opens an input and reads it to its end.
func fateOfInput(n *testnet.Net, node *transport.Node, cfg transport.InputConfig) error {
	in, err := node.OpenInput(n.Ctx, cfg)
	if err != nil {
		return err
	}
	defer in.Close()
	return n.Receive(in).Err()
}

// fateOfOutput opens an output and sends a record.
func fateOfOutput(n *testnet.Net, node *transport.Node, cfg transport.OutputConfig) error {
	out, err := node.OpenOutput(n.Ctx, cfg)
	if err != nil {
		return err
	}
	defer out.Close()
	return broadcast(n, out, "late").Err()
}

func TestAHigherAttemptEndsTheLowerAndGetsNoneOfItsRecords(t *testing.T) {
	atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
		var oldOuts []*transport.Output
		var oldIns []*transport.Input
		for attempt := range uint64(6) {
			outs, ins := allToAll(n, a, b, width, transport.OutputConfig{Attempt: attempt})
			for i := range oldOuts {
				fails(t, n.Receive(oldIns[i]).Err(), transport.ErrAborted, fmt.Sprint("attempt ", attempt))
				fails(t, oldOuts[i].Finish(n.Ctx), transport.ErrAborted, fmt.Sprint("attempt ", attempt))
			}
			if oldOuts, oldIns = outs, ins; attempt%3 == 2 {
				mustPass(t, n, outs, ins, fmt.Sprint("run ", attempt))
				oldOuts = nil
				continue
			}
			for _, out := range outs {
				check(t, out.Write(transport.All, []byte("stale")))
			}
		}
		fails(t, fateOfInput(n, b, transport.InputConfig{Exchange: "x", Attempt: 4}), transport.ErrAborted, "attempt 5")
		fails(t, fateOfOutput(n, a, transport.OutputConfig{Exchange: "x", Attempt: 4, To: to(b, 1)}), transport.ErrAborted, "attempt 5")
	})
}

func TestAStaleProducerOnAThirdNodeIsTurnedAway(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		outs, ins := allToAll(n, a, b, 1, transport.OutputConfig{Attempt: 2})
		stale := transport.OutputConfig{Exchange: "x", Attempt: 1, To: to(b, 1)}
		fails(t, fateOfOutput(n, n.Node("c"), stale), transport.ErrAborted, "attempt 2")
		mustPass(t, n, outs, ins, "new")
	})
}

// Each way for a run to fail leaves different frames on their way when the next one opens.
var failedRuns = map[string]func(ctx context.Context, out *transport.Output, in *transport.Input){
	"the producer aborts": func(_ context.Context, out *transport.Output, _ *transport.Input) {
		_ = out.Write(0, []byte("old"))
		out.Abort(errReason)
	},
	"the consumer aborts": func(_ context.Context, out *transport.Output, in *transport.Input) {
		_ = out.Write(0, []byte("old"))
		in.Abort(errReason)
	},
	"an empty producer is finishing": func(ctx context.Context, out *transport.Output, in *transport.Input) {
		in.Abort(errReason)
		_ = out.Finish(ctx)
	},
	"a producer with records is finishing": func(ctx context.Context, out *transport.Output, _ *transport.Input) {
		_ = out.Write(0, []byte("old"))
		_ = out.Finish(ctx)
	},
}

func TestARetryUnderTheSameNameInheritsNothing(t *testing.T) {
	for how, fail := range failedRuns {
		t.Run(how, func(t *testing.T) {
			onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
				for run := range 40 {
					name, attempt := fmt.Sprint("q", run), uint64(run%2)
					in := n.Input(b, transport.InputConfig{Exchange: name, Attempt: attempt})
					out := n.Output(a, transport.OutputConfig{Exchange: name, Attempt: attempt, To: to(b, 1), Ready: make(chan struct{}, 1)})
					fail(n.Ctx, out, in)
					out.Close()
					in.Close()
					outs, ins := allToAll(n, a, b, 1, transport.OutputConfig{Exchange: name, Attempt: attempt + 1})
					mustPass(t, n, outs, ins, "new")
				}
			})
		})
	}
}

func hasCause(t *testing.T, err error, want *transport.Cause) {
	t.Helper()
	fails(t, err, transport.ErrAborted, want.Text)
	if got, ok := errors.AsType[*transport.Cause](err); !ok || got.Code != want.Code || !bytes.Equal(got.Data, want.Data) {
		t.Fatalf("%v has the cause %+.40v, want %+.40v", err, got, want)
	}
}

func TestAnAbortReachesEveryEndHoweverLateItOpens(t *testing.T) {
	cause := &transport.Cause{Code: 57014, Data: []byte{0, 0xff, '\n'}, Text: "cancelled by the user"}
	atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
		coordinator := n.Node("c")
		check(t, errors.Join(coordinator.Connect(n.Ctx, a.Name()), coordinator.Connect(n.Ctx, b.Name())))
		for i, by := range []*transport.Node{a, b, coordinator} {
			name, attempt := fmt.Sprint("q", i), uint64(i)
			in := transport.InputConfig{Exchange: name, Attempt: attempt, Producers: width}
			out := transport.OutputConfig{Exchange: name, Attempt: attempt, To: to(b, width)}
			early := []*testnet.Task{n.Receive(n.Input(b, in)), broadcast(n, n.Output(a, out), "row")}
			bystanders, theirs := allToAll(n, a, b, 1, transport.OutputConfig{Exchange: name + "0", Attempt: attempt})
			check(t, by.Abort(name, attempt, fmt.Errorf("stage 3: %w", cause)))
			for _, task := range early {
				hasCause(t, task.Err(), cause)
			}
			in.Subtask, out.Subtask = 1, 1
			hasCause(t, fateOfInput(n, b, in), cause)
			hasCause(t, fateOfOutput(n, a, out), cause)
			mustPass(t, n, bystanders, theirs, "other")
			outs, ins := allToAll(n, a, b, width, transport.OutputConfig{Exchange: name, Attempt: attempt + 1})
			check(t, by.Abort(name, attempt, cause)) // a late one does not touch the retry
			mustPass(t, n, outs, ins, "retry")
		}
		fails(t, a.Abort("", 0, cause), transport.ErrInvalid)
	})
}

func TestAnAbortWaitsForALinkToMendAndIsForgottenInTime(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		link := n.Relay("b")
		a, b := n.Pair()
		check(t, a.Connect(n.Ctx, "b"))
		link.Discard()
		check(t, a.Abort("x", 1, errReason))
		time.Sleep(10 * time.Second)
		link.Mend()
		fails(t, fateOfInput(n, b, transport.InputConfig{Exchange: "x", Attempt: 1}), transport.ErrAborted, errReason.Error())
		time.Sleep(time.Minute)
		outs, ins := allToAll(n, a, b, 1, transport.OutputConfig{Attempt: 1})
		mustPass(t, n, outs, ins, "new")
	})
}

func TestACauseCrossesAnyNumberOfExchangesEitherWay(t *testing.T) {
	onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
		for i, cause := range []*transport.Cause{
			{Text: "disk full"},
			{Code: 1<<32 - 1, Data: bytes.Repeat([]byte{0xff, 0}, 2048), Text: strings.Repeat(".", 900) + "disk full"},
		} {
			err := fmt.Errorf("%w: %w", transport.ErrTooLarge, cause)
			for hop := range 20 {
				out, in := n.Channel(fmt.Sprint("query-20260101_120000_00042_abcde/stage-", i, "-", hop), a, b)
				write(t, out, "row")
				if next(t, in); hop%3 == 0 {
					in.Abort(err)
					err = out.Finish(n.Ctx)
				} else {
					out.Abort(fmt.Errorf("operator %d: %w", hop, err))
					err = n.Receive(in).Err()
				}
				hasCause(t, err, cause)
				fails(t, err, transport.ErrTooLarge)
			}
		}
		out, in := n.Channel("oversized", a, b)
		untilOpen(t, out)
		out.Abort(&transport.Cause{Code: 7, Data: make([]byte, 4097), Text: "why"})
		hasCause(t, n.Receive(in).Err(), &transport.Cause{Code: 7, Text: "over the limit"})
	})
}
