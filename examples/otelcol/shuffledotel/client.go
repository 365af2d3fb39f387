package shuffledotel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/otel/metric"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// checkInterval is how often a client looks for requests that will get no reply.
const checkInterval = time.Second

// A client sends one signal's requests and waits for their replies. Between start
// and shutdown, any goroutine may use call, ledger and routes.
type client struct {
	cfg      *ExporterConfig
	set      exporter.Settings
	exchange string
	byTrace  bool

	node    *transport.Node
	stop    context.CancelFunc
	running sync.WaitGroup
	metrics metric.Registration
	ledger  ledger
	resumed atomic.Int64 // retries that adopted their first attempt's request
	routes  atomic.Pointer[routes]

	mu      sync.Mutex           // guards the rest, and orders opening an output with changing routes
	lanes   map[string]*lane     // by owner
	leaving map[string]time.Time // since when DNS has not named a collector
	opened  int                  // outputs, ever
}

func newClient(cfg *ExporterConfig, set exporter.Settings, exchange string) *client {
	c := &client{
		cfg: cfg, set: set, exchange: exchange, byTrace: exchange == tracesExchange && cfg.Route != routeByLoad,
		ledger: ledger{unanswered: map[uint64]*request{}},
		lanes:  map[string]*lane{}, leaving: map[string]time.Time{},
	}
	c.routes.Store(new(routes))
	return c
}

// start does not wait for collectors, nor fail for want of them: they may start later.
func (c *client) start(ctx context.Context, _ component.Host) error {
	dial, err := tlsDialer(ctx, c.cfg)
	if err != nil {
		return err
	}
	// The node only dials, and its name is random. Replies come back over the
	// connections that it makes.
	if c.node, err = newNode(transport.Config{Dial: dial}, c.set.Logger); err != nil {
		return err
	}
	ctx, c.stop = context.WithCancel(context.Background())
	in, err := c.node.OpenInput(ctx, transport.InputConfig{Exchange: repliesTo(c.exchange), Elastic: true, Events: true})
	if err != nil {
		return err
	}
	c.running.Go(func() { c.readReplies(in) })
	c.running.Go(func() { every(ctx, checkInterval, c.check) })
	if c.metrics, err = c.observe(); err != nil {
		return err
	}
	if !c.cfg.DNS.HasValue() {
		return c.use(c.cfg.Collectors)
	}
	c.discover(ctx)
	c.running.Go(func() { every(ctx, c.cfg.DNS.Get().Interval, func(time.Time) { c.discover(ctx) }) })
	return nil
}

func every(ctx context.Context, interval time.Duration, do func(now time.Time)) {
	for ticks := time.Tick(interval); ; {
		select {
		case now := <-ticks:
			do(now)
		case <-ctx.Done():
			return
		}
	}
}

// shutdown has nothing to flush: whatever was reported as sent has been accepted.
func (c *client) shutdown(context.Context) (err error) {
	if c.node == nil {
		return nil
	}
	if c.metrics != nil {
		err = c.metrics.Unregister()
	}
	c.stop()
	c.running.Wait()
	for _, l := range c.allLanes() {
		l.close(errRetired)
	}
	return errors.Join(err, c.node.Close())
}

// call sends a piece, unless an earlier attempt has, and sets its outcome to what the pipeline
// that got it returned. If ctx ends first, the piece is left pending, and may still arrive.
func (c *client) call(ctx context.Context, p *piece) {
	if p.request == nil {
		p.request = c.ledger.begin(p.to)
		if err := p.to.send(ctx, p.request, p.body); err != nil {
			if errors.Is(err, transport.ErrTooLarge) {
				err = consumererror.NewPermanent(err)
			}
			c.ledger.withdraw(p.request, err)
		}
	} else {
		c.resumed.Add(1)
	}
	select {
	case <-p.request.done:
	case <-ctx.Done():
	}
	select {
	case <-p.request.done:
		p.err = p.request.outcome
	default:
		p.err, p.pending = c.explain(ctx, "no reply from", p.request.lane), true
	}
}

// open gives a lane an output. The caller has the lane's turn.
func (c *client) open(l *lane) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := context.Cause(l.ctx); err != nil {
		return err
	}
	to := []transport.Endpoint{{Node: l.owner}}
	if l.owner == "" {
		to = c.routes.Load().collectors
	}
	c.opened++
	out, err := c.node.OpenOutput(l.ctx, transport.OutputConfig{
		Exchange: c.exchange, Subtask: c.opened, To: to, Ready: l.ready,
		Compression: compressions[c.cfg.Compression], Reroute: true,
	})
	if err != nil {
		return err
	}
	l.writer, l.written = router.ByLoad(out), 0
	l.out.Store(out)
	return nil
}

func (c *client) readReplies(in *transport.Input) {
	defer in.Close()
	for in.Next() {
		from := in.Producer().Node
		if e := in.Event(); e != nil && e.Err != nil {
			c.ledger.doubt(from, time.Now())
			continue
		}
		switch id, reply, ok := cutID(in.Record()); {
		case !ok:
		case len(reply) > 0 && reply[0] == held:
			c.ledger.locate(id, from)
		default:
			c.ledger.answer(id, outcomeOf(from, reply))
		}
	}
}

func (c *client) check(now time.Time) {
	for _, l := range c.allLanes() {
		l.check(now)
	}
}

// explain says why a wait ended, with the fault of a link that is down, such as a bad certificate.
func (c *client) explain(ctx context.Context, what string, to *lane) error {
	err := fmt.Errorf("%s %v: %w", what, to, context.Cause(ctx))
	for _, peer := range c.node.Summary().Peers {
		if peer.Err != nil && (to.owner == "" || to.owner == peer.Name) {
			return fmt.Errorf("%w; %q is not connected: %s", err, peer.Name, peer.Err.Error())
		}
	}
	return err
}
