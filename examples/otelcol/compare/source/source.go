// Package source is a receiver that makes spans as fast as its pipeline takes them.
// Their IDs count up from 1, and it writes the last one to a file when it shuts down.
package source

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	_ "google.golang.org/grpc/balancer/leastrequest" // for the OTLP exporter's balancer_name
)

const (
	senders       = 32
	services      = 4
	batchSpans    = 512
	spansPerTrace = 8
)

type config struct {
	File string `mapstructure:"file"`
}

// NewFactory returns the factory of the "source" receiver.
func NewFactory() receiver.Factory {
	create := func(_ context.Context, _ receiver.Settings, cfg component.Config, next consumer.Traces) (receiver.Traces, error) {
		return &source{file: cfg.(*config).File, next: next}, nil
	}
	return receiver.NewFactory(component.MustNewType("source"), func() component.Config { return new(config) },
		receiver.WithTraces(create, component.StabilityLevelDevelopment))
}

type source struct {
	file    string
	next    consumer.Traces
	lastID  atomic.Uint64
	stopped atomic.Bool
	running sync.WaitGroup
}

func (s *source) Start(context.Context, component.Host) error {
	for range senders {
		s.running.Go(s.send)
	}
	return nil
}

func (s *source) Shutdown(context.Context) error {
	s.stopped.Store(true)
	s.running.Wait()
	return os.WriteFile(s.file, binary.BigEndian.AppendUint64(nil, s.lastID.Load()), 0o600)
}

// send uses one batch again and again, so that making spans costs next to nothing.
// The exporter must therefore have done with a batch when it returns.
func (s *source) send() {
	batch, spans := newBatch()
	for !s.stopped.Load() {
		id, now := s.lastID.Add(batchSpans)-batchSpans, pcommon.NewTimestampFromTime(time.Now())
		var trace pcommon.TraceID
		var parent, self pcommon.SpanID
		for i, span := range spans {
			if parent = self; i%spansPerTrace == 0 {
				binary.BigEndian.PutUint64(trace[:], rand.Uint64())
				binary.BigEndian.PutUint64(trace[8:], rand.Uint64())
				parent = pcommon.SpanID{}
			}
			id++
			binary.BigEndian.PutUint64(self[:], id)
			span.SetTraceID(trace)
			span.SetSpanID(self)
			span.SetParentSpanID(parent)
			span.SetStartTimestamp(now - pcommon.Timestamp(rand.N(time.Second)))
			span.SetEndTimestamp(now)
		}
		_ = s.next.ConsumeTraces(context.Background(), batch) // spans that fail count as lost
	}
}

// newBatch returns spans such as HTTP servers make.
func newBatch() (batch ptrace.Traces, spans []ptrace.Span) {
	batch = ptrace.NewTraces()
	for service := range services {
		resource := batch.ResourceSpans().AppendEmpty()
		about := resource.Resource().Attributes()
		about.PutStr("service.name", fmt.Sprint("shop-", service))
		about.PutStr("service.version", "1.42.0")
		about.PutStr("k8s.namespace.name", "production")
		about.PutStr("k8s.pod.name", fmt.Sprintf("shop-%d-%08x", service, rand.Uint32()))
		about.PutStr("telemetry.sdk.language", "go")
		scope := resource.ScopeSpans().AppendEmpty()
		scope.Scope().SetName("go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp")
		for range batchSpans / services {
			span, route := scope.Spans().AppendEmpty(), []string{"/carts/", "/orders/", "/products/", "/users/"}[rand.N(4)]
			span.SetName("GET " + route + "{id}")
			span.SetKind(ptrace.SpanKindServer)
			a := span.Attributes()
			a.PutStr("http.request.method", "GET")
			a.PutStr("http.route", route+"{id}")
			a.PutStr("url.path", fmt.Sprint(route, rand.Uint32()))
			a.PutStr("url.scheme", "https")
			a.PutStr("client.address", fmt.Sprintf("10.%d.%d.%d", rand.N(256), rand.N(256), rand.N(256)))
			a.PutStr("user_agent.original", "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0")
			a.PutInt("http.response.status_code", 200)
			a.PutInt("http.response.body.size", rand.Int64N(1<<16))
			spans = append(spans, span)
		}
	}
	return batch, spans
}
