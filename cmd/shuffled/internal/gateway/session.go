package gateway

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway/link"
	"github.com/shuffled/shuffled/transport"
)

// A session is one end of a call from a node with places to a node that may have producers.
// The caller's output has a random even subtask, and the answer has the next, so nothing of an
// earlier session is taken for this one's. Only callers try again.
type session struct {
	peer    string
	subtask int // of this end's output
	end     context.CancelFunc
	wake    bell
	outbox  []*[]byte // of writeNote

	state    sessionState
	ticks    int               // for which it has been unanswered or cut off
	mismatch string            // the peer's routing, in state mismatched
	takers   map[uint64]*taker // at the end that was called, by consumer
}

type sessionState uint8

const (
	calling sessionState = iota
	open
	mismatched
	ended
)

func (s *session) hears(from transport.Endpoint) bool { return from.Subtask == s.subtask^1 }

func (s *session) send(note *link.Note, parcels ...parcel) {
	if s.state != ended {
		s.outbox = append(s.outbox, writeNote(note, parcels))
		s.wake.signal()
	}
}

// overdue counts a tick, and reports whether the session is to be given up.
func (s *session) overdue(connected bool) bool {
	limit, waiting := downTicks, !connected
	if s.state == calling {
		limit, waiting = helloTicks, connected
	}
	if !waiting {
		s.ticks = 0
		return false
	}
	s.ticks++
	return s.ticks >= limit
}

// callAll calls the nodes with which there is no session.
func (x *exchange) callAll() {
	if len(x.places) == 0 || x.closed {
		return
	}
	for _, peer := range x.plan.nodes {
		if x.calls[peer] == nil {
			s := x.newSession(peer, 2*rand.IntN(1<<30))
			x.calls[peer] = s
			s.send(&link.Note{Kind: link.Note_HELLO})
		}
	}
}

func (x *exchange) answer(caller transport.Endpoint) {
	if x.closed || !slices.Contains(x.plan.nodes, caller.Node) {
		return
	}
	if old := x.answers[caller.Node]; old != nil {
		x.hangUp(old)
	}
	s := x.newSession(caller.Node, caller.Subtask^1)
	s.state, s.takers = open, map[uint64]*taker{}
	x.answers[caller.Node] = s
	s.send(&link.Note{Kind: link.Note_WELCOME, Routing: x.plan.routing})
}

func (x *exchange) newSession(peer string, subtask int) *session {
	ctx, end := context.WithCancel(x.ctx)
	s := &session{peer: peer, subtask: subtask, end: end, wake: newBell()}
	compression := x.plan.compression
	x.writers.Go(func() {
		err := x.writeNotes(ctx, s, compression)
		x.log.Debug("a session has ended", "peer", peer, "cause", err)
		x.mu.Lock()
		defer x.mu.Unlock()
		x.hangUp(s)
	})
	return s
}

// hangUp ends a session. The peer hears of it through the transport.
func (x *exchange) hangUp(s *session) {
	if s.state == ended {
		return
	}
	s.state, s.outbox = ended, nil
	s.end()
	if x.calls[s.peer] == s {
		delete(x.calls, s.peer)
		for _, c := range x.consumers {
			c.forget(s)
		}
		return
	}
	delete(x.answers, s.peer)
	x.dismiss(s)
}

// writeNotes owns a session's output. The outbox is bounded by what clients may hold.
func (x *exchange) writeNotes(ctx context.Context, s *session, compression transport.Compression) error {
	out, err := x.node.OpenOutput(ctx, transport.OutputConfig{
		Exchange: x.channelName(), Subtask: s.subtask, To: []transport.Endpoint{{Node: s.peer}},
		Compression: compression, Ready: s.wake, OpenTimeout: -1,
	})
	if err != nil {
		return err
	}
	defer out.Close()
	for out.Err() == nil {
		x.mu.Lock()
		notes, last := s.outbox, x.closed
		s.outbox = nil
		answered := s.state != calling
		x.mu.Unlock()
		for _, note := range notes {
			write := func() error { return out.Give(0, *note, func() { buffers.Put(note) }) }
			if err := s.persist(ctx, write); err != nil {
				return err
			}
		}
		switch {
		case last && answered:
			return s.persist(ctx, func() error { return out.Finish(ctx) })
		case last:
			return nil
		case len(notes) == 0: // otherwise a write may have taken the signal
			if err := s.wake.wait(ctx); err != nil {
				return err
			}
		}
	}
	return out.Err()
}

// persist repeats a call of the output for as long as that would block.
func (s *session) persist(ctx context.Context, call func() error) error {
	for {
		if err := call(); !errors.Is(err, transport.ErrWouldBlock) {
			return err
		}
		if err := s.wake.wait(ctx); err != nil {
			return err
		}
	}
}
