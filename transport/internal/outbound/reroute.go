package outbound

import (
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// keptBuffers is the minimum of each channel's share for unconfirmed records.
const keptBuffers = 2

// A keeper keeps a channel's unbound records until they are confirmed. It copies them into a
// share of its own: slices of the output's chunks would let one slow consumer pin them all.
type keeper struct {
	arena  *memory.Arena
	size   int // of a buffer
	kept   backlog
	tail   *memory.Page
	tailAt int
	full   bool
	told   wire.EventType // the last notice since it was given records
}

// reroutes reports whether losing a consumer is something the output survives.
func (o *Output) reroutes() bool {
	return o.cfg.Reroute && !o.bound && (o.policy != nil || !o.emitted)
}

// copies reports whether keeping s means copying it. A large record has its memory to itself,
// and a rerouted one has been copied before.
func copies(s *segment) bool { return !s.page.Large() && !s.rerouted }

// hasRoom reports whether size bytes of s can be kept. Half of the share is allowed for what
// is lost between frames.
func (k *keeper) hasRoom(s *segment, size int) bool {
	k.full = copies(s) && k.kept.Len() > 0 && k.kept.bytes+size > max(k.arena.Limit()*3/4, 1)*k.size
	return !k.full
}

// keep notes s as unconfirmed, and returns the segment to send in its place.
func (k *keeper) keep(s segment) segment {
	if k == nil {
		return s
	}
	if copies(&s) {
		if k.tail == nil || len(k.tail.Bytes())-k.tailAt < len(s.data) {
			k.tail.Keep(k.tailAt)
			k.tail, k.tailAt = k.arena.Must(k.size), 0
		}
		data := k.tail.Bytes()[k.tailAt:][:len(s.data)]
		k.tailAt += copy(data, s.data)
		s.page.Release()
		s.data, s.page = data, k.tail.Retain()
	}
	s.page.Retain()
	k.kept.push(s)
	k.told = 0
	return s
}

// forget drops the oldest n kept records.
func (k *keeper) forget(n int) {
	if n > 0 {
		k.full = false
		if k.told == wire.EventWindowFull {
			k.told = 0 // to say so again if it is still full
		}
	}
	for q := &k.kept; n > 0 && q.Len() > 0; {
		size, records := len(q.Front().data), int(q.Front().records)
		if n < records {
			size, records = framing.Cut(q.Front().data, size, n)
		}
		q.cut(size, records).page.Release()
		n -= records
	}
}

// reroute puts the unconfirmed records back at the head of the unbound ones.
func (ch *channel) reroute() {
	o, k := ch.trunk.out, ch.side.keeper
	o.rerouted += uint64(k.kept.records)
	o.shared.count(k.kept.records, k.kept.bytes)
	for i := k.kept.Len() - 1; i >= 0; i-- {
		s := *k.kept.At(i)
		s.rerouted = true
		o.shared.PushFront(s)
	}
	k.kept, k.told, k.full = backlog{}, 0, false
}

// notify tells a consumer that has unconfirmed records why it gets no more.
func (ch *channel) notify(w *work.List, why wire.EventType) {
	if k := ch.side.keeper; k.kept.records > 0 && k.told != why && ch.state == open && !ch.is(sealed) {
		k.told = why
		ch.enqueue(segment{kind: anEvent, event: &wire.Event{Type: why}})
		ch.attend(w)
	}
}

// notifyKeepers notifies every channel, and reports whether any record is kept.
func (o *Output) notifyKeepers(w *work.List, why wire.EventType) (kept bool) {
	for i := 0; o.cfg.Reroute && i < len(o.trunks); i++ {
		for ch := range o.trunks[i].sided {
			if k := ch.side.keeper; k != nil {
				ch.notify(w, why)
				kept = kept || k.kept.records > 0
			}
		}
	}
	return kept
}

func (ch *channel) stopKeeping() {
	if ch.side != nil && ch.side.keeper != nil {
		k := ch.side.keeper
		k.kept.drop()
		k.tail.Release()
		k.arena.Close()
		ch.side.keeper = nil
	}
}
