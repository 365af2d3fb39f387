package gateway

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// A budget is the memory in which a node keeps its producers' records, for all exchanges.
type budget struct {
	size int64
	used atomic.Int64
}

// allowance returns how much any one producer may hold: as much as is still free. So one alone
// gets half, and however many are stuck, some is left for the next.
func (b *budget) allowance() int {
	return int(min(minWindow+max(b.size-b.used.Load(), 0), maxWindow))
}

// A producer is one Produce stream. Its exchange's lock guards it.
type producer struct {
	x      *exchange
	cancel context.CancelCauseFunc
	wake   bell // for respond
	room   bell // for admit

	received uint64   // records so far
	waiting  int      // of those, how many no consumer has had
	out      int      // copies that consumers have now
	held     int      // the cost of those that are not done
	done     []uint64 // numbers that it has yet to be told of
	finished bool     // it sends no more

	lead, window int
	toldLimit    uint64
	toldWindow   int
}

// An entry is a record from when it is admitted until it is done.
type entry struct {
	record          mem.Buffer // encoded
	producer        *producer
	number          uint64
	cost            int
	admitted        time.Time
	ungiven, undone int // copies
}

func (x *exchange) addProducer(cancel context.CancelCauseFunc) (*producer, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.refusal != nil {
		return nil, x.refusal
	}
	p := &producer{x: x, cancel: cancel, wake: newBell(), room: newBell(), lead: firstLead, window: minWindow}
	x.producers[p] = struct{}{}
	return p, nil
}

// take admits a request's records, waiting for room as often as need be.
func (p *producer) take(ctx context.Context, request *produceRequest) error {
	for records := request.records; len(records) > 0; {
		admitted, err := p.admit(records)
		if err != nil {
			return err
		}
		clear(records[:admitted])
		records = records[admitted:]
		if len(records) > 0 {
			if err := p.room.wait(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// admit queues as many of the records as there is room for.
func (p *producer) admit(records []mem.Buffer) (admitted int, err error) {
	x, now := p.x, time.Now()
	x.mu.Lock()
	defer x.mu.Unlock()
	defer p.wake.signal()
	var stirred []*lane
	defer func() {
		for _, l := range stirred {
			l.serve()
		}
	}()
	r := new(api.Record)
	for i, encoded := range records {
		// Acknowledgements that a client leaves unread take its room too.
		if x.refusal != nil || !p.present() || p.held+len(p.done)*RecordOverhead >= x.budget.allowance() {
			return i, nil
		}
		if err := viewRecord(encoded.ReadOnlyData(), r); err != nil {
			return i, err
		}
		lanes, err := x.lanesFor(r, p.received)
		if err != nil {
			return i, err
		}
		e := &entry{producer: p, record: encoded, number: p.received, admitted: now, ungiven: len(lanes), undone: len(lanes)}
		e.cost = Cost(r) + (len(lanes)-1)*RecordOverhead
		p.received++
		p.waiting++
		p.hold(e.cost)
		x.nextTicket++
		x.totals.produced++
		for i := range lanes {
			l := &lanes[i]
			if len(l.waiting) == 0 {
				stirred = append(stirred, l)
			}
			l.waiting = append(l.waiting, parcel{ticket: x.nextTicket, entry: e, repeat: r.Redelivered})
		}
	}
	return len(records), nil
}

// lanesFor routes a record.
func (x *exchange) lanesFor(r *api.Record, number uint64) ([]lane, error) {
	if err := CheckSize(r); err != nil {
		return nil, status.Errorf(codes.ResourceExhausted, "record %d: %v", number, err)
	}
	switch x.plan.route {
	case config.RouteKey:
		key := r.Key
		if key == nil {
			key = r.Value
		}
		_, place, err := x.plan.placement.Locate(key)
		if err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "record %d: %v", number, err)
		}
		return x.lanes[place : place+1], nil
	case config.RouteRebalance:
		place := x.turn
		x.turn = (place + 1) % len(x.lanes)
		return x.lanes[place : place+1], nil
	}
	return x.lanes, nil
}

func (p *producer) present() bool {
	_, present := p.x.producers[p]
	return present
}

func (p *producer) hold(cost int) {
	p.held += cost
	p.x.budget.used.Add(int64(cost))
}

// given counts a copy of a record that leaves for the first time.
func (e *entry) given(now time.Time) {
	e.ungiven--
	if e.ungiven > 0 {
		return
	}
	p := e.producer
	p.lead = nextLead(p.lead, p.waiting, e.number, now.Sub(e.admitted))
	p.waiting--
	p.wake.signal()
}

// nextLead returns a producer's lead once one of its waiting records has left. The lead doubles
// in a round trip while records leave promptly. It shrinks when they are late and the producer
// is pressing, the faster the later they are: by every fourth record, and at most by each.
func nextLead(lead, waiting int, number uint64, waited time.Duration) int {
	switch lateness := uint64(waited / targetWait); {
	case lateness == 0:
		return min(lead+1, maxLead)
	case 2*waiting >= lead && number%4 < lateness:
		return max(lead-1, minLead)
	}
	return lead
}

// acknowledged counts a copy of a record that a consumer has done with.
func (e *entry) acknowledged() {
	e.undone--
	if e.undone > 0 {
		return
	}
	p := e.producer
	e.record.Free()
	p.hold(-e.cost)
	p.done = append(p.done, e.number)
	p.wake.signal()
}

// finish notes that the client has closed its side.
func (p *producer) finish() {
	p.x.mu.Lock()
	defer p.x.mu.Unlock()
	p.finished = true
	p.wake.signal()
}

// response returns what the client is to be told now, if anything, and an error if the stream
// is then to end. That is io.EOF for OK.
func (p *producer) response() (r any, end error) {
	x := p.x
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.refusal != nil && p.out == 0:
		end = x.refusal
	case p.finished && p.held == 0:
		end = io.EOF
	}
	// The window opens only as it is used, or many idle clients could each send a whole one.
	p.window = min(max(p.window, 2*p.held+minWindow), x.budget.allowance())
	limit := p.received - uint64(p.waiting) + uint64(p.lead)
	if len(p.done) == 0 && limit == p.toldLimit && p.window == p.toldWindow {
		return nil, end
	}
	r = &api.ProduceResponse{Acknowledged: rangesOf(p.done), Limit: limit, Window: uint64(p.window)}
	p.done, p.toldLimit, p.toldWindow = nil, limit, p.window
	p.room.signal()
	return r, end
}

// rangesOf sorts numbers, and returns them as ranges.
func rangesOf(numbers []uint64) (ranges []*api.Range) {
	slices.Sort(numbers)
	for _, n := range numbers {
		if last := len(ranges) - 1; last >= 0 && ranges[last].End == n {
			ranges[last].End++
		} else {
			ranges = append(ranges, &api.Range{First: n, End: n + 1})
		}
	}
	return ranges
}

func (p *producer) leave(reason error) {
	p.x.mu.Lock()
	defer p.x.mu.Unlock()
	p.evict(reason)
}

// evict ends the stream, and forgets its records. The client still has them.
func (p *producer) evict(reason error) {
	x := p.x
	p.cancel(reason)
	delete(x.producers, p)
	x.left.signal()
	if p.held == 0 {
		return
	}
	p.hold(-p.held)
	own := func(parcel parcel) bool { return parcel.entry.producer == p }
	for i := range x.lanes {
		x.lanes[i].waiting = slices.DeleteFunc(x.lanes[i].waiting, own)
	}
	for t := range x.takers() {
		maps.DeleteFunc(t.out, func(_ uint64, parcel parcel) bool { return own(parcel) })
	}
}
