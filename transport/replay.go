package transport

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/replay"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// A Source says where one producer's output is kept, and where in it to begin.
type Source struct {
	// Node is the one that keeps it. Empty stands for the consumer's own.
	Node string
	// Skip is how many of that producer's records the consumer has had. The events before
	// the last of them are left out too.
	Skip uint64
}

// OpenReplay opens an input that reads outputs which are kept (see [Keep]). There is a source
// for each producer, in order. They must be all that the exchange has, unless cfg.Producers or
// cfg.FirstProducer says that the consumer has only some. If they are too few, the input fails
// with [ErrMismatch].
//
// The input waits for producers to finish, until none has come for its OpenTimeout. Any number of inputs
// may read the same consumer's records, on any nodes, one after another or at once.
func (n *Node) OpenReplay(ctx context.Context, cfg InputConfig, sources []Source) (*Input, error) {
	return n.openReplay(ctx, cfg, n.pool, sources)
}

// OpenReplay is [Node.OpenReplay] with the reserved memory.
func (r *Reservation) OpenReplay(ctx context.Context, cfg InputConfig, sources []Source) (*Input, error) {
	return r.node.openReplay(ctx, cfg, reserved{r, ctx}, sources)
}

func (n *Node) openReplay(ctx context.Context, cfg InputConfig, from node.Supply, sources []Source) (*Input, error) {
	if len(sources) == 0 && cfg.Producers != NoProducers {
		return nil, (&Error{Exchange: cfg.Exchange, Subtask: cfg.Subtask}).wrap(invalid("a replay needs a source for each producer"))
	}
	return n.openInput(ctx, cfg, from, sources)
}

// newAsker returns nil unless the input replays. It then changes cfg to what the core is to know.
func (n *Node) newAsker(cfg *InputConfig, sources []Source) (*replay.Asker, error) {
	switch {
	case len(sources) == 0:
		return nil, nil
	case cfg.Elastic || cfg.Producers != 0 && cfg.Producers != len(sources):
		return nil, invalid("there are %d sources, and there must be one for each of the input's fixed producers", len(sources))
	}
	wish := replay.Wish{
		Exchange: cfg.Exchange, Attempt: cfg.Attempt, Consumer: cfg.Subtask,
		First: cfg.FirstProducer, All: cfg.Producers == 0 && cfg.FirstProducer == 0,
	}
	for _, s := range sources {
		s.Node = n.resolve(Endpoint{Node: s.Node}).Node
		if !wire.ValidName(s.Node) {
			return nil, badName("node", s.Node)
		}
		wish.Sources = append(wish.Sources, replay.Source(s))
	}
	cfg.Producers = len(sources)
	err := cfg.check()
	a := n.replays.NewAsker(wish)
	cfg.Subtask = a.Alias
	return a, err
}

func (n *Node) newReplays(maxChannels int) *replay.Service {
	peers := func() []string {
		n.mu.Lock()
		defer n.mu.Unlock()
		return slices.Collect(maps.Keys(n.addrs))
	}
	return replay.New(replay.Config{
		Name: n.name, Pool: n.pool, Dir: n.dir, Logger: n.logger, Random: rand.Uint64, MaxChannels: maxChannels, Peers: peers,
	}, n.core)
}
