package shuffledotel

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/config/configtls"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// NewExporterFactory returns the factory of the "shuffled" exporter.
func NewExporterFactory() exporter.Factory {
	logs := func(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Logs, error) {
		c := newClient(cfg.(*ExporterConfig), set, logsExchange)
		p := pusher[plog.Logs]{c, new(plog.ProtoMarshaler).MarshalLogs, new(plog.ProtoUnmarshaler).UnmarshalLogs, consumererror.NewLogs}
		e, err := exporterhelper.NewLogs(ctx, set, cfg, p.push, c.options()...)
		return struct {
			drainer
			consumer.Logs
		}{drainer{e, c}, e}, err
	}
	metrics := func(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Metrics, error) {
		c := newClient(cfg.(*ExporterConfig), set, metricsExchange)
		p := pusher[pmetric.Metrics]{c, new(pmetric.ProtoMarshaler).MarshalMetrics, new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, consumererror.NewMetrics}
		e, err := exporterhelper.NewMetrics(ctx, set, cfg, p.push, c.options()...)
		return struct {
			drainer
			consumer.Metrics
		}{drainer{e, c}, e}, err
	}
	traces := func(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Traces, error) {
		c := newClient(cfg.(*ExporterConfig), set, tracesExchange)
		p := pusher[ptrace.Traces]{c, new(ptrace.ProtoMarshaler).MarshalTraces, new(ptrace.ProtoUnmarshaler).UnmarshalTraces, consumererror.NewTraces}
		e, err := exporterhelper.NewTraces(ctx, set, cfg, p.push, c.options()...)
		return struct {
			drainer
			consumer.Traces
		}{drainer{e, c}, e}, err
	}
	return exporter.NewFactory(componentType, defaultExporterConfig,
		exporter.WithLogs(logs, stability), exporter.WithMetrics(metrics, stability), exporter.WithTraces(traces, stability))
}

func defaultExporterConfig() component.Config {
	return &ExporterConfig{
		DNS:         configoptional.Default(DNSConfig{Interval: 5 * time.Second}),
		Route:       routeByTraceID,
		Compression: "s2",
		TLS:         configtls.NewDefaultClientConfig(),
		// Longer than it takes to find a collector silent and reroute its requests.
		Timeout: exporterhelper.TimeoutConfig{Timeout: 10 * time.Second},
		Retry:   configretry.NewDefaultBackOffConfig(),
		Queue:   configoptional.Default(exporterhelper.NewDefaultQueueConfig()),
	}
}

func (c *client) options() []exporterhelper.Option {
	return []exporterhelper.Option{
		exporterhelper.WithStart(c.start),
		exporterhelper.WithShutdown(c.shutdown),
		exporterhelper.WithTimeout(c.cfg.Timeout),
		exporterhelper.WithRetry(c.cfg.Retry),
		exporterhelper.WithQueue(c.cfg.Queue),
	}
}
