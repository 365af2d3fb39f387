// Package sink is an exporter that stands for a store. It appends each span's ID to a
// file before it reports success, so that the file outlives a kill.
package sink

import (
	"context"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

type config struct {
	File string `mapstructure:"file"`
	Rate int    `mapstructure:"rate"` // the most spans a second, or zero for no limit
}

// NewFactory returns the factory of the "sink" exporter.
func NewFactory() exporter.Factory {
	create := func(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Traces, error) {
		file, err := os.OpenFile(cfg.(*config).File, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		s := &sink{file: file, rate: cfg.(*config).Rate}
		return exporterhelper.NewTraces(ctx, set, cfg, s.store,
			exporterhelper.WithShutdown(func(context.Context) error { return file.Close() }))
	}
	return exporter.NewFactory(component.MustNewType("sink"), func() component.Config { return new(config) },
		exporter.WithTraces(create, component.StabilityLevelDevelopment))
}

// A sink works on one batch at a time, and cannot make up for time spent idle.
type sink struct {
	file *os.File
	rate int

	mu        sync.Mutex
	busyUntil time.Time
}

func (s *sink) store(_ context.Context, batch ptrace.Traces) error {
	spans := batch.SpanCount()
	if s.rate > 0 {
		time.Sleep(s.book(time.Duration(spans) * time.Second / time.Duration(s.rate)))
	}
	ids := make([]byte, 0, 8*spans)
	for _, resource := range batch.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				id := span.SpanID()
				ids = append(ids, id[:]...)
			}
		}
	}
	_, err := s.file.Write(ids)
	return err
}

// book returns how long it will be until this work, and all before it, is done.
func (s *sink) book(work time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.busyUntil = now.Add(max(s.busyUntil.Sub(now), 0) + work)
	return s.busyUntil.Sub(now)
}
