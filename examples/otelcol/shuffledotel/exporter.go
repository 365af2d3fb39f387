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
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// NewExporterFactory returns the factory of the "shuffled" exporter.
func NewExporterFactory() exporter.Factory {
	return exporter.NewFactory(componentType, defaultExporterConfig,
		exporter.WithLogs(newLogsExporter, component.StabilityLevelDevelopment),
		exporter.WithTraces(newTracesExporter, component.StabilityLevelDevelopment))
}

func defaultExporterConfig() component.Config {
	return &ExporterConfig{
		// Longer than it takes to find a collector silent and reroute its logs.
		Timeout: exporterhelper.TimeoutConfig{Timeout: 10 * time.Second},
		Retry:   configretry.NewDefaultBackOffConfig(),
		Queue:   configoptional.Default(exporterhelper.NewDefaultQueueConfig()),
	}
}

func helperOptions(cfg *ExporterConfig, c *client) []exporterhelper.Option {
	return []exporterhelper.Option{
		exporterhelper.WithStart(c.start),
		exporterhelper.WithShutdown(c.shutdown),
		exporterhelper.WithTimeout(cfg.Timeout),
		exporterhelper.WithRetry(cfg.Retry),
		exporterhelper.WithQueue(cfg.Queue),
	}
}

// newLogsExporter has one output, to all the collectors.
func newLogsExporter(ctx context.Context, set exporter.Settings, config component.Config) (exporter.Logs, error) {
	cfg := config.(*ExporterConfig)
	var all []transport.Endpoint
	for _, to := range cfg.Collectors {
		all = append(all, transport.Endpoint{Node: to.Name})
	}
	c := newClient(logsExchange, cfg.Collectors, [][]transport.Endpoint{all}, set.Logger)
	push := func(ctx context.Context, logs plog.Logs) error {
		body, err := new(plog.ProtoMarshaler).MarshalLogs(logs)
		if err != nil {
			return consumererror.NewPermanent(err)
		}
		return c.call(ctx, 0, body)
	}
	return exporterhelper.NewLogs(ctx, set, cfg, push, helperOptions(cfg, c)...)
}

// newTracesExporter has an output to each collector. One keyed output would do for
// a job, but it fails as a whole when any consumer is lost, and here the traces
// of the others must go on.
func newTracesExporter(ctx context.Context, set exporter.Settings, config component.Config) (exporter.Traces, error) {
	cfg := config.(*ExporterConfig)
	table, err := router.NewTable(router.DefaultGroups, len(cfg.Collectors))
	if err != nil {
		return nil, err
	}
	var each [][]transport.Endpoint
	for _, to := range cfg.Collectors {
		each = append(each, []transport.Endpoint{{Node: to.Name}})
	}
	c := newClient(tracesExchange, cfg.Collectors, each, set.Logger)
	push := func(ctx context.Context, traces ptrace.Traces) error {
		parts, err := splitByOwner(traces, table)
		if err != nil {
			return consumererror.NewPermanent(err)
		}
		return pushParts(ctx, c, parts)
	}
	return exporterhelper.NewTraces(ctx, set, cfg, push, helperOptions(cfg, c)...)
}

// pushParts sends each owner its part. Its error holds the parts that failed, so
// that a retry repeats no others.
func pushParts(ctx context.Context, c *client, parts []ptrace.Traces) error {
	errs := make([]error, len(parts))
	var calls sync.WaitGroup
	for owner, part := range parts {
		if part.SpanCount() == 0 {
			continue
		}
		calls.Go(func() {
			body, err := new(ptrace.ProtoMarshaler).MarshalTraces(part)
			if err != nil {
				errs[owner] = consumererror.NewPermanent(err)
				return
			}
			errs[owner] = c.call(ctx, owner, body)
		})
	}
	calls.Wait()

	failed, retry := ptrace.NewTraces(), false
	for owner, err := range errs {
		if err != nil {
			parts[owner].ResourceSpans().MoveAndAppendTo(failed.ResourceSpans())
			retry = retry || !consumererror.IsPermanent(err)
		}
	}
	err := errors.Join(errs...)
	if !retry {
		return err
	}
	// A permanent error in the chain would stop the other parts' retry. Its part
	// goes again instead, and fails the export once it is the only one left.
	return consumererror.NewTraces(fmt.Errorf("%d spans were not delivered: %s", failed.SpanCount(), err.Error()), failed)
}

// splitByOwner copies each span, under its resource and scope, to the part of the
// subtask that owns its trace ID.
func splitByOwner(traces ptrace.Traces, table *router.Table) ([]ptrace.Traces, error) {
	hash := router.XXHash()
	parts := make([]ptrace.Traces, table.Subtasks())
	for i := range parts {
		parts[i] = ptrace.NewTraces()
	}
	for _, resource := range traces.ResourceSpans().All() {
		resources := map[int]ptrace.ResourceSpans{}
		for _, scope := range resource.ScopeSpans().All() {
			scopes := map[int]ptrace.ScopeSpans{}
			for _, span := range scope.Spans().All() {
				id := span.TraceID()
				group, err := hash.Group(id[:], table.Groups())
				if err != nil {
					return nil, err
				}
				owner := table.Owner(group)
				if _, ok := resources[owner]; !ok {
					resources[owner] = parts[owner].ResourceSpans().AppendEmpty()
					resources[owner].SetSchemaUrl(resource.SchemaUrl())
					resource.Resource().CopyTo(resources[owner].Resource())
				}
				if _, ok := scopes[owner]; !ok {
					scopes[owner] = resources[owner].ScopeSpans().AppendEmpty()
					scopes[owner].SetSchemaUrl(scope.SchemaUrl())
					scope.Scope().CopyTo(scopes[owner].Scope())
				}
				span.CopyTo(scopes[owner].Spans().AppendEmpty())
			}
		}
	}
	return parts, nil
}
