package shuffledotel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

func TestARefusalIsFinalWhileOthersAreRetried(t *testing.T) {
	var refusals, tries atomic.Int64
	strict := startBackend(t, func() error {
		refusals.Add(1)
		return consumererror.NewPermanent(errors.New("bad span"))
	}, anyPort)
	busy := startBackend(t, func() error {
		if tries.Add(1) < 3 {
			return errors.New("busy")
		}
		return nil
	}, anyPort, settings{"name": "b"})
	err := startFront(t, listing(strict, busy)).export(t.Context(), 50)
	require.True(t, consumererror.IsPermanent(err), err)
	require.ErrorContains(t, err, "bad span")
	require.EqualValues(t, 1, refusals.Load())
	require.NotEmpty(t, busy.take())
}

func TestNewAddressesCopyNothingThatWaits(t *testing.T) {
	z, g := newZone(t), newGate(t)
	slow, newcomer := startBackend(t, g.pass, z.at(0)), startBackend(t, nil, z.at(2))
	z.Set(z.hosts[0], z.hosts[1]) // the second is dead
	f := startFront(t, z.lookups(), settings{"timeout": "20ms"})
	outcome := f.exportAside(t.Context(), 200)
	<-g.entered
	z.Set(z.hosts[0], z.hosts[2])
	await(t, "spans at the newcomer", func() bool { return len(newcomer.peek()) > 0 })
	g.open()
	require.NoError(t, <-outcome)
	slow.stop()
	require.ElementsMatch(t, spanNames(200), slices.Concat(slow.take(), newcomer.take()))
}

func TestOnlyALostCollectorsRequestsAreWrittenOff(t *testing.T) {
	l, all, now := ledger{unanswered: map[uint64]*request{}}, new(lane), time.Now()
	sent := func(holder string) *request {
		r := l.begin(all)
		l.written(r, r.id)
		if holder != "" {
			l.locate(r.id, holder)
		}
		return r
	}
	safe, lost, unknown, rerouted := sent("a"), sent("b"), sent(""), sent("b")
	l.doubt("b", now)
	l.locate(rerouted.id, "a")
	l.writeOff(all, now.Add(time.Second), 100)
	require.Equal(t, []error{nil, errReplyLost, errReplyLost, nil}, []error{safe.outcome, lost.outcome, unknown.outcome, rerouted.outcome})
}

func TestACollectorSaysWhatItHolds(t *testing.T) {
	g := newGate(t)
	f := startFront(t, listing(startBackend(t, g.pass, anyPort)), settings{"route": routeByLoad})
	outcome := f.exportAside(t.Context(), 1)
	<-g.entered
	await(t, "the notice", func() bool {
		f.client.ledger.mu.Lock()
		defer f.client.ledger.mu.Unlock()
		return f.client.ledger.unanswered[1].holder == "a"
	})
	g.open()
	require.NoError(t, <-outcome)
}

func TestAShutdownGivesUpOnADeadOwnerOnce(t *testing.T) {
	t.Parallel()
	live, dead := startBackend(t, nil, anyPort), startBackend(t, nil, settings{"name": "b", "endpoint": "127.0.1.3:0"})
	f := startFront(t, listing(live, dead), settings{"sending_queue": settings{}, "timeout": "1h"})
	require.NoError(t, f.export(t.Context(), 20))
	await(t, "the first batch", func() bool { return f.total("otelcol_exporter_sent_spans") == 20 })
	share := len(live.take())
	dead.stop()
	for range 100 {
		require.NoError(t, f.export(t.Context(), 20))
	}
	f.stop()
	require.Len(t, live.take(), 100*share)
}

func TestAnExportOverTheLimitGoesInPieces(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	b := startBackend(t, func() error {
		if requests.Add(1) == 2 {
			return errors.New("busy")
		}
		return nil
	}, anyPort)
	traces, padding := ptrace.NewTraces(), strings.Repeat("x", 1<<20)
	spans := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for _, name := range spanNames(18) {
		span := spans.AppendEmpty()
		span.SetName(name)
		span.Status().SetMessage(padding)
	}
	require.NoError(t, startFront(t, listing(b)).ConsumeTraces(t.Context(), traces))
	require.ElementsMatch(t, spanNames(18), b.take())
}

func TestCutKeepsEachItemUnderItsResourceAndScope(t *testing.T) {
	const limit = 200
	logs, metrics := plog.NewLogs(), pmetric.NewMetrics()
	var want []string
	for r := range 3 {
		rl, rm := logs.ResourceLogs().AppendEmpty(), metrics.ResourceMetrics().AppendEmpty()
		rl.SetSchemaUrl(fmt.Sprint("r", r))
		rm.SetSchemaUrl(rl.SchemaUrl())
		for s := range 3 {
			sl, sm := rl.ScopeLogs().AppendEmpty(), rm.ScopeMetrics().AppendEmpty()
			sl.SetSchemaUrl(fmt.Sprint("s", s))
			sm.SetSchemaUrl(sl.SchemaUrl())
			for i := range 7 * s {
				name := strings.Repeat("x", i*i*2) // the last are over the limit
				sl.LogRecords().AppendEmpty().SetEventName(name)
				sm.Metrics().AppendEmpty().SetName(name)
				want = append(want, rl.SchemaUrl()+sl.SchemaUrl()+name)
			}
		}
	}
	check := func(body []byte, items func([]byte) []string) {
		var got []string
		for _, piece := range cut(body, limit) {
			names := items(piece)
			require.True(t, len(piece) <= limit || len(names) == 1, "%d items in %d bytes", len(names), len(piece))
			got = append(got, names...)
		}
		require.Equal(t, want, got)
	}
	body, err := new(plog.ProtoMarshaler).MarshalLogs(logs)
	require.NoError(t, err)
	check(body, func(piece []byte) (names []string) {
		logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(piece)
		require.NoError(t, err)
		for _, r := range logs.ResourceLogs().All() {
			for _, s := range r.ScopeLogs().All() {
				for _, item := range s.LogRecords().All() {
					names = append(names, r.SchemaUrl()+s.SchemaUrl()+item.EventName())
				}
			}
		}
		return names
	})
	body, err = new(pmetric.ProtoMarshaler).MarshalMetrics(metrics)
	require.NoError(t, err)
	check(body, func(piece []byte) (names []string) {
		metrics, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(piece)
		require.NoError(t, err)
		for _, r := range metrics.ResourceMetrics().All() {
			for _, s := range r.ScopeMetrics().All() {
				for _, item := range s.Metrics().All() {
					names = append(names, r.SchemaUrl()+s.SchemaUrl()+item.Name())
				}
			}
		}
		return names
	})
}
