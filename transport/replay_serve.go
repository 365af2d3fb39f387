package transport

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/disk"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const (
	// maxNotes bounds the requests that wait to be served. Those beyond it are asked again.
	maxNotes = 1024
	// replayOpenTimeout is how long a channel waits for the input that asked for it, which
	// was open then.
	replayOpenTimeout = 10 * time.Second
)

// replays are the kept outputs that a node is serving. Each is one output of the core, with a
// channel for each consumer that has asked, for as long as it has any.
type replays struct {
	notes chan note

	mu  sync.Mutex // held while one is opened
	all map[store.Key]*replay
}

type note struct {
	from string
	data []byte
}

type replay struct {
	*send.Output
	manifest *store.Manifest
	disk     *disk.Spill
}

// hear is called on event loops.
func (rs *replays) hear(from string, data []byte) {
	select {
	case rs.notes <- note{from, bytes.Clone(data)}:
	default:
	}
}

func (rs *replays) stop(exchange string, attempt uint64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for key, r := range rs.all {
		if key.Exchange == exchange && key.Attempt == attempt {
			r.Abort(fault.Errorf(ErrNotKept, "it has been released"))
		}
	}
}

func (n *Node) readNotes() {
	for {
		select {
		case m := <-n.replays.notes:
			n.readNote(m)
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) readNote(m note) {
	var r request
	switch {
	case json.Unmarshal(m.data, &r) != nil || !wire.ValidName(r.Exchange) || r.Alias < firstAlias || r.Alias > wire.MaxIndex:
		n.logger.Warn("a request for a kept output makes no sense", "peer", m.from)
	case r.Refusal != "":
		n.refused(m.from, &r)
	default:
		if err := n.serveAll(m.from, &r); err != nil {
			n.refuse(m.from, r, err)
		}
	}
}

// serveAll serves what it can of a request. The input goes on asking for the rest, unless there
// is an error.
func (n *Node) serveAll(to string, r *request) error {
	if n.dir == nil {
		return fault.Errorf(ErrNotKept, "node %q has no SpillDir", n.name)
	}
	for _, producer := range n.dir.Producers(r.Exchange, r.Attempt, r.Consumer) {
		if !r.Sources.has(producer) {
			return fault.Errorf(ErrMismatch, "node %q also keeps the output of producer %d for consumer %d, and the replay has no source for it", n.name, producer, r.Consumer)
		}
	}
	for _, p := range r.Producers {
		switch err := n.serve(to, r, p); {
		case err == nil, errors.Is(err, store.ErrNotYet), errors.Is(err, ErrMemory), errors.Is(err, ErrClosed):
			// These pass, and the input goes on asking until its OpenTimeout.
		default:
			return fmt.Errorf("producer %d on node %q: %w", p.Subtask, n.name, err)
		}
	}
	return nil
}

func (n *Node) serve(to string, r *request, p position) (err error) {
	rs, key := &n.replays, store.Key{Exchange: r.Exchange, Attempt: r.Attempt, Subtask: p.Subtask}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	out := rs.all[key]
	if out == nil || out.Over() {
		maps.DeleteFunc(rs.all, func(_ store.Key, r *replay) bool { return r.Over() })
		if out, err = n.startReplay(key); err != nil {
			return err
		}
		rs.all[key] = out
		defer out.Settle()
	}
	if err := r.Sources.within(out.manifest.Producers); err != nil {
		return err
	}
	channels := out.manifest.Channels
	switch i := slices.IndexFunc(channels, func(c store.Channel) bool { return c.Consumer == r.Consumer }); {
	case i < 0:
		return fault.Errorf(ErrMismatch, "consumer %d is not one of the %d that it was written for", r.Consumer, len(channels))
	case p.Skip > channels[i].Records:
		return fault.Errorf(ErrMismatch, "consumer %d skips %d records, and only %d were written for it", r.Consumer, p.Skip, channels[i].Records)
	default:
		out.Serve(fault.Endpoint{Node: to, Subtask: r.Alias}, string(out.manifest.Routing), func(ch send.Channel) send.Lane {
			return out.disk.Replay(ch, store.Start(i, p.Skip))
		})
		return nil
	}
}

func (n *Node) startReplay(key store.Key) (*replay, error) {
	log, m, err := n.dir.Replay(key)
	if err != nil {
		return nil, err
	}
	if m.BufferSize > n.bufferSize || Compression(m.Codec) > Zstd || len(m.Routing) > wire.MaxText {
		log.Close()
		return nil, fault.Errorf(ErrMismatch, "it was written with buffers of %d bytes and compression %d, which a node with buffers of %d bytes cannot send", m.BufferSize, m.Codec, n.bufferSize)
	}
	d := n.newSpill(log, 0)
	out, err := n.core.OpenOutput(send.Config{
		Exchange: key.Exchange, Subtask: key.Subtask, Attempt: key.Attempt, Codec: codec.ID(m.Codec),
		OpenTimeout: replayOpenTimeout, Disk: d,
	}, nil, n.pool)
	return &replay{out, m, d}, err
}
