// Package replay brings consumers and kept outputs together. An input asks the nodes that keep its
// producers' outputs (ask.go), by notes (request.go), and those open ordinary channels to it
// (serve.go). Reading the files, and whose turn that is, are left to package disk.
package replay

import (
	"encoding/json"
	"log/slog"
	"sync"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/disk"
	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// Config describes a node to its [Service].
type Config struct {
	Name   string
	Pool   *buffer.Pool
	Dir    *store.Dir // nil if it keeps nothing
	Logger *slog.Logger
	Random func() uint64
	// MaxChannels bounds those that are open to any one other node.
	MaxChannels int
	// Peers returns the nodes that it has addresses for.
	Peers func() []string
}

// A Service is both ends of a node's replays. Its methods are safe for concurrent use.
type Service struct {
	cfg  Config
	node *node.Node
	server

	askersMu sync.Mutex
	askers   map[int]*Asker // by alias
}

// New returns a service for a node, whose notes must go to Hear.
func New(cfg Config, n *node.Node) *Service {
	s := &Service{cfg: cfg, node: n, askers: map[int]*Asker{}}
	s.bufferSize = cfg.Pool.Stats().Size
	s.library = disk.NewLibrary(cfg.Pool)
	s.places = buffer.NewPool(maxOutputs*outputBuffers*int64(s.bufferSize), s.bufferSize)
	s.outputs, s.waiting = map[store.Key]*output{}, map[note]bool{}
	return s
}

func (s *Service) read(n note) {
	var r request
	err := json.Unmarshal([]byte(n.text), &r)
	switch {
	case err != nil || !wire.ValidName(r.Exchange) || r.Alias < firstAlias || r.Alias > wire.MaxIndex:
		s.cfg.Logger.Warn("a request for a kept output makes no sense", "peer", n.from)
	case r.Answer == noAnswer:
		s.answer(n.from, r)
	default:
		if a := s.asker(r.Alias); a != nil {
			a.hear(n.from, &r)
		}
	}
}
