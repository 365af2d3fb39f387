package transport

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/recv"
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
// A producer that has not finished has the input's OpenTimeout to do so. Any number of inputs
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

// A request asks a node for channels of its kept outputs. It travels as a note, and comes back
// with a refusal if one of them cannot be had.
//
// The input that asks is known on the wire by a random subtask, its alias. So a channel that was
// opened for one input, from one position, can never meet that input's replacement.
type request struct {
	Exchange  string     `json:"exchange"`
	Attempt   uint64     `json:"attempt"`
	Consumer  int        `json:"consumer"`
	Alias     int        `json:"alias"`
	Sources   span       `json:"sources"`
	Producers []position `json:"producers,omitempty"`
	Refusal   string     `json:"refusal,omitempty"`
	Cause     int        `json:"cause,omitempty"` // of the refusal, in refusalCauses
}

// A span is the producers that an input has sources for, on any nodes.
type span struct {
	First int  `json:"first"`
	Count int  `json:"count"`
	All   bool `json:"all"` // it takes them for all that the exchange has
}

func (s span) has(producer int) bool { return producer >= s.First && producer-s.First < s.Count }

// within refuses a span that does not fit an exchange of so many producers. Zero is not known.
func (s span) within(producers int) error {
	switch {
	case producers == 0:
	case s.Count > producers-s.First:
		return fault.Errorf(ErrMismatch, "the exchange has %d producers, and the replay has %d sources from producer %d on", producers, s.Count, s.First)
	case s.All && s.Count < producers:
		return fault.Errorf(ErrMismatch, "the exchange has %d producers, and the replay has only %d sources; "+
			"list them all, or set InputConfig.Producers if the others write nothing for this consumer", producers, s.Count)
	}
	return nil
}

type position struct {
	Subtask int    `json:"subtask"`
	Skip    uint64 `json:"skip"`
}

var refusalCauses = []error{ErrAborted, ErrNotKept, ErrDisk, ErrMismatch}

const (
	firstAlias = 1 << 30
	// maxPositions keeps a request within a note.
	maxPositions = 64
	// A request is repeated for the producers that have not come, at lengthening intervals.
	firstRetry, lastRetry = 20 * time.Millisecond, 320 * time.Millisecond
)

// askers are a node's inputs that replay, by alias.
type askers struct {
	mu  sync.Mutex
	all map[int]*asker
}

type asker struct {
	request
	sources []Source
	core    *recv.Input
	closed  chan struct{}
}

func (as *askers) find(alias int) *asker {
	as.mu.Lock()
	defer as.mu.Unlock()
	return as.all[alias]
}

// newAsker returns nil unless the input replays. It then changes cfg to what the core is to know.
func (n *Node) newAsker(cfg *InputConfig, sources []Source) (*asker, error) {
	switch {
	case len(sources) == 0:
		return nil, nil
	case cfg.Elastic || cfg.Producers != 0 && cfg.Producers != len(sources):
		return nil, invalid("there are %d sources, and there must be one for each of the input's fixed producers", len(sources))
	}
	listed := span{First: cfg.FirstProducer, Count: len(sources), All: cfg.Producers == 0 && cfg.FirstProducer == 0}
	cfg.Producers = len(sources)
	a := &asker{
		request: request{Exchange: cfg.Exchange, Attempt: cfg.Attempt, Consumer: cfg.Subtask, Alias: firstAlias + rand.IntN(firstAlias), Sources: listed},
		sources: slices.Clone(sources), closed: make(chan struct{}),
	}
	for i := range a.sources {
		s := &a.sources[i]
		if s.Node = n.resolve(Endpoint{Node: s.Node}).Node; !wire.ValidName(s.Node) {
			return nil, badName("node", s.Node)
		}
	}
	err := cfg.check()
	cfg.Subtask = a.Alias
	return a, err
}

// startAsking goes on until the input has met its producers or is over. It returns what ends it.
func (n *Node) startAsking(a *asker, core *recv.Input) (stop func()) {
	a.core = core
	n.askers.mu.Lock()
	n.askers.all[a.Alias] = a
	n.askers.mu.Unlock()
	done := make(chan struct{})
	go func() {
		defer close(done)
		n.keepAsking(a)
	}()
	return sync.OnceFunc(func() {
		close(a.closed)
		<-done
		n.askers.mu.Lock()
		defer n.askers.mu.Unlock()
		delete(n.askers.all, a.Alias)
	})
}

func (n *Node) keepAsking(a *asker) {
	watched := map[string]bool{n.name: true} // or there would be no reason to dial
	for _, s := range a.sources {
		if !watched[s.Node] {
			watched[s.Node] = true
			n.core.Links.Watch(s.Node, 1)
			defer n.core.Links.Watch(s.Node, -1)
		}
	}
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		missing := map[string][]position{}
		for _, i := range a.core.Missing() {
			s := a.sources[i]
			missing[s.Node] = append(missing[s.Node], position{a.Sources.First + i, s.Skip})
		}
		if len(missing) == 0 {
			return
		}
		for keeper, positions := range missing {
			r := a.request
			for r.Producers = range slices.Chunk(positions, maxPositions) {
				n.core.Note(keeper, r.encode())
			}
		}
		select {
		case <-time.After(pause):
		case <-a.closed:
			return
		}
	}
}

func (r *request) encode() []byte {
	data, _ := json.Marshal(r) // it has nothing that could fail
	return data
}

// refuse sends a request back.
func (n *Node) refuse(to string, r request, err error) {
	r.Producers, r.Refusal = nil, err.Error()
	r.Refusal = r.Refusal[:min(len(r.Refusal), wire.MaxText)]
	r.Cause = max(slices.IndexFunc(refusalCauses, func(cause error) bool { return errors.Is(err, cause) }), 0)
	n.core.Note(to, r.encode())
}

// refused fails the input whose request has come back.
func (n *Node) refused(by string, r *request) {
	if a := n.askers.find(r.Alias); a != nil && slices.ContainsFunc(a.sources, func(s Source) bool { return s.Node == by }) {
		cause := ErrAborted
		if uint(r.Cause) < uint(len(refusalCauses)) {
			cause = refusalCauses[r.Cause]
		}
		a.core.Abort(&refusal{wire.Printable(r.Refusal), cause})
	}
}

type refusal struct {
	text  string
	cause error
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.cause }

// shown gives an input's snapshot the subtask that its user knows.
func (n *Node) shown(s recv.Stats) InputStats {
	if s.Subtask >= firstAlias {
		if a := n.askers.find(s.Subtask); a != nil {
			s.Subtask = a.Consumer
		}
	}
	return inputStats(s)
}
