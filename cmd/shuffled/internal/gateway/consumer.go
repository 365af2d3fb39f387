package gateway

import (
	"context"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway/link"
)

// A consumer is one Consume stream. Its exchange's lock guards it.
//
// It asks one node at a time for all that it lacks. A node that has nothing parks the WANT, and
// the next is asked. So an idle consumer is parked everywhere and gets a lone record in one hop,
// and a busy one goes round the nodes that have records. The price is that parked WANTs may
// bring more than was asked for, by at most one batch from each node.
type consumer struct {
	x      *exchange
	id     uint64
	place  int // among the node's
	token  string
	client string // its address
	cancel context.CancelCauseFunc
	wake   bell // for respond

	asked  *session          // whose answer it waits for
	parked map[*session]bool // where it has a WANT waiting
	turn   int               // among the plan's nodes

	greeted  bool
	finished bool   // it acknowledges no more
	limit    uint64 // what it has asked for

	arrived   []shipment // and not yet sent
	stalled   int        // ticks for which some have waited since any was sent
	sent      uint64
	held      map[uint64]receipt // sent and not acknowledged, by number
	heldBytes int
	oldest    uint64 // no lower number is held
}

// A receipt says whom to tell when a record is done.
type receipt struct {
	session *session
	ticket  uint64
	cost    int
	since   time.Time
}

func (x *exchange) addConsumer(first *api.ConsumeRequest, client string, cancel context.CancelCauseFunc) (*consumer, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	place, err := x.findPlace(first)
	if err != nil {
		return nil, err
	}
	x.nextConsumer++
	c := &consumer{
		x: x, id: x.nextConsumer, place: place, token: first.Token, client: client, cancel: cancel, wake: newBell(),
		parked: map[*session]bool{}, held: map[uint64]receipt{},
	}
	x.consumers[c.id] = c
	x.places[place].seat(c, time.Now())
	return c, nil
}

// hearCalled acts on a note from a node that may have producers.
func (x *exchange) hearCalled(s *session, note *link.Note, records mem.Buffer) {
	switch c := x.consumers[note.Consumer]; {
	case note.Kind == link.Note_WELCOME && note.Routing != x.plan.routing:
		s.state, s.mismatch = mismatched, note.Routing
		x.log.Error("the configs differ, so no records come from that node until they agree", "peer", s.peer, "there", note.Routing, "here", x.plan.routing)
	case note.Kind == link.Note_WELCOME:
		s.state, s.ticks = open, 0
		for _, c := range x.consumers {
			c.ask()
		}
	case note.Kind != link.Note_GIVE && note.Kind != link.Note_PARKED:
		x.hangUp(s)
	case c != nil: // or else it has left, and that node takes the records back
		c.hear(s, note, records)
	}
}

func (c *consumer) hear(s *session, note *link.Note, records mem.Buffer) {
	if c.asked == s {
		c.asked = nil
	}
	c.parked[s] = note.Kind == link.Note_PARKED
	if note.Kind == link.Note_GIVE {
		c.arrived = append(c.arrived, shipment{s, note.Tickets, records})
		c.wake.signal()
	}
	c.ask()
}

// room returns how many more records, and how many bytes, the client may be sent.
func (c *consumer) room() (records, bytes int) {
	bytes = int(c.x.budget.size/4) - c.heldBytes
	if c.x.refusal != nil || c.finished || bytes <= 0 {
		return 0, 0
	}
	return int(min(c.limit-c.sent, uint64(maxHeld-len(c.held)))), bytes
}

// ask sends a WANT, if the consumer lacks records and waits for no answer.
func (c *consumer) ask() {
	records, bytes := c.room()
	queued := 0
	for _, s := range c.arrived {
		records -= len(s.tickets)
		queued += s.records.Len() + len(s.tickets)*RecordOverhead
	}
	bytes -= queued
	if c.asked != nil || records <= 0 || bytes <= 0 || queued >= BatchBytes {
		return
	}
	p := c.x.plan
	for range p.nodes {
		c.turn = (c.turn + 1) % len(p.nodes)
		s := c.x.calls[p.nodes[c.turn]]
		if s != nil && s.state == open && !c.parked[s] {
			c.asked = s
			s.send(&link.Note{
				Kind: link.Note_WANT, Consumer: c.id, Place: uint32(p.first + c.place), Count: uint32(records), Bytes: uint32(min(bytes, BatchBytes)),
			})
			return
		}
	}
}

// forget drops what came by a session that has ended. The other end takes it all back.
func (c *consumer) forget(s *session) {
	c.arrived = slices.DeleteFunc(c.arrived, func(arrived shipment) bool { return arrived.session == s })
	delete(c.parked, s)
	if c.asked == s {
		c.asked = nil
	}
	c.ask()
}

