package shuffledotel

import (
	"context"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.uber.org/zap"

	"github.com/shuffled/shuffled/transport"
)

// receiverMemory holds the minimum of an output for replies to each of the 4,096 peers
// that a node may have, and some to spare. Only what is used is allocated.
const receiverMemory = 320 << 20

// NewReceiverFactory returns the factory of the "shuffled" receiver.
func NewReceiverFactory() receiver.Factory {
	nodes := &listeners{open: map[Collector]*listener{}}
	type report = *receiverhelper.ObsReport

	logs := func(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Logs) (receiver.Logs, error) {
		return newReceiver(nodes, set, cfg, signal[plog.Logs]{
			logsExchange, new(plog.ProtoUnmarshaler).UnmarshalLogs, plog.Logs.LogRecordCount,
			report.StartLogsOp, next.ConsumeLogs, report.EndLogsOp,
		})
	}
	metrics := func(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Metrics) (receiver.Metrics, error) {
		return newReceiver(nodes, set, cfg, signal[pmetric.Metrics]{
			metricsExchange, new(pmetric.ProtoUnmarshaler).UnmarshalMetrics, pmetric.Metrics.DataPointCount,
			report.StartMetricsOp, next.ConsumeMetrics, report.EndMetricsOp,
		})
	}
	traces := func(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Traces) (receiver.Traces, error) {
		return newReceiver(nodes, set, cfg, signal[ptrace.Traces]{
			tracesExchange, new(ptrace.ProtoUnmarshaler).UnmarshalTraces, ptrace.Traces.SpanCount,
			report.StartTracesOp, next.ConsumeTraces, report.EndTracesOp,
		})
	}
	return receiver.NewFactory(componentType, func() component.Config { return new(Collector) },
		receiver.WithLogs(logs, stability), receiver.WithMetrics(metrics, stability), receiver.WithTraces(traces, stability))
}

// A signal is what differs between logs, metrics and traces on their way into a pipeline.
type signal[Data any] struct {
	exchange string
	decode   func([]byte) (Data, error)
	count    func(Data) int
	begin    func(*receiverhelper.ObsReport, context.Context) context.Context
	consume  func(context.Context, Data) error
	end      func(r *receiverhelper.ObsReport, ctx context.Context, format string, items int, err error)
}

func newReceiver[Data any](nodes *listeners, set receiver.Settings, cfg component.Config, s signal[Data]) (component.Component, error) {
	report, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{
		ReceiverID: set.ID, Transport: "shuffled", ReceiverCreateSettings: set,
	})
	if err != nil {
		return nil, err
	}
	return newServer(s.exchange, *cfg.(*Collector), nodes, set.Logger, func(ctx context.Context, body []byte) error {
		data, err := s.decode(body)
		if err != nil {
			return consumererror.NewPermanent(err)
		}
		items := s.count(data) // the pipeline may change the data
		ctx = s.begin(report, ctx)
		err = s.consume(ctx, data)
		s.end(report, ctx, "protobuf", items, err)
		return err
	}), nil
}

// listeners gives a receiver's signals, which the Collector starts and stops
// apart, one node and so one port. mu guards open and what it points to.
type listeners struct {
	mu   sync.Mutex
	open map[Collector]*listener
}

type listener struct {
	node  *transport.Node
	users int
}

func (l *listeners) acquire(ctx context.Context, self Collector, log *zap.Logger) (*transport.Node, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[self] == nil {
		port, err := listen(ctx, &self)
		if err != nil {
			return nil, err
		}
		node, err := newNode(transport.Config{Name: self.Name, Listener: port, Memory: receiverMemory}, log)
		if err != nil {
			port.Close()
			return nil, err
		}
		log.Info("Listening", zap.String("endpoint", node.Addr()), zap.String("name", node.Name()), zap.Bool("tls", self.TLS != nil))
		l.open[self] = &listener{node: node}
	}
	l.open[self].users++
	return l.open[self].node, nil
}

func (l *listeners) release(self Collector) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	shared := l.open[self]
	if shared.users--; shared.users > 0 {
		return nil
	}
	delete(l.open, self)
	return shared.node.Close()
}
