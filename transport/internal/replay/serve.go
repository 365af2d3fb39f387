package replay

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/disk"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// maxNotes bounds the requests that wait to be served. Those beyond it are asked again.
	maxNotes = 1024
	// maxOutputs bounds the kept outputs that have channels at one time. The rest are asked for again.
	maxOutputs = 1 << 16
	// outputBuffers is what each takes of server.places.
	outputBuffers = 2
	// openTimeout is how long a channel waits for the input that asked for it, which was open then.
	openTimeout = 10 * time.Second
)

// A server is the part of a Service that opens channels of kept outputs. It reads its notes on one
// goroutine, which ends when there are none.
type server struct {
	bufferSize int
	library    *disk.Library
	// places has the outputs' shares. They take no buffer, since all that they send is in the
	// library's memory, so it only counts them.
	places *buffer.Pool

	mu      sync.Mutex
	outputs map[store.Key]*output
	notes   fifo.Queue[note] // the first is being read
	waiting map[note]bool    // the same
}

type note struct{ from, text string }

// An output is a kept one that has a channel for each consumer that has asked, for as long as it has any.
type output struct {
	*send.Output
	manifest *store.Manifest
	disk     *disk.Replay
}

// Hear takes a note. It does not wait.
func (s *Service) Hear(from string, data []byte) {
	n := note{from, string(data)}
	w := s.node.Clock.Begin()
	defer w.Finish()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting[n] || s.notes.Len() == maxNotes {
		return
	}
	s.waiting[n] = true
	s.notes.Push(n)
	if s.notes.Len() == 1 {
		w.Go(work.Func(s.readNotes))
	}
}

func (s *Service) readNotes(*work.List) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.notes.Len() > 0 {
		n := *s.notes.Front()
		s.mu.Unlock()
		s.read(n)
		s.mu.Lock()
		delete(s.waiting, s.notes.Pop())
	}
}

// Stop fails those who are reading one attempt of an exchange, since it is being released.
func (s *Service) Stop(exchange string, attempt uint64) {
	s.mu.Lock()
	outputs := slices.Collect(maps.Values(s.outputs))
	s.mu.Unlock()
	for _, o := range outputs {
		if o.manifest.Exchange == exchange && o.manifest.Attempt == attempt {
			o.Abort(fault.Errorf(store.ErrNotKept, "it has been released"))
		}
	}
}

var errInquire = errors.New("the other nodes have yet to be asked")

// answer serves a request, and sends it back unless channels are all that it needs.
func (s *Service) answer(to string, r request) {
	switch err := s.serveAll(to, &r); {
	case errors.Is(err, errInquire):
		r.Answer = inquire
	case errors.Is(err, fault.ErrLimit):
		r.refuse(err)
		r.Answer = busy
	case err != nil:
		r.refuse(err)
	case len(r.Producers) == 0:
		r.Answer = noOthers
	default:
		return
	}
	r.Producers = nil
	s.node.Note(to, r.encode())
}

// serveAll serves what it can of a request. The input goes on asking for the rest, unless there
// is an error.
func (s *Service) serveAll(to string, r *request) error {
	name, dir := s.cfg.Name, s.cfg.Dir
	switch {
	case dir == nil && len(r.Producers) == 0:
		return nil
	case dir == nil:
		return fault.Errorf(store.ErrNotKept, "node %q has no SpillDir", name)
	}
	for _, producer := range dir.Producers(r.Exchange, r.Attempt, r.Consumer) {
		if !r.Sources.has(producer) {
			return fault.Errorf(fault.ErrMismatch, "node %q keeps the output of producer %d for consumer %d, and the replay has no source for it", name, producer, r.Consumer)
		}
	}
	for _, p := range r.Producers {
		switch err := s.serve(to, r, p); {
		case err == nil, errors.Is(err, store.ErrNotYet), errors.Is(err, buffer.ErrMemory), errors.Is(err, fault.ErrClosed):
			// These pass, and the input goes on asking until its OpenTimeout.
		default:
			return fmt.Errorf("producer %d on node %q: %w", p.Subtask, name, err)
		}
	}
	return nil
}

func (s *Service) serve(to string, r *request, p position) error {
	if to != s.cfg.Name && s.library.Channels(to) >= s.cfg.MaxChannels {
		return fault.Errorf(fault.ErrLimit, "it replays at most %d channels to one peer at a time", s.cfg.MaxChannels)
	}
	key := store.Key{Exchange: r.Exchange, Attempt: r.Attempt, Subtask: p.Subtask}
	s.mu.Lock()
	o := s.outputs[key]
	s.mu.Unlock()
	if o == nil || o.Over() {
		started, err := s.start(key)
		if err != nil {
			return err
		}
		o = started
		defer o.Settle()
	}
	m := o.manifest
	if err := r.Sources.within(m.Producers); err != nil {
		return err
	}
	switch i := slices.IndexFunc(m.Channels, func(c store.Channel) bool { return c.Consumer == r.Consumer }); {
	case i < 0:
		return fault.Errorf(fault.ErrMismatch, "consumer %d is not one of the %d that it was written for", r.Consumer, len(m.Channels))
	case p.Skip > m.Channels[i].Records:
		return fault.Errorf(fault.ErrMismatch, "consumer %d skips %d records, and only %d were written for it", r.Consumer, p.Skip, m.Channels[i].Records)
	case r.Sources.Count < m.Producers && !r.Inquired:
		return errInquire
	default:
		consumer := fault.Endpoint{Node: to, Subtask: r.Alias}
		o.Serve(consumer, string(m.Routing), func(ch send.Channel) send.Lane { return o.disk.Serve(ch, consumer, store.Start(i, p.Skip)) })
		return nil
	}
}

func (s *Service) start(key store.Key) (*output, error) {
	log, m, err := s.cfg.Dir.Replay(key)
	if err != nil {
		return nil, err
	}
	if m.BufferSize > s.bufferSize || codec.ID(m.Codec) > codec.Zstd || len(m.Routing) > wire.MaxText {
		return nil, fault.Errorf(fault.ErrMismatch, "it was written with buffers of %d bytes and compression %d, which a node with buffers of %d bytes cannot send", m.BufferSize, m.Codec, s.bufferSize)
	}
	o := &output{manifest: m}
	o.disk = s.library.Replay(log, work.Func(func(*work.List) { s.forget(o) }))
	o.Output, err = s.node.OpenOutput(send.Config{
		Exchange: key.Exchange, Subtask: key.Subtask, Attempt: key.Attempt, Producers: m.Producers, Codec: codec.ID(m.Codec),
		OpenTimeout: openTimeout, Disk: o.disk,
	}, nil, s.places)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !o.Over() {
		s.outputs[key] = o
	}
	return o, nil
}

func (s *Service) forget(o *output) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if key := o.manifest.Key; s.outputs[key] == o {
		delete(s.outputs, key)
	}
}
