package shuffledotel

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

// The steps are those that the Collector generates for its own components.
func TestLifecycle(t *testing.T) {
	ctx, exporters, receivers := t.Context(), NewExporterFactory(), NewReceiverFactory()
	require.NoError(t, componenttest.CheckConfigStruct(exporters.CreateDefaultConfig()))
	require.NoError(t, componenttest.CheckConfigStruct(receivers.CreateDefaultConfig()))
	to := configure(t, exporters, listing(startBackend(t, nil, anyPort)), settings{"sending_queue": settings{}})
	self, next := configure(t, receivers, anyPort), consumertest.NewNop()
	e, r := exportertest.NewNopSettings(componentType), receivertest.NewNopSettings(componentType)

	for name, create := range map[string]func() (component.Component, error){
		"logs exporter":    func() (component.Component, error) { return exporters.CreateLogs(ctx, e, to) },
		"metrics exporter": func() (component.Component, error) { return exporters.CreateMetrics(ctx, e, to) },
		"traces exporter":  func() (component.Component, error) { return exporters.CreateTraces(ctx, e, to) },
		"logs receiver":    func() (component.Component, error) { return receivers.CreateLogs(ctx, r, self, next) },
		"metrics receiver": func() (component.Component, error) { return receivers.CreateMetrics(ctx, r, self, next) },
		"traces receiver":  func() (component.Component, error) { return receivers.CreateTraces(ctx, r, self, next) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, start := range []bool{false, true, true} {
				c, err := create()
				require.NoError(t, err)
				if start {
					require.NoError(t, c.Start(ctx, componenttest.NewNopHost()))
				}
				require.NoError(t, c.Shutdown(ctx))
			}
		})
	}
}

// announcing returns a factory whose receivers, once started, are listed in to.
func announcing(to *ExporterConfig) receiver.Factory {
	inner := NewReceiverFactory()
	announce := func(r component.Component, err error) (component.Component, error) {
		return struct {
			component.StartFunc
			component.ShutdownFunc
		}{func(ctx context.Context, host component.Host) error {
			if err := r.Start(ctx, host); err != nil {
				return err
			}
			to.Collectors = []Collector{{Name: "a", Endpoint: r.(*server).node.Addr()}}
			return nil
		}, r.Shutdown}, err
	}
	return receiver.NewFactory(componentType, inner.CreateDefaultConfig,
		receiver.WithLogs(func(ctx context.Context, set receiver.Settings, cfg component.Config, next consumer.Logs) (receiver.Logs, error) {
			return announce(inner.CreateLogs(ctx, set, cfg, next))
		}, stability),
		receiver.WithMetrics(func(ctx context.Context, set receiver.Settings, cfg component.Config, next consumer.Metrics) (receiver.Metrics, error) {
			return announce(inner.CreateMetrics(ctx, set, cfg, next))
		}, stability),
		receiver.WithTraces(func(ctx context.Context, set receiver.Settings, cfg component.Config, next consumer.Traces) (receiver.Traces, error) {
			return announce(inner.CreateTraces(ctx, set, cfg, next))
		}, stability))
}

func patientConfig() *ExporterConfig {
	cfg := defaultExporterConfig().(*ExporterConfig)
	cfg.Timeout.Timeout, cfg.Retry.InitialInterval = 0, 0
	cfg.TLS.Insecure = true
	return cfg
}

func TestExporterContract(t *testing.T) {
	t.Parallel()
	for _, signal := range []pipeline.Signal{pipeline.SignalLogs, pipeline.SignalMetrics, pipeline.SignalTraces} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			cfg := patientConfig()
			exportertest.CheckConsumeContract(exportertest.CheckConsumeContractParams{
				T: t, NumberOfTestElements: 5, Signal: signal, ExporterFactory: NewExporterFactory(), ExporterConfig: cfg,
				ReceiverFactory: announcing(cfg), ReceiverConfig: configure(t, NewReceiverFactory(), anyPort),
			})
		})
	}
}

func TestReceiverContract(t *testing.T) {
	t.Parallel()
	g := &generator{t: t, cfg: patientConfig()}
	receivertest.CheckConsumeContract(receivertest.CheckConsumeContractParams{
		T: t, Factory: announcing(g.cfg), Signal: pipeline.SignalLogs, Generator: g, GenerateCount: 12,
		Config: configure(t, NewReceiverFactory(), anyPort, settings{"concurrency": 4}),
	})
}

type generator struct {
	t    *testing.T
	cfg  *ExporterConfig
	next consumer.Logs
	stop func()
	last atomic.Int64
}

func (g *generator) Start() {
	e, err := NewExporterFactory().CreateLogs(g.t.Context(), exportertest.NewNopSettings(componentType), g.cfg)
	require.NoError(g.t, err)
	g.next, g.stop = e, run(g.t, e)
}

func (g *generator) Stop() { g.stop() }

func (g *generator) Generate() []receivertest.UniqueIDAttrVal {
	id := receivertest.UniqueIDAttrVal(fmt.Sprint(g.last.Add(1)))
	if err := g.next.ConsumeLogs(g.t.Context(), receivertest.CreateOneLogWithID(id)); err != nil && !consumererror.IsPermanent(err) {
		g.t.Error(err)
	}
	return []receivertest.UniqueIDAttrVal{id}
}
