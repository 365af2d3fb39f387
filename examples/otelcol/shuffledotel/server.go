package shuffledotel

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.uber.org/zap"

	"github.com/shuffled/shuffled/transport"
)

const (
	// drainTimeout bounds a shutdown. What is left then goes to other collectors.
	drainTimeout = 5 * time.Second
	// refusalPause makes a pipeline that fails quickly count as slow. It would
	// otherwise look the fastest, and draw most of the logs.
	refusalPause = 100 * time.Millisecond
	// maxReplies is how many may wait for one exporter that is not reading them.
	maxReplies = 4096
)

var errShutdown = errors.New("the collector shut down before it had drained")

// A server feeds one signal's requests to a pipeline, one at a time, and replies
// to each. The goroutine that runs serve owns replies and opened.
type server struct {
	exchange string
	self     Collector
	nodes    *listeners
	log      *zap.Logger
	consume  func(ctx context.Context, body []byte) error

	node    *transport.Node
	in      *transport.Input
	abort   context.CancelCauseFunc
	running sync.WaitGroup

	replies map[transport.Endpoint]*replier // by the producer that asked
	opened  int                             // outputs for replies, ever
}

func newServer(exchange string, self Collector, nodes *listeners, log *zap.Logger, consume func(context.Context, []byte) error) *server {
	return &server{
		exchange: exchange, self: self, nodes: nodes, log: log, consume: consume,
		replies: map[transport.Endpoint]*replier{},
	}
}

func (s *server) Start(_ context.Context, host component.Host) (err error) {
	if s.node, err = s.nodes.acquire(s.self, s.log); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(context.Background())
	s.abort = abort
	if s.in, err = s.node.OpenInput(ctx, transport.InputConfig{Exchange: s.exchange, Elastic: true, Events: true}); err != nil {
		return err
	}
	s.running.Go(func() {
		if err := s.serve(ctx); err != nil && ctx.Err() == nil {
			componentstatus.ReportStatus(host, componentstatus.NewFatalErrorEvent(err))
		}
	})
	return nil
}

// Shutdown stops the exporters from sending more, and answers what they have sent.
func (s *server) Shutdown(ctx context.Context) error {
	if s.node == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	context.AfterFunc(ctx, func() { s.abort(errShutdown) })
	if s.in != nil {
		s.in.Leave()
	}
	s.running.Wait()
	s.node = nil
	return s.nodes.release(s.self)
}

// serve reads on only once the pipeline has returned. That is what confirms a
// request, and how the transport learns this collector's speed.
func (s *server) serve(ctx context.Context) error {
	defer s.in.Close()
	defer func() {
		for _, r := range s.replies {
			r.finish()
		}
	}()
	for s.in.Next() {
		from := s.in.Producer()
		if e := s.in.Event(); e != nil {
			if r := s.replies[from]; r != nil && e.Kind == transport.EventProducerEnded {
				r.finish()
				delete(s.replies, from)
			}
			continue
		}
		id, body, ok := cutID(s.in.Record())
		if !ok {
			s.log.Warn("Ignoring a request without an ID", zap.String("exporter", from.Node))
			continue
		}
		outcome := s.consume(ctx, body)
		s.reply(ctx, from, encodeReply(id, outcome))
		if outcome != nil && !consumererror.IsPermanent(outcome) {
			select {
			case <-time.After(refusalPause):
			case <-ctx.Done():
			}
		}
	}
	return s.in.Err()
}

// reply never waits, so that one stuck exporter does not hold up the rest. An
// exporter that misses a reply times out, and so never reports a false success.
func (s *server) reply(ctx context.Context, to transport.Endpoint, reply []byte) {
	r := s.replies[to]
	if r == nil {
		r = &replier{queue: make(chan []byte, maxReplies)}
		ctx, r.abort = context.WithCancel(ctx)
		cfg := transport.OutputConfig{Exchange: repliesTo(s.exchange), Subtask: s.opened, To: []transport.Endpoint{{Node: to.Node}}}
		s.replies[to] = r
		s.opened++
		s.running.Go(func() {
			if err := r.run(ctx, s.node, cfg); err != nil {
				s.log.Debug("Replies ended early", zap.Error(err))
			}
		})
	}
	select {
	case r.queue <- reply:
	default:
		s.log.Warn("Dropping a reply that its exporter is not reading", zap.String("exporter", to.Node))
	}
}

// A replier writes the replies to one producer, on a goroutine of its own.
type replier struct {
	queue chan []byte
	abort context.CancelFunc
}

func (r *replier) run(ctx context.Context, node *transport.Node, cfg transport.OutputConfig) error {
	out, err := node.OpenOutput(ctx, cfg)
	if err != nil {
		return err
	}
	defer out.Close()
	for reply := range r.queue {
		if err := out.Write(0, reply); err != nil {
			return err
		}
	}
	return out.Finish(ctx)
}

// finish gives the queued replies a while to leave. Their exporter may be gone.
func (r *replier) finish() {
	close(r.queue)
	time.AfterFunc(drainTimeout, r.abort)
}
