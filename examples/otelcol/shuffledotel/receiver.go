package shuffledotel

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"

	"github.com/shuffled/shuffled/transport"
)

// NewReceiverFactory returns the factory of the "shuffled" receiver.
func NewReceiverFactory() receiver.Factory {
	nodes := &listeners{open: map[Collector]*listener{}}

	logs := func(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Logs) (receiver.Logs, error) {
		return newServer(logsExchange, *cfg.(*Collector), nodes, set.Logger, func(ctx context.Context, body []byte) error {
			data, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(body)
			if err != nil {
				return consumererror.NewPermanent(err)
			}
			return next.ConsumeLogs(ctx, data)
		}), nil
	}
	traces := func(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Traces) (receiver.Traces, error) {
		return newServer(tracesExchange, *cfg.(*Collector), nodes, set.Logger, func(ctx context.Context, body []byte) error {
			data, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
			if err != nil {
				return consumererror.NewPermanent(err)
			}
			return next.ConsumeTraces(ctx, data)
		}), nil
	}
	return receiver.NewFactory(componentType, func() component.Config { return new(Collector) },
		receiver.WithLogs(logs, component.StabilityLevelDevelopment),
		receiver.WithTraces(traces, component.StabilityLevelDevelopment))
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

func (l *listeners) acquire(self Collector, log *zap.Logger) (*transport.Node, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[self] == nil {
		node, err := newNode(transport.Config{Name: self.Name, Listen: self.Endpoint}, log)
		if err != nil {
			return nil, err
		}
		log.Info("Listening", zap.String("endpoint", node.Addr()))
		l.open[self] = &listener{node: node}
	}
	l.open[self].users++
	return l.open[self].node, nil
}

func (l *listeners) release(self Collector) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	shared := l.open[self]
	if shared == nil {
		return errors.New("the receiver is not running")
	}
	if shared.users--; shared.users > 0 {
		return nil
	}
	delete(l.open, self)
	return shared.node.Close()
}
