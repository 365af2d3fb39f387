package shuffledotel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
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
		return exporterhelper.NewLogs(ctx, set, cfg, pusher(c, new(plog.ProtoMarshaler).MarshalLogs), c.options()...)
	}
	metrics := func(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Metrics, error) {
		c := newClient(cfg.(*ExporterConfig), set, metricsExchange)
		return exporterhelper.NewMetrics(ctx, set, cfg, pusher(c, new(pmetric.ProtoMarshaler).MarshalMetrics), c.options()...)
	}
	traces := func(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Traces, error) {
		c := newClient(cfg.(*ExporterConfig), set, tracesExchange)
		return exporterhelper.NewTraces(ctx, set, cfg, pusher(c, new(ptrace.ProtoMarshaler).MarshalTraces), c.options()...)
	}
	return exporter.NewFactory(componentType, defaultExporterConfig,
		exporter.WithLogs(logs, stability), exporter.WithMetrics(metrics, stability), exporter.WithTraces(traces, stability))
}

func defaultExporterConfig() component.Config {
	return &ExporterConfig{
		DNS:         configoptional.Default(DNSConfig{Interval: 5 * time.Second}),
		Route:       routeByTraceID,
		Compression: "s2",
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

// pusher returns the function that makes one attempt at an export.
func pusher[Data any](c *client, marshal func(Data) ([]byte, error)) func(context.Context, Data) error {
	return func(ctx context.Context, data Data) error {
		body, err := marshal(data)
		switch routes := c.routes.Load(); {
		case err != nil:
			return consumererror.NewPermanent(err)
		case len(routes.lanes) == 0:
			return errNoCollectors
		case len(routes.lanes) == 1:
			return c.call(ctx, routes.lanes[0], body)
		default:
			return c.callOwners(ctx, routes, body)
		}
	}
}

// callOwners sends each owner its spans. Its error holds the spans that failed, so
// that a retry repeats no others.
func (c *client) callOwners(ctx context.Context, routes *routes, body []byte) error {
	s := splitters.Get().(*splitter)
	defer splitters.Put(s)
	parts, err := s.split(body, routes.table)
	if err != nil {
		return consumererror.NewPermanent(err)
	}
	errs := make([]error, len(parts))
	var calls sync.WaitGroup
	for owner, part := range parts {
		if len(part.body) > 0 {
			calls.Go(func() { errs[owner] = c.call(ctx, routes.lanes[owner], part.body) })
		}
	}
	calls.Wait()

	var rest []byte // requests laid end to end are one request
	retry := false
	for owner, err := range errs {
		if err != nil {
			rest = append(rest, parts[owner].body...)
			retry = retry || !consumererror.IsPermanent(err)
		}
	}
	if !retry {
		return errors.Join(errs...)
	}
	failed, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(rest)
	if err != nil {
		return consumererror.NewPermanent(err)
	}
	// A permanent error in the chain would stop the other parts' retry. Its part
	// goes again instead, and fails the export once it is the only one left.
	return consumererror.NewTraces(fmt.Errorf("%d spans were not delivered: %s", failed.SpanCount(), errors.Join(errs...).Error()), failed)
}
