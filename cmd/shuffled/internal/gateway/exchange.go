package gateway

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway/link"
	"github.com/shuffled/shuffled/transport"
)

var (
	errDraining = status.Error(codes.Unavailable, "the node is draining")
	errChanged  = status.Error(codes.Unavailable, "the exchange has changed in the node's config")
	errStopped  = status.Error(codes.Unavailable, "the node has stopped")
)

// An exchange is one node's part in a standing exchange.
type exchange struct {
	name   string
	node   *transport.Node
	budget *budget
	log    *slog.Logger
	in     *transport.Input // every session's notes
	ctx    context.Context
	stop   context.CancelFunc
	tasks  sync.WaitGroup
	left   bell // a client has
	// writers are the sessions' goroutines. None starts once closed is set.
	writers sync.WaitGroup

	// mu guards the rest, and all of the exchange's sessions, producers and consumers.
	// Nothing waits while it is held.
	mu      sync.Mutex
	plan    *plan
	refusal error // for new clients, once those that are here have been asked to go
	closed  bool

	// The producers' side.
	producers  map[*producer]struct{}
	lanes      []lane
	answers    map[string]*session // by caller
	nextTicket uint64
	turn       int // the next place on the rebalance route

	// The consumers' side.
	places       []place
	calls        map[string]*session // by the node that is called
	nextConsumer uint64
	consumers    map[uint64]*consumer

	totals totals
}

func newExchange(name string, p *plan, node *transport.Node, b *budget, log *slog.Logger) (*exchange, error) {
	x := &exchange{
		name: name, node: node, budget: b, log: log.With("exchange", name), plan: p, left: newBell(),
		producers: map[*producer]struct{}{}, lanes: make([]lane, p.lanes()), answers: map[string]*session{},
		places: make([]place, p.count), calls: map[string]*session{}, consumers: map[uint64]*consumer{},
	}
	x.ctx, x.stop = context.WithCancel(context.Background())
	var err error
	x.in, err = node.OpenInput(x.ctx, transport.InputConfig{Exchange: x.channelName(), Elastic: true, Ends: true})
	if err != nil {
		x.stop()
		return nil, err
	}
	x.mu.Lock()
	x.callAll()
	x.mu.Unlock()
	x.tasks.Go(x.readNotes)
	return x, nil
}

// channelName is the exchange's name in the transport. No job's can have a space.
func (x *exchange) channelName() string { return "standing " + x.name }

// readNotes waits for nothing but the input, so no client can hold up another through it.
func (x *exchange) readNotes() {
	defer x.in.Close()
	for x.in.Next() {
		note, records := readNote(x.in.Record()) // at a producer's end there is none
		x.hear(x.in.Producer(), note, records)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.evictAll(errStopped)
}

// hear acts on a note. One of an unknown kind stands for the end of its session too.
func (x *exchange) hear(from transport.Endpoint, note *link.Note, records mem.Buffer) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if note.Kind == link.Note_HELLO {
		x.answer(from)
		return
	}
	if s := x.answers[from.Node]; s != nil && s.hears(from) {
		x.hearCaller(s, note)
	} else if s := x.calls[from.Node]; s != nil && s.hears(from) {
		x.hearCalled(s, note, records)
	}
}

// look is called every tick, with the nodes to which there is a connection.
func (x *exchange) look(connected map[string]bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	now := time.Now()
	for _, sessions := range []map[string]*session{x.answers, x.calls} {
		for _, s := range sessions {
			if s.overdue(connected[s.peer]) {
				x.hangUp(s)
			}
		}
	}
	x.callAll()
	for _, c := range x.consumers {
		c.look(now)
	}
	for i := range x.places {
		x.places[i].sample(now)
	}
}

// replan takes up a plan with the same routing, so places change only on the load route.
func (x *exchange) replan(p *plan) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, c := range x.consumers {
		if c.place >= p.count {
			c.evict(errChanged)
		}
	}
	x.places = append(x.places, make([]place, p.count)...)[:p.count]
	x.plan = p
	for _, sessions := range []map[string]*session{x.answers, x.calls} {
		for _, s := range sessions {
			if !slices.Contains(p.nodes, s.peer) {
				x.hangUp(s)
			}
		}
	}
	x.callAll()
}

// drain has each client go as soon as that would repeat none of its records.
func (x *exchange) drain() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.refusal = errDraining
	for i := range x.lanes {
		x.lanes[i].shut = true
	}
	for p := range x.producers {
		p.wake.signal()
	}
	for _, c := range x.consumers {
		c.wake.signal()
	}
}

func (x *exchange) awaitClients(ctx context.Context) {
	for {
		x.mu.Lock()
		clients := len(x.producers) + len(x.consumers)
		x.mu.Unlock()
		if clients == 0 || x.left.wait(ctx) != nil {
			return
		}
	}
}

func (x *exchange) evictAll(reason error) {
	x.refusal = reason
	for p := range x.producers {
		p.evict(reason)
	}
	for _, c := range x.consumers {
		c.evict(reason)
	}
}

// close evicts the clients, and lets the other nodes hear what they last acknowledged.
func (x *exchange) close(reason error) {
	x.mu.Lock()
	x.evictAll(reason)
	x.closed = true
	for _, sessions := range []map[string]*session{x.answers, x.calls} {
		for _, s := range sessions {
			s.wake.signal()
		}
	}
	x.mu.Unlock()
	impatience := time.AfterFunc(lastNotesWait, x.stop)
	x.writers.Wait()
	impatience.Stop()
	x.stop()
	x.tasks.Wait()
}

// A bell wakes the one goroutine that waits on it, now or when it next does.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) signal() {
	select {
	case b <- struct{}{}:
	default:
	}
}

func (b bell) wait(ctx context.Context) error {
	select {
	case <-b:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