// take acts on a request.
func (c *consumer) take(_ context.Context, request *api.ConsumeRequest) error {
	c.x.mu.Lock()
	defer c.x.mu.Unlock()
	if c.x.consumers[c.id] == nil {
		return nil
	}
	err := c.acknowledge(request.Acknowledged)
	c.limit = max(c.limit, request.Limit)
	c.ask()
	c.wake.signal()
	return err
}

func (c *consumer) acknowledge(ranges []*api.Range) error {
	done := map[*session][]uint64{}
	defer func() {
		for s, tickets := range done {
			s.send(&link.Note{Kind: link.Note_DONE, Consumer: c.id, Tickets: tickets})
		}
	}()
	place := &c.x.places[c.place]
	place.account(time.Now())
	for _, r := range ranges {
		if r.First > r.End || r.End > c.sent {
			return status.Errorf(codes.InvalidArgument, "cannot acknowledge records from %d up to %d: %d have been sent", r.First, r.End, c.sent)
		}
		for number := r.First; number < r.End; number++ {
			receipt, held := c.held[number]
			if !held {
				return status.Errorf(codes.InvalidArgument, "record %d is acknowledged twice", number)
			}
			delete(c.held, number)
			c.heldBytes -= receipt.cost
			done[receipt.session] = append(done[receipt.session], receipt.ticket)
			place.now.records++
			c.x.totals.acknowledged++
		}
	}
	return nil
}

// finish notes that the client has closed its side.
func (c *consumer) finish() {
	c.x.mu.Lock()
	defer c.x.mu.Unlock()
	c.finished = true
	c.wake.signal()
}

// response is as for a producer.
func (c *consumer) response() (r any, end error) {
	x := c.x
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.consumers[c.id] == nil:
		return nil, nil
	case !c.greeted:
		c.greeted = true
		return &api.ConsumeResponse{Place: &api.Place{Subtask: uint32(x.plan.first + c.place), Node: x.node.Name(), Bound: x.plan.bound()}}, nil
	case c.finished:
		return nil, io.EOF
	case x.refusal != nil && len(c.held) == 0:
		return nil, x.refusal
	}
	return c.deliver(), nil
}

// deliver returns the next response, whose records the client holds from now on, or nil.
func (c *consumer) deliver() any {
	count, bytes := c.room()
	if count == 0 || len(c.arrived) == 0 {
		return nil
	}
	now := time.Now()
	c.x.places[c.place].account(now)
	front, costs := c.arrived[0].cut(count, bytes)
	if len(c.arrived[0].tickets) == 0 {
		c.arrived = slices.Delete(c.arrived, 0, 1)
	}
	for i, cost := range costs {
		c.held[c.sent] = receipt{front.session, front.tickets[i], cost, now}
		c.sent++
		c.heldBytes += cost
	}
	c.stalled = 0
	c.ask()
	return front.records
}

// heldFor returns how long the client has had its oldest record.
func (c *consumer) heldFor(now time.Time) time.Duration {
	for ; c.oldest < c.sent; c.oldest++ {
		if r, held := c.held[c.oldest]; held {
			return now.Sub(r.since)
		}
	}
	return 0
}

// look is called every tick.
func (c *consumer) look(now time.Time) {
	x := c.x
	if c.heldFor(now) > x.plan.timeout {
		x.totals.timeouts++
		x.log.Warn("a consumer has held a record for too long, and counts as lost", "subtask", x.plan.first+c.place, "timeout", x.plan.timeout)
		c.evict(status.Errorf(codes.DeadlineExceeded,
			"a record was not acknowledged within the exchange's timeout of %v, so it will be delivered again", x.plan.timeout))
		return
	}
	if x.plan.bound() || len(c.arrived) == 0 {
		return
	}
	c.stalled++
	if c.stalled > 1 { // so for a whole tick
		for _, s := range c.arrived {
			s.session.send(&link.Note{Kind: link.Note_BACK, Consumer: c.id, Tickets: s.tickets})
		}
		c.arrived, c.stalled = nil, 0
		c.ask()
	}
}

func (c *consumer) leave(reason error) {
	c.x.mu.Lock()
	defer c.x.mu.Unlock()
	c.evict(reason)
}

// evict ends the stream, and frees its place. The producers' nodes take its records back.
func (c *consumer) evict(reason error) {
	x := c.x
	c.cancel(reason)
	if x.consumers[c.id] == nil {
		return
	}
	delete(x.consumers, c.id)
	x.left.signal()
	x.places[c.place].seat(nil, time.Now())
	for _, s := range x.calls {
		if s.state == open {
			s.send(&link.Note{Kind: link.Note_GONE, Consumer: c.id})
		}
	}
	c.arrived, c.held = nil, nil
}
