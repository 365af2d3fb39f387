package recv

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/memory"
)

// backing is the part of an Input that keeps memory behind its credit. While records are lent where
// they have arrived, that memory is reserved and never touched.
type backing struct {
	read, backedAt         uint64 // bytes, now and when memory was last asked for
	arena                  *memory.Arena
	tail                   memory.Tail
	reserved, mostReserved int    // buffers that the arena is sure of, and has ever been
	stale                  uint64 // the items before this place in the queue were there at the last chores
}

// back has the pool set aside as much memory as the input has use for, and tells the lender what
// that can hold.
func (in *Input) back() {
	l, size := &in.lender, uint64(in.env.BufferSize)
	l.Crowd, l.Missing = int(in.place.Crowd.Size.Load()), in.missing > 0
	in.backedAt = in.read
	var want uint64
	if len(in.accounts) > 0 {
		var rtt time.Duration
		for _, a := range in.accounts {
			a.RTT = a.from.link.RTT()
			rtt = max(rtt, a.RTT)
		}
		want = min(l.Wants(rtt, in.asideBytes, in.read), uint64(in.arena.Limit()/2)*size)
	}
	// What has been granted stays backed, also after the share has shrunk.
	want = max(want, l.Outstanding())
	in.reserved = in.arena.Reserve(max(2*int((want+size-1)/size)-1+in.arena.Pinned(), MinBuffers))
	in.mostReserved = max(in.mostReserved, in.reserved)
	in.tellMemory()
}

// tellMemory counts on half of the memory: frames are packed one after another, and one that does
// not fit starts the next buffer.
func (in *Input) tellMemory() {
	usable := in.reserved - in.arena.Pinned()
	capacity := uint64(max(usable+1, 0) / 2 * in.env.BufferSize)
	in.lender.SetMemory(capacity-min(capacity, in.asideBytes), usable > 0)
}

// trim gives back what has gone unused since the last call.
func (in *Input) trim() {
	in.tail.Drop()
	in.arena.Trim()
	if in.reviewed == in.delivered {
		for _, a := range in.accounts {
			a.spare = nil
		}
	}
}

// Shed gives back what memory the input has no use for just now. Any goroutine may call it.
func (in *Input) Shed() {
	w := in.lock()
	defer in.unlock(w)
	if !in.over() {
		in.trim()
		in.trim()
		in.read = 0
		in.back()
	}
}

// Stuck reports whether a channel waits for memory, which only Chores may free.
func (in *Input) Stuck() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.lender.Waiting()
}
