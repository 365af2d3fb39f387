package gateway

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
)

// samples is for how many seconds back a place remembers its consumer's progress.
const samples = 10

// A place is a seat for one consumer.
type place struct {
	consumer *consumer // nil if it is empty
	now      progress
	past     []progress // of this consumer, a second apart and the oldest first
}

// progress is a place's counts up to some time.
type progress struct {
	at      time.Time
	records uint64        // acknowledged
	busy    time.Duration // spent holding some
}

// findPlace returns the empty place that a new consumer is to have, among the node's.
func (x *exchange) findPlace(first *api.ConsumeRequest) (int, error) {
	if x.refusal != nil {
		return 0, x.refusal
	}
	if len(first.Token) > maxToken {
		return 0, status.Errorf(codes.InvalidArgument, "the token has %d bytes, and the limit is %d", len(first.Token), maxToken)
	}
	for _, c := range x.consumers {
		if c.token != "" && c.token == first.Token {
			c.evict(status.Error(codes.Aborted, "a newer stream has the same token"))
		}
	}
	p, node := x.plan, x.node.Name()
	if first.Subtask == nil {
		free := slices.IndexFunc(x.places, func(p place) bool { return p.consumer == nil })
		if free < 0 {
			return 0, status.Errorf(codes.ResourceExhausted, "exchange %q has no free place on node %q, which has %d in all", x.name, node, p.count)
		}
		return free, nil
	}
	switch subtask := int64(*first.Subtask); {
	case subtask >= int64(len(p.places)):
		return 0, status.Errorf(codes.OutOfRange, "exchange %q has places 0 to %d, and no place %d", x.name, len(p.places)-1, subtask)
	case p.places[subtask] != node:
		return 0, status.Errorf(codes.FailedPrecondition, "place %d of exchange %q is on node %q, and this is node %q", subtask, x.name, p.places[subtask], node)
	case x.places[int(subtask)-p.first].consumer != nil:
		return 0, status.Errorf(codes.AlreadyExists, "place %d of exchange %q is taken", subtask, x.name)
	default:
		return int(subtask) - p.first, nil
	}
}

// seat gives the place to a consumer, or with nil empties it.
func (p *place) seat(c *consumer, now time.Time) {
	p.account(now)
	p.consumer, p.past = c, []progress{p.now}
}

// account brings the counts up to now. Call it before what the consumer holds changes.
func (p *place) account(now time.Time) {
	if p.consumer != nil && len(p.consumer.held) > 0 {
		p.now.busy += now.Sub(p.now.at)
	}
	p.now.at = now
}

func (p *place) sample(now time.Time) {
	if p.consumer != nil && now.Sub(p.past[len(p.past)-1].at) >= time.Second {
		p.account(now)
		p.past = append(p.past[max(len(p.past)-samples+1, 0):], p.now)
	}
}
