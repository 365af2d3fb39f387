package shuffledotel

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.uber.org/zap"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// A client sends one signal's requests and waits for their replies. Between start
// and shutdown, any goroutine may use call.
type client struct {
	peers   map[string]string
	senders []*sender
	replies string // the exchange
	log     *zap.Logger

	node    *transport.Node
	reader  sync.WaitGroup
	lastID  atomic.Uint64
	waiting sync.Map // request ID to chan error
}

// newClient returns a client with one output for each list of consumers.
func newClient(exchange string, collectors []Collector, outputs [][]transport.Endpoint, log *zap.Logger) *client {
	c := &client{peers: map[string]string{}, replies: repliesTo(exchange), log: log}
	for _, to := range collectors {
		c.peers[to.Name] = to.Endpoint
	}
	for i, to := range outputs {
		s := &sender{turn: make(chan struct{}, 1), ready: make(chan struct{}, 1)}
		s.cfg = transport.OutputConfig{
			Exchange: exchange, Subtask: i, To: to, Ready: s.ready,
			Compression: transport.S2, Reroute: true,
		}
		c.senders = append(c.senders, s)
	}
	return c
}

func (c *client) start(context.Context, component.Host) (err error) {
	// The node only dials, and its name is random. Replies come back over the
	// connections that it makes.
	if c.node, err = newNode(transport.Config{Peers: c.peers}, c.log); err != nil {
		return err
	}
	in, err := c.node.OpenInput(context.Background(), transport.InputConfig{Exchange: c.replies, Elastic: true})
	if err != nil {
		return err
	}
	c.reader.Go(func() { c.readReplies(in) })
	for _, s := range c.senders {
		if err := s.open(c.node); err != nil {
			return err
		}
	}
	return nil
}

// shutdown has nothing to flush: whatever was reported as sent has been accepted.
func (c *client) shutdown(context.Context) error {
	if c.node == nil {
		return nil
	}
	err := c.node.Close()
	c.reader.Wait()
	for _, s := range c.senders {
		s.turn <- struct{}{}
		s.close()
		<-s.turn
	}
	return err
}

func (c *client) readReplies(in *transport.Input) {
	defer in.Close()
	for in.Next() {
		id, reply, ok := cutID(in.Record())
		// Nobody waits for a request that has timed out, or was answered before.
		if outcome, waits := c.waiting.LoadAndDelete(id); ok && waits {
			outcome.(chan error) <- outcomeOf(in.Producer().Node, reply)
		}
	}
}

// call sends a request on one of the outputs, and returns what the pipeline that
// got it returned. If ctx ends first, the request may still arrive.
func (c *client) call(ctx context.Context, output int, body []byte) error {
	id, outcome := c.lastID.Add(1), make(chan error, 1)
	c.waiting.Store(id, outcome)
	defer c.waiting.Delete(id)

	switch err := c.senders[output].send(ctx, c.node, id, body); {
	case errors.Is(err, transport.ErrTooLarge):
		return consumererror.NewPermanent(err)
	case err != nil:
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return fmt.Errorf("no reply from %v: %w", c.senders[output].cfg.To, context.Cause(ctx))
	}
}

// A sender lets many goroutines, each with its own deadline, share an output.
// Whoever has put a token in turn owns out and writer.
//
// The output is load-routed even if it has one consumer, since that is what lets
// the consumer leave, or be lost, and come back.
type sender struct {
	cfg    transport.OutputConfig
	ready  chan struct{}
	turn   chan struct{}
	out    *transport.Output
	writer *router.Writer
}

func (s *sender) open(node *transport.Node) (err error) {
	if s.out, err = node.OpenOutput(context.Background(), s.cfg); err != nil {
		return err
	}
	s.writer = router.ByLoad(s.out)
	return nil
}

func (s *sender) close() {
	if s.out != nil {
		s.out.Close()
		s.out = nil
	}
}

func (s *sender) send(ctx context.Context, node *transport.Node, id uint64, body []byte) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return s.noRoom(ctx)
	}
	if s.out == nil {
		if err := s.open(node); err != nil {
			return err
		}
	}
	for {
		space, err := s.writer.Reserve(idSize + len(body))
		if err == nil {
			binary.BigEndian.PutUint64(space, id)
			err = s.out.Commit(idSize + copy(space[idSize:], body))
		}
		if !errors.Is(err, transport.ErrWouldBlock) {
			if err != nil && !errors.Is(err, transport.ErrTooLarge) {
				s.close() // it has failed, and the next request opens another
			}
			return err
		}
		select {
		case <-s.ready:
		case <-ctx.Done():
			return s.noRoom(ctx)
		}
	}
}

func (s *sender) noRoom(ctx context.Context) error {
	return fmt.Errorf("no room at %v: %w", s.cfg.To, context.Cause(ctx))
}
