package shuffledotel

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shuffled/shuffled/transport"
)

func TestARetrySendsNoCopy(t *testing.T) {
	for _, route := range []string{routeByLoad, routeByTraceID} {
		t.Run(route, func(t *testing.T) {
			g := newGate(t)
			a, b := startBackend(t, g.pass, anyPort), startBackend(t, g.pass, anyPort, settings{"name": "b"})
			f := startFront(t, listing(a, b), settings{"route": route, "timeout": "10ms"})
			outcome := f.exportAside(t.Context(), 50)
			await(t, "retries", func() bool { return f.total(metricPrefix+"resumed_requests") >= 10 })
			g.open()
			require.NoError(t, <-outcome)
			a.stop() // it would answer any copy first
			b.stop()
			require.ElementsMatch(t, spanNames(50), slices.Concat(a.take(), b.take()))
		})
	}
}

func TestEachSuccessHasADeliveryOfItsOwn(t *testing.T) {
	g := newGate(t)
	b := startBackend(t, g.pass, anyPort)
	f := startFront(t, listing(b), noRetry)
	ctx, giveUp := context.WithCancel(t.Context())
	outcome := f.exportAside(ctx, 1)
	<-g.entered
	giveUp()
	require.Error(t, <-outcome)
	g.open()
	await(t, "the late reply", func() bool { return f.total(metricPrefix+"unanswered_requests") == 0 })

	require.NoError(t, f.export(t.Context(), 1))
	require.Len(t, b.take(), 1, "the sender's own retry must take the late reply")
	require.NoError(t, f.export(t.Context(), 1))
	require.Len(t, b.take(), 1, "a twin must be sent")
}

func TestARequestWhoseReplyIsLostGoesAgain(t *testing.T) {
	t.Parallel()
	node, err := transport.NewNode(transport.Config{Name: "a", Listen: "127.0.0.1:0", OpenTimeout: -1})
	require.NoError(t, err)
	defer node.Close()
	in, err := node.OpenInput(t.Context(), transport.InputConfig{Exchange: "traces", Elastic: true, DeferConfirm: true})
	require.NoError(t, err)
	defer in.Close()
	f := startFront(t, settings{"collectors": []any{settings{"name": "a", "endpoint": node.Addr()}}}, settings{"timeout": "1s"})

	// This receiver is the protocol, written out. It confirms each request, and
	// answers the first, but fails in place of answering the second.
	openReplies := func(subtask int) *transport.Output {
		out, err := node.OpenOutput(t.Context(), transport.OutputConfig{
			Exchange: "traces-replies", Subtask: subtask, To: []transport.Endpoint{{Node: in.Producer().Node}},
		})
		require.NoError(t, err)
		t.Cleanup(func() { out.Close() })
		return out
	}
	receive := func() []byte {
		require.True(t, in.Next())
		require.NoError(t, in.Confirm(1))
		return in.Copy()
	}
	outcome := f.exportAside(t.Context(), 1)
	first := receive()
	out := openReplies(0)
	require.NoError(t, out.Write(0, append(first[:8], 0)))
	require.NoError(t, <-outcome)

	outcome = f.exportAside(t.Context(), 2)
	second := receive()
	out.Abort(errors.New("crashed"))
	again := receive()
	require.Equal(t, second[8:], again[8:])
	require.NoError(t, openReplies(1).Write(0, append(again[:8], 0)))
	require.NoError(t, <-outcome)
}

func TestRequestsThatAPipelineHoldsAreNotConfirmed(t *testing.T) {
	g := newGate(t)
	b := startBackend(t, g.pass, anyPort, settings{"concurrency": 2})
	node, err := transport.NewNode(transport.Config{Peers: map[string]string{"a": b.entry["endpoint"].(string)}})
	require.NoError(t, err)
	defer node.Close()
	out, err := node.OpenOutput(t.Context(), transport.OutputConfig{Exchange: tracesExchange, To: []transport.Endpoint{{Node: "a"}}})
	require.NoError(t, err)
	defer out.Close()
	require.NoError(t, out.Write(0, make([]byte, idSize)))
	<-g.entered
	soon, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, out.Sync(soon), context.DeadlineExceeded)
	g.open()
	require.NoError(t, out.Sync(t.Context()))
}

func TestAPipelineGetsSeveralRequestsAtOnce(t *testing.T) {
	g := newGate(t)
	b := startBackend(t, g.pass, anyPort, settings{"concurrency": 3})
	f := startFront(t, listing(b), noRetry)
	outcomes := []<-chan error{f.exportAside(t.Context(), 1), f.exportAside(t.Context(), 2), f.exportAside(t.Context(), 3)}
	for range outcomes {
		<-g.entered
	}
	g.open()
	for _, outcome := range outcomes {
		require.NoError(t, <-outcome)
	}
	require.Len(t, b.take(), 6)
}

func TestAMisnamedCollectorHoldsUpNoOther(t *testing.T) {
	good, bad := startBackend(t, nil, anyPort), startBackend(t, nil, anyPort)
	bad.entry["name"] = "typo"
	impatient := startFront(t, listing(bad), noRetry, settings{"timeout": "10ms"})
	f := startFront(t, listing(bad, good), noRetry, settings{"route": routeByLoad})
	await(t, "the cause", func() bool {
		err := impatient.export(t.Context(), 1)
		return err != nil && strings.Contains(err.Error(), `"a"`)
	})
	for range 100 {
		require.NoError(t, f.export(t.Context(), 1))
	}
	require.Len(t, good.take(), 100)
}

func TestTheQueueAndTelemetry(t *testing.T) {
	g := newGate(t)
	b := startBackend(t, g.pass, anyPort)
	f := startFront(t, listing(b), settings{"sending_queue": settings{}, "compression": "zstd"})
	require.NoError(t, f.export(t.Context(), 7), "a queue answers at once")
	<-g.entered
	require.EqualValues(t, 1, f.total(metricPrefix+"unanswered_requests"))
	require.EqualValues(t, 1, f.total(metricPrefix+"collector_up"))
	require.Positive(t, f.total(metricPrefix+"sent_bytes"))
	g.open()
	await(t, "sent spans", func() bool { return f.total("otelcol_exporter_sent_spans") == 7 })
	require.EqualValues(t, 7, b.total("otelcol_receiver_accepted_spans"))
	b.stop()
	await(t, "the collector to be down", func() bool { return f.total(metricPrefix+"collector_up") == 0 })
}
