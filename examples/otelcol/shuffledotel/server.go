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
	// otherwise look the fastest, and draw most of the requests.
	refusalPause = 100 * time.Millisecond
	// heldAfter spares quick requests a second reply. It is well under checkInterval, the
	// least that an exporter waits before it writes a request off.
	heldAfter = checkInterval / 10
	// maxReplies is how many may wait for one exporter that is not reading them.
	maxReplies = 4096
)

var errShutdown = errors.New("the collector shut down before it had drained")

// A server feeds one signal's requests to a pipeline, and replies to each. The
// goroutine that runs serve owns repliers and opened.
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

	repliers map[transport.Endpoint]*replier // by the producer that asked
	opened   int                             // outputs for replies, ever
}

func newServer(exchange string, self Collector, nodes *listeners, log *zap.Logger, consume func(context.Context, []byte) error) *server {
	return &server{
		exchange: exchange, self: self, nodes: nodes, log: log, consume: consume,
		repliers: map[transport.Endpoint]*replier{},
	}
}

func (s *server) Start(ctx context.Context, host component.Host) (err error) {
	if s.node, err = s.nodes.acquire(ctx, s.self, s.log); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(context.Background())
	s.abort = abort
	if s.in, err = s.node.OpenInput(ctx, transport.InputConfig{Exchange: s.exchange, Elastic: true, Events: true, DeferConfirm: true}); err != nil {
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

// serve reads on only when the pipeline can take another request, which is how the
// transport learns this collector's speed. A request is confirmed once the pipeline has
// returned. Until then its exporter keeps it, to send elsewhere if this collector is lost.
func (s *server) serve(ctx context.Context) error {
	defer s.in.Close()
	idle := make(chan []byte, max(s.self.Concurrency, 1)) // a buffer for each request at once
	for range cap(idle) {
		idle <- nil
	}
	last := make(chan struct{}) // closed when all requests so far are confirmed
	close(last)
	defer func() {
		<-last
		for _, r := range s.repliers {
			s.running.Go(r.finish)
		}
	}()
	for buffer := <-idle; s.in.Next(); {
		from := s.in.Producer()
		if e := s.in.Event(); e != nil {
			if r := s.repliers[from]; r != nil && e.Kind == transport.EventProducerEnded {
				s.running.Go(r.finish)
				delete(s.repliers, from)
			}
			continue
		}
		if r := s.repliers[from]; r != nil && r.ctx.Err() != nil {
			s.running.Go(r.finish)
			delete(s.repliers, from)
		}
		if s.repliers[from] == nil {
			s.repliers[from] = s.newReplier(ctx, from.Node)
		}
		buffer = append(buffer[:0], s.in.Record()...)
		r, record, previous, done := s.repliers[from], buffer, last, make(chan struct{})
		last = done
		r.owed.Go(func() {
			s.handle(ctx, record, r)
			<-previous          // records are confirmed oldest first
			_ = s.in.Confirm(1) // if the input has failed, serve reports it
			close(done)
			idle <- record
		})
		buffer = <-idle
	}
	return s.in.Err()
}

func (s *server) handle(ctx context.Context, record []byte, r *replier) {
	id, body, ok := cutID(record)
	if !ok {
		r.log.Warn("Ignoring a request without an ID")
		return
	}
	r.owed.Add(1)
	notice := time.AfterFunc(heldAfter, func() {
		defer r.owed.Done()
		r.reply(encodeHeld(id))
	})
	outcome := s.consume(ctx, body)
	if notice.Stop() {
		r.owed.Done()
	}
	r.reply(encodeReply(id, outcome))
	if outcome != nil && !consumererror.IsPermanent(outcome) {
		select {
		case <-time.After(refusalPause):
		case <-ctx.Done():
		}
	}
}

// A replier writes the replies to one producer, on a goroutine of its own, so that a
// stuck exporter does not hold up the rest.
type replier struct {
	log   *zap.Logger
	owed  sync.WaitGroup // replies that are yet to be queued
	queue chan []byte
	ctx   context.Context // ends when its output has failed, and another is needed
	abort context.CancelFunc
}

// newReplier opens its output before the first request is handled. An exporter that
// sees the output fail then knows that replies may be missing.
func (s *server) newReplier(ctx context.Context, exporter string) *replier {
	r := &replier{log: s.log.With(zap.String("exporter", exporter)), queue: make(chan []byte, maxReplies)}
	r.ctx, r.abort = context.WithCancel(ctx)
	s.opened++
	out, err := s.node.OpenOutput(r.ctx, transport.OutputConfig{
		Exchange: repliesTo(s.exchange), Subtask: s.opened, To: []transport.Endpoint{{Node: exporter}},
	})
	if err != nil {
		r.log.Error("Cannot reply to an exporter", zap.Error(err))
		r.abort()
		return r
	}
	s.running.Go(func() {
		defer out.Close()
		if err := r.run(r.ctx, out); err != nil {
			r.abort()
			r.log.Debug("Replies ended early", zap.Error(err))
		}
	})
	return r
}

func (r *replier) run(ctx context.Context, out *transport.Output) error {
	for reply := range r.queue {
		if err := out.Write(0, reply); err != nil {
			return err
		}
	}
	return out.Finish(ctx)
}

// reply never waits. If it has to drop the reply, it fails the output, which tells the
// exporter that replies are missing.
func (r *replier) reply(reply []byte) {
	select {
	case r.queue <- reply:
	default:
		r.log.Warn("Dropping a reply that its exporter is not reading")
		r.abort()
	}
}

// finish gives the last replies a while to leave. Their exporter may be gone.
func (r *replier) finish() {
	r.owed.Wait()
	close(r.queue)
	time.AfterFunc(drainTimeout, r.abort)
}
