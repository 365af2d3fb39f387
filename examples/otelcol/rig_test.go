package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

var probe = component.MustNewType("probe")

func noConfig() component.Config { return &struct{}{} }

// runCollector runs a whole collector, with one more component, until it is ready.
func runCollector(t *testing.T, config string, add func(*otelcol.Factories)) (logs *observer.ObservedLogs, stop func()) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.InfoLevel)
	ready := make(chan struct{})
	set := settings()
	set.ConfigProviderSettings.ResolverSettings.URIs = []string{path}
	set.DisableGracefulShutdown, set.SkipSettingGRPCLogger = true, true
	set.LoggingOptions = []zap.Option{
		zap.WrapCore(func(zapcore.Core) zapcore.Core { return core }),
		zap.Hooks(func(e zapcore.Entry) error {
			if strings.HasPrefix(e.Message, "Everything is ready") {
				close(ready)
			}
			return nil
		}),
	}
	set.Factories = func() (otelcol.Factories, error) {
		f, err := factories()
		add(&f)
		return f, err
	}
	col, err := otelcol.NewCollector(set)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- col.Run(ctx) }()
	select {
	case <-ready:
	case err := <-ended:
		cancel()
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return logs, stop
}

// A downstream is a collector whose pipelines end in a list of what they accepted:
// log bodies and span names. mu guards that list.
type downstream struct {
	name, addr string
	stop       func()
	mu         sync.Mutex
	accepted   []string
}

// startDownstream calls before, if there is one, ahead of accepting each request.
func startDownstream(t *testing.T, name, addr string, before func(context.Context) error) *downstream {
	t.Helper()
	d := &downstream{name: name}
	accept := func(ctx context.Context, items []string) error {
		if before != nil {
			if err := before(ctx); err != nil {
				return err
			}
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.accepted = append(d.accepted, items...)
		return nil
	}
	noTimeout := exporterhelper.WithTimeout(exporterhelper.TimeoutConfig{})
	sink := exporter.NewFactory(probe, noConfig,
		exporter.WithLogs(func(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Logs, error) {
			return exporterhelper.NewLogs(ctx, set, cfg, func(ctx context.Context, logs plog.Logs) error {
				return accept(ctx, []string{logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0).Body().Str()})
			}, noTimeout)
		}, component.StabilityLevelStable),
		exporter.WithTraces(func(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Traces, error) {
			return exporterhelper.NewTraces(ctx, set, cfg, func(ctx context.Context, traces ptrace.Traces) error {
				return accept(ctx, spanNames(traces))
			}, noTimeout)
		}, component.StabilityLevelStable))
	logs, stop := runCollector(t, fmt.Sprintf(`
receivers: {shuffled: {name: %q, endpoint: %q}}
exporters: {probe: {}}
service:
  pipelines:
    logs: {receivers: [shuffled], exporters: [probe]}
    traces: {receivers: [shuffled], exporters: [probe]}
`, name, addr), func(f *otelcol.Factories) { f.Exporters[probe] = sink })
	d.addr, d.stop = logs.FilterMessage("Listening").All()[0].ContextMap()["endpoint"].(string), stop
	return d
}

func (d *downstream) items() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.accepted[:len(d.accepted):len(d.accepted)]
}

// An upstream is the head of the pipelines of a collector that exports.
type upstream struct {
	consumer.Logs
	traces consumer.Traces
}

func startUpstream(t *testing.T, options string, to ...*downstream) *upstream {
	t.Helper()
	u := new(upstream)
	type idle struct {
		component.StartFunc
		component.ShutdownFunc
	}
	source := receiver.NewFactory(probe, noConfig,
		receiver.WithLogs(func(_ context.Context, _ receiver.Settings, _ component.Config, next consumer.Logs) (receiver.Logs, error) {
			u.Logs = next
			return idle{}, nil
		}, component.StabilityLevelStable),
		receiver.WithTraces(func(_ context.Context, _ receiver.Settings, _ component.Config, next consumer.Traces) (receiver.Traces, error) {
			u.traces = next
			return idle{}, nil
		}, component.StabilityLevelStable))
	var list string
	for _, d := range to {
		list += fmt.Sprintf("{name: %q, endpoint: %q}, ", d.name, d.addr)
	}
	runCollector(t, fmt.Sprintf(`
receivers: {probe: {}}
exporters: {shuffled: {collectors: [%s], tls: {insecure: true}, %s}}
service:
  pipelines:
    logs: {receivers: [probe], exporters: [shuffled]}
    traces: {receivers: [probe], exporters: [shuffled]}
`, list, options), func(f *otelcol.Factories) { f.Receivers[probe] = source })
	return u
}

func (u *upstream) log(ctx context.Context, body string) error {
	logs := plog.NewLogs()
	logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty().Body().SetStr(body)
	return u.ConsumeLogs(ctx, logs)
}

const traceCount = 60

// trace exports one span of each trace. They arrive as "service/scope/trace".
func (u *upstream) trace(ctx context.Context, service string) error {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", service)
	scope := resource.ScopeSpans().AppendEmpty()
	scope.Scope().SetName("scope")
	for i := range traceCount {
		var id pcommon.TraceID
		binary.BigEndian.PutUint64(id[8:], uint64(i+1))
		span := scope.Spans().AppendEmpty()
		span.SetTraceID(id)
		span.SetName(fmt.Sprint(i))
	}
	return u.traces.ConsumeTraces(ctx, traces)
}

func spanNames(traces ptrace.Traces) (names []string) {
	for _, resource := range traces.ResourceSpans().All() {
		service, _ := resource.Resource().Attributes().Get("service.name")
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				names = append(names, service.Str()+"/"+scope.Scope().Name()+"/"+span.Name())
			}
		}
	}
	return names
}

// interpose puts a relay in front of d. After crash, d looks like a killed process.
func interpose(t *testing.T, d *downstream) (crash func()) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, crash := context.WithCancel(t.Context())
	context.AfterFunc(ctx, func() { listener.Close() })
	relay := func(to, from net.Conn) {
		defer to.Close()
		context.AfterFunc(ctx, func() { to.Close() })
		_, _ = io.Copy(to, from) // it ends in an error when either side closes
	}
	target := d.addr
	d.addr = listener.Addr().String()
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			back, err := net.Dial("tcp", target)
			if err != nil {
				front.Close()
				continue
			}
			go relay(front, back)
			go relay(back, front)
		}
	}()
	return crash
}
