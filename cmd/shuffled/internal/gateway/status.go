package gateway

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
)

// totals are an exchange's counts on one node.
type totals struct{ produced, acknowledged, redelivered, timeouts uint64 }

// Status describes the node's part in each standing exchange.
func (g *Gateway) Status() (all []admin.StandingStatus) {
	if g == nil {
		return nil
	}
	exchanges := *g.exchanges.Load()
	for _, name := range slices.Sorted(maps.Keys(exchanges)) {
		all = append(all, exchanges[name].status())
	}
	return all
}

func (x *exchange) status() admin.StandingStatus {
	x.mu.Lock()
	defer x.mu.Unlock()
	p, now := x.plan, time.Now()
	s := admin.StandingStatus{
		Exchange: x.name, Route: p.route, Producers: len(x.producers), Consumers: len(x.consumers),
		Produced: x.totals.produced, Acknowledged: x.totals.acknowledged, Redelivered: x.totals.redelivered, Timeouts: x.totals.timeouts,
	}
	for producer := range x.producers {
		s.Kept += producer.held
	}
	for i := range x.lanes {
		s.Waiting += len(x.lanes[i].waiting)
	}
	for subtask, node := range p.places {
		var place admin.PlaceStatus
		own := node == x.node.Name()
		if own {
			place = x.places[subtask-p.first].status(now)
		}
		place.Subtask, place.Node = subtask, node
		if p.bound() {
			place.Waiting = len(x.lanes[subtask].waiting)
		}
		if own || place.Waiting > 0 {
			s.Places = append(s.Places, place)
			s.Rate += place.Rate
		}
	}
	for _, peer := range p.nodes {
		if call := x.calls[peer]; call != nil && call.state == mismatched {
			s.Notes = append(s.Notes, fmt.Sprintf("node %s gets no records from node %s, since their configs differ: one has %s, and the other %s",
				x.node.Name(), peer, p.routing, call.mismatch))
		}
	}
	return s
}

func (p *place) status(now time.Time) admin.PlaceStatus {
	c := p.consumer
	if c == nil {
		return admin.PlaceStatus{Records: p.now.records}
	}
	p.account(now)
	then := p.past[0]
	watched := max(now.Sub(then.at), time.Second).Seconds()
	return admin.PlaceStatus{
		Client: c.client, Records: p.now.records, Rate: float64(p.now.records-then.records) / watched,
		Watched: watched, Busy: (p.now.busy - then.busy).Seconds() / watched, Holding: len(c.held), HeldFor: c.heldFor(now).Seconds(),
	}
}
