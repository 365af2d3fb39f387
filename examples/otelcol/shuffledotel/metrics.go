package shuffledotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const (
	meterName    = "github.com/shuffled/shuffled/examples/otelcol/shuffledotel"
	metricPrefix = "otelcol_exporter_shuffled_"
)

// observe reports what only this exporter knows. The Collector's helpers count the
// items that are sent, queued, accepted and refused.
func (c *client) observe() (metric.Registration, error) {
	meter := c.set.MeterProvider.Meter(meterName)
	up, err1 := meter.Int64ObservableGauge(metricPrefix+"collector_up",
		metric.WithDescription("Whether there is a connection to a downstream collector."))
	sent, err2 := meter.Int64ObservableCounter(metricPrefix+"sent_bytes",
		metric.WithDescription("Bytes sent to a downstream collector, after compression."), metric.WithUnit("By"))
	unanswered, err3 := meter.Int64ObservableGauge(metricPrefix+"unanswered_requests",
		metric.WithDescription("Requests that wait for room or for a reply."))
	resumed, err4 := meter.Int64ObservableCounter(metricPrefix+"resumed_requests",
		metric.WithDescription("Retries that waited for the batch already sent, in place of sending it again."))
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	self := metric.WithAttributes(attribute.String("exporter", c.set.ID.String()), attribute.String("data_type", c.exchange))
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(unanswered, int64(c.ledger.waiting()), self)
		o.ObserveInt64(resumed, c.resumed.Load(), self)
		for _, peer := range c.node.Summary().Peers {
			collector := metric.WithAttributes(attribute.String("collector", peer.Name))
			var connected int64
			if peer.Connected {
				connected = 1
			}
			o.ObserveInt64(up, connected, self, collector)
			o.ObserveInt64(sent, int64(peer.BytesSent), self, collector)
		}
		return nil
	}, up, sent, unanswered, resumed)
}
