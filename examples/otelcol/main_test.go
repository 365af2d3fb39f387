package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/otelcol"
)

const (
	anyPort = "127.0.0.1:0"
	// noRetry leaves whatever is delivered to the transport's own doing.
	noRetry    = "timeout: 30s, retry_on_failure: {enabled: false}"
	quickRetry = "timeout: 30s, retry_on_failure: {initial_interval: 1ms, max_interval: 10ms}"
)

// flood exports numbered logs from 16 goroutines, at least n of them and until
// enough is closed. It returns how many there were.
func flood(t *testing.T, u *upstream, n int64, enough <-chan struct{}) int {
	var next atomic.Int64
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			for {
				select {
				case <-enough:
					if next.Load() >= n {
						return
					}
				default:
				}
				if err := u.log(t.Context(), fmt.Sprint(next.Add(1))); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
	return int(next.Load())
}

func wantEachOnce(t *testing.T, n int, from ...*downstream) {
	t.Helper()
	var all []string
	for _, d := range from {
		all = append(all, d.items()...)
	}
	slices.Sort(all)
	if total, distinct := len(all), len(slices.Compact(all)); total != n || distinct != n {
		t.Errorf("%d items arrived, %d of them distinct; want %d", total, distinct, n)
	}
}

func TestLogsAvoidASlowCollectorAndOutliveAStoppedOne(t *testing.T) {
	// The slow one takes a request for every 40 that the fast one does, so it is
	// slow on any machine. The clock only keeps it going when the fast one is idle.
	var taken, leaverTaken atomic.Int64
	tick, midway, stopped := make(chan struct{}), make(chan struct{}), make(chan struct{})
	fast := startDownstream(t, "fast", anyPort, func(context.Context) error {
		if taken.Add(1)%40 == 0 {
			select {
			case tick <- struct{}{}:
			default:
			}
		}
		return nil
	})
	slow := startDownstream(t, "slow", anyPort, func(context.Context) error {
		select {
		case <-tick:
		case <-time.After(50 * time.Millisecond):
		}
		return nil
	})
	leaver := startDownstream(t, "leaver", anyPort, func(context.Context) error {
		if leaverTaken.Add(1) == 200 {
			close(midway)
		}
		return nil
	})
	go func() {
		<-midway
		leaver.stop()
		close(stopped)
	}()
	n := flood(t, startUpstream(t, noRetry, fast, slow, leaver), 2000, stopped)

	wantEachOnce(t, n, fast, slow, leaver)
	if got := len(slow.items()); got == 0 || got > n/6 {
		t.Errorf("the slow collector took %d of %d logs; want some, and under half of an even share", got, n)
	}
	t.Logf("fast %d, slow %d, stopped midway %d", len(fast.items()), len(slow.items()), len(leaver.items()))
}

func TestLogsHeldByACrashedCollectorGoToAnother(t *testing.T) {
	holding, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	hold := sync.OnceFunc(func() { close(holding) })
	victim := startDownstream(t, "victim", anyPort, func(context.Context) error {
		hold()
		<-over
		return errors.New("crashed")
	})
	crash := interpose(t, victim)
	go func() {
		<-holding
		crash()
	}()
	survivor := startDownstream(t, "survivor", anyPort, nil)
	wantEachOnce(t, flood(t, startUpstream(t, noRetry, victim, survivor), 200, holding), survivor)
}

func TestSpansOfATraceMeet(t *testing.T) {
	tier := []*downstream{
		startDownstream(t, "a", anyPort, nil), startDownstream(t, "b", anyPort, nil), startDownstream(t, "c", anyPort, nil),
	}
	for _, service := range []string{"web", "db"} {
		if err := startUpstream(t, noRetry, tier...).trace(t.Context(), service); err != nil {
			t.Fatal(err)
		}
	}
	wantEachOnce(t, 2*traceCount, tier...)
	for _, d := range tier {
		spans := d.items()
		if len(spans) == 0 {
			t.Errorf("%s got no spans", d.name)
		}
		for _, span := range spans {
			trace := span[strings.LastIndex(span, "/"):]
			if !slices.Contains(spans, "web/scope"+trace) || !slices.Contains(spans, "db/scope"+trace) {
				t.Errorf("%s has %s without the rest of its trace", d.name, span)
			}
		}
	}
}

func TestSpansWaitForTheirStoppedOwner(t *testing.T) {
	// No other test listens on this address, so the port is still free when b comes back.
	a, b := startDownstream(t, "a", anyPort, nil), startDownstream(t, "b", "127.0.1.2:0", nil)
	u := startUpstream(t, noRetry, a, b)
	if err := u.trace(t.Context(), "before"); err != nil {
		t.Fatal(err)
	}
	ofA, ofB := len(a.items()), len(b.items())
	b.stop()

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := u.trace(ctx, "during"); err == nil || consumererror.IsPermanent(err) {
		t.Errorf("with an owner down, the export returned %v; want an error to retry on", err)
	}

	b = startDownstream(t, "b", b.addr, nil)
	if err := u.trace(t.Context(), "after"); err != nil {
		t.Fatal(err)
	}
	count := func(d *downstream, service string) int {
		return strings.Count(strings.Join(d.items(), " "), service)
	}
	if count(a, "during") > ofA || count(a, "after") != ofA || count(b, "after") != ofB {
		t.Errorf("traces changed owner: a had %d and b %d, and now a has %v and b %v", ofA, ofB, a.items(), b.items())
	}
}

func TestOnlyRefusedSpansAreRetried(t *testing.T) {
	var calls atomic.Int64
	good := startDownstream(t, "good", anyPort, nil)
	busy := startDownstream(t, "busy", anyPort, func(context.Context) error {
		if calls.Add(1) < 3 {
			return errors.New("out of memory")
		}
		return nil
	})
	broken := startDownstream(t, "broken", anyPort, func(context.Context) error {
		return consumererror.NewPermanent(errors.New("bad span"))
	})
	err := startUpstream(t, quickRetry, good, busy, broken).trace(t.Context(), "web")
	if !consumererror.IsPermanent(err) || !strings.Contains(err.Error(), "bad span") {
		t.Errorf("the export returned %v; want the permanent error", err)
	}
	if len(good.items()) == 0 || len(busy.items()) == 0 {
		t.Errorf("good has %d spans and busy %d; want some at each", len(good.items()), len(busy.items()))
	}
	wantEachOnce(t, len(good.items())+len(busy.items()), good, busy)
}

func TestExportReturnsWhatThePipelineDid(t *testing.T) {
	outcomes := make(chan error, 1)
	d := startDownstream(t, "a", anyPort, func(context.Context) error { return <-outcomes })
	u := startUpstream(t, noRetry, d)
	for _, want := range []error{errors.New("disk full"), consumererror.NewPermanent(errors.New("bad log"))} {
		outcomes <- want
		err := u.log(t.Context(), "refused")
		if err == nil || !strings.Contains(err.Error(), want.Error()) || consumererror.IsPermanent(err) != consumererror.IsPermanent(want) {
			t.Errorf("the pipeline returned %q and the export %v", want, err)
		}
	}
	if err := u.log(t.Context(), strings.Repeat("x", 17<<20)); !consumererror.IsPermanent(err) {
		t.Errorf("a request over the limit returned %v; want a permanent error", err)
	}
	outcomes <- nil
	large := strings.Repeat("x", 1<<20)
	if err := u.log(t.Context(), large); err != nil || !slices.Equal(d.items(), []string{large}) {
		t.Errorf("a large request returned %v, with %d logs accepted", err, len(d.items()))
	}
}

func TestConfigs(t *testing.T) {
	t.Setenv("NAME", "a")
	t.Setenv("PORT", "7401")
	for _, c := range []struct{ file, set, want string }{
		{file: "upstream.yaml"},
		{file: "downstream.yaml"},
		{"upstream.yaml", "exporters: {shuffled: {collectors: []}}", "at least one"},
		{"upstream.yaml", "exporters: {shuffled: {collectors: [{name: a, endpoint: 'x:1'}, {name: a, endpoint: 'x:2'}]}}", `"a" twice`},
		{"upstream.yaml", "exporters: {shuffled: {collectors: [{name: a, endpoint: x}]}}", "host:port"},
		{"upstream.yaml", "exporters: {shuffled: {collectors: [{name: a, endpoint: 'x:1', concurrency: 2}]}}", "more than a name"},
		{"upstream.yaml", "exporters: {shuffled: {collectors: [], dns: {hostname: x, port: 1}, route: load, tls: {ca_file: ca.pem}}}", ""},
		{"upstream.yaml", "exporters: {shuffled: {dns: {hostname: x, port: 1}}}", "both set"},
		{"upstream.yaml", "exporters: {shuffled: {collectors: [], dns: {hostname: 'x:1'}}}", "without a port"},
		{"upstream.yaml", "exporters: {shuffled: {collectors: [], dns: {hostname: x}}}", "port must be"},
		{"upstream.yaml", "exporters: {shuffled: {route: traceID}}", "trace_id or load"},
		{"upstream.yaml", "exporters: {shuffled: {compression: gzip}}", "s2, zstd or none"},
		{"downstream.yaml", "receivers: {shuffled: {tls: {client_ca_file: ca.pem}}}", "certificate and key"},
		{"downstream.yaml", "receivers: {shuffled: {name: ''}}", "name is missing"},
	} {
		t.Setenv("OVERRIDE", "{"+c.set+"}")
		cmd := otelcol.NewCommand(settings())
		cmd.SetArgs([]string{"validate", "--config", c.file, "--config", "env:OVERRIDE"})
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with {%s}: got %v, want %q", c.file, c.set, err, c.want)
		}
	}
}
