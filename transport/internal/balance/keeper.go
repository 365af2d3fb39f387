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

	size   int // of a buffer
	kept   queue.Queue
	tail   memory.Tail
	full   bool
	recent int            // records that it has been given since the output's last event
	told   wire.EventType // the last notice since it was given records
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
	k.told, k.recent = 0, k.recent+int(s.Records)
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
	k.kept, k.told, k.full, k.recent = queue.Queue{}, 0, false, 0
	return records
}

// Pin says that the records so far must stay with their consumer, since an event follows them.
func (k *Keeper) Pin() { k.recent = 0 }

// Movable returns how many of the last records could go to another consumer.
func (k *Keeper) Movable() int { return min(k.recent, k.kept.Records) }

// TakeBack puts the last n records back at the head of the unbound ones, and pins the rest.
func (k *Keeper) TakeBack(n int, unbound *queue.Queue) {
	k.Pin()
	k.full = k.full && n == 0
	for n > 0 {
		last := k.kept.Back()
		s := *last
		if stay := int(s.Records) - n; stay > 0 {
			size, _ := framing.Cut(s.Data, len(s.Data), stay)
			last.Data, last.Records = s.Data[:size], int32(stay)
			s.Data, s.Records = s.Data[size:], int32(n)
			s.Page.Retain()
		} else {
			k.kept.PopBack()
		}
		k.kept.Count(-int(s.Records), -len(s.Data))
		unbound.Count(int(s.Records), len(s.Data))
		unbound.PushFront(s)
		n -= int(s.Records)
	}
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
