package shuffledotel

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

type settings = map[string]any

var anyPort = settings{"name": "a", "endpoint": "127.0.0.1:0"}

// configure reads settings as the Collector does, with later ones over earlier ones.
func configure(t *testing.T, factory component.Factory, all ...settings) component.Config {
	t.Helper()
	conf, cfg := confmap.New(), factory.CreateDefaultConfig()
	for _, s := range all {
		require.NoError(t, conf.Merge(confmap.NewFromStringMap(s)))
	}
	require.NoError(t, conf.Unmarshal(cfg))
	require.NoError(t, confmap.Validate(cfg))
	return cfg
}

func run(t *testing.T, c component.Component) (stop func()) {
	t.Helper()
	require.NoError(t, c.Start(t.Context(), componenttest.NewNopHost()))
	stop = sync.OnceFunc(func() { require.NoError(t, c.Shutdown(context.Background())) })
	t.Cleanup(stop)
	return stop
}

// A meter reads a component's own telemetry.
type meter struct{ *componenttest.Telemetry }

func newMeter(t *testing.T) meter {
	m := meter{componenttest.NewTelemetry()}
	t.Cleanup(func() { require.NoError(t, m.Shutdown(context.Background())) })
	return m
}

func (m meter) total(name string) (sum int64) {
	found, _ := m.GetMetric(name) // one that is missing counts as zero
	var points []metricdata.DataPoint[int64]
	switch data := found.Data.(type) {
	case metricdata.Sum[int64]:
		points = data.DataPoints
	case metricdata.Gauge[int64]:
		points = data.DataPoints
	}
	for _, p := range points {
		sum += p.Value
	}
	return sum
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, 2*time.Minute, 2*time.Millisecond, what)
}

// A backend is a receiver whose pipeline ends in a list of span names. mu guards the list.
type backend struct {
	meter
	entry settings // for an exporter's list
	stop  func()
	mu    sync.Mutex
	names []string
}

// startBackend calls before, if there is one, ahead of accepting each request.
func startBackend(t *testing.T, before func() error, with ...settings) *backend {
	t.Helper()
	b := &backend{meter: newMeter(t)}
	next, err := consumer.NewTraces(func(_ context.Context, traces ptrace.Traces) error {
		if before != nil {
			if err := before(); err != nil {
				return err
			}
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, resource := range traces.ResourceSpans().All() {
			for _, span := range resource.ScopeSpans().At(0).Spans().All() {
				b.names = append(b.names, span.Name())
			}
		}
		return nil
	})
	require.NoError(t, err)
	factory, set := NewReceiverFactory(), receivertest.NewNopSettings(componentType)
	set.TelemetrySettings = b.NewTelemetrySettings()
	r, err := factory.CreateTraces(t.Context(), set, configure(t, factory, with...), next)
	require.NoError(t, err)
	b.stop = run(t, r)
	b.entry = settings{"name": r.(*server).node.Name(), "endpoint": r.(*server).node.Addr()}
	return b
}

func (b *backend) peek() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.names)
}

// take returns the spans that have arrived since it was last called.
func (b *backend) take() (names []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	names, b.names = b.names, nil
	return names
}

func listing(backends ...*backend) settings {
	var list []any
	for _, b := range backends {
		list = append(list, b.entry)
	}
	return settings{"collectors": list}
}

type front struct {
	meter
	exporter.Traces
	client *client
	stop   func()
}

var noRetry = settings{"retry_on_failure": settings{"enabled": false}}

// startFront starts an exporter that is patient, and quick to retry. It has no TLS unless with
// has a section for that.
func startFront(t *testing.T, with ...settings) *front {
	t.Helper()
	f := &front{meter: newMeter(t)}
	factory, set := NewExporterFactory(), exportertest.NewNopSettings(componentType)
	set.TelemetrySettings = f.NewTelemetrySettings()
	defaults := settings{"timeout": "2m", "retry_on_failure": settings{"initial_interval": "1ms", "max_interval": "5ms"}}
	if !slices.ContainsFunc(with, func(s settings) bool { return s["tls"] != nil }) {
		defaults["tls"] = settings{"insecure": true}
	}
	var err error
	f.Traces, err = factory.CreateTraces(t.Context(), set, configure(t, factory, slices.Insert(with, 0, defaults)...))
	require.NoError(t, err)
	f.client = f.Traces.(struct {
		drainer
		consumer.Traces
	}).client
	f.stop = run(t, f.Traces)
	return f
}

// export sends one span of each of the first n traces.
func (f *front) export(ctx context.Context, n int) error {
	traces := ptrace.NewTraces()
	spans := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for i, name := range spanNames(n) {
		var id pcommon.TraceID
		binary.BigEndian.PutUint64(id[8:], uint64(i+1))
		span := spans.AppendEmpty()
		span.SetTraceID(id)
		span.SetName(name)
	}
	return f.ConsumeTraces(ctx, traces)
}

func (f *front) exportAside(ctx context.Context, n int) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- f.export(ctx, n) }()
	return outcome
}

func spanNames(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(i))
	}
	return names
}

// A gate holds up a pipeline until it is opened, or the test ends.
type gate struct {
	entered chan struct{}
	open    func()
	pass    func() error
}

func newGate(t *testing.T) gate {
	ctx, open := context.WithCancel(t.Context())
	entered := make(chan struct{}, 1000)
	return gate{entered, open, func() error {
		entered <- struct{}{}
		<-ctx.Done()
		return nil
	}}
}
