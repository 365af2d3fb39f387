package balance

import (
	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// KeptBuffers is the minimum of each channel's share for unconfirmed records.
const KeptBuffers = 2

// A Keeper keeps a channel's unbound records until they are confirmed. It copies them into a share
// of its own: slices of the output's chunks would let one slow consumer pin them all.
type Keeper struct {
	Arena *memory.Arena

	size int // of a buffer
	kept queue.Queue
	tail memory.Tail
	full bool
	told wire.EventType // the last notice since it was given records
}

// NewKeeper returns a keeper that takes the share over.
func NewKeeper(share *buffer.Share, bufferSize int) *Keeper {
	return &Keeper{Arena: memory.NewArena(share, bufferSize, nil, nil), size: bufferSize}
}

// Records returns how many it keeps.
func (k *Keeper) Records() int { return k.kept.Records }

// Full reports whether it has refused records, and none has been confirmed since.
func (k *Keeper) Full() bool { return k.full }

// copies reports whether keeping s means copying it. A large record has its memory to itself, and a
// rerouted one has been copied before.
func copies(s *queue.Segment) bool { return !s.Page.Large() && !s.Rerouted }

// Admit reports whether size bytes of s can be kept. A quarter of the share is allowed for what is
// lost between frames.
func (k *Keeper) Admit(s *queue.Segment, size int) bool {
	k.full = copies(s) && k.kept.Len() > 0 && k.kept.Bytes+size > max(k.Arena.Limit()*3/4, 1)*k.size
	return !k.full
}

// Keep notes s as unconfirmed, and returns the segment to send in its place.
func (k *Keeper) Keep(s queue.Segment) queue.Segment {
	if copies(&s) {
		data, page := k.tail.Add(k.Arena, len(s.Data), k.size)
		copy(data, s.Data)
		s.Page.Release()
		s.Data, s.Page = data, page.Retain()
	}
	s.Page.Retain()
	k.kept.Add(s)
	k.told = 0
	return s
}

// Confirm drops the oldest n records.
func (k *Keeper) Confirm(n int) {
	if n > 0 {
		k.full = false
		if k.told == wire.EventWindowFull {
			k.told = 0 // to say so again if it is still full
		}
	}
	for q := &k.kept; n > 0 && q.Len() > 0; {
		size, records := len(q.Front().Data), int(q.Front().Records)
		if n < records {
			size, records = framing.Cut(q.Front().Data, size, n)
		}
		q.Cut(size, records).Page.Release()
		n -= records
	}
}

// Reroute puts the unconfirmed records back at the head of the unbound ones, and returns how many
// they are.
func (k *Keeper) Reroute(unbound *queue.Queue) int {
	records := k.kept.Records
	unbound.Count(records, k.kept.Bytes)
	for i := k.kept.Len() - 1; i >= 0; i-- {
		s := *k.kept.At(i)
		s.Rerouted = true
		unbound.PushFront(s)
	}
	k.kept, k.told, k.full = queue.Queue{}, 0, false
	return records
}

// Notice returns the event that tells a consumer with unconfirmed records why it gets no more, or
// nil if it has none or knows.
func (k *Keeper) Notice(why wire.EventType) *wire.Event {
	if k.kept.Records == 0 || k.told == why {
		return nil
	}
	k.told = why
	return &wire.Event{Type: why}
}

// Close drops the records, and gives the share up.
func (k *Keeper) Close() {
	k.kept.Drop()
	k.tail.Drop()
	k.Arena.Close()
}
