package credit

import (
	"cmp"
	"time"
)

// A Backlog describes a producer, in order to bound what it has written and not yet sent. Each of
// its queues may hold two fifths of the latency, at the rate at which that has been draining.
type Backlog struct {
	Latency    time.Duration // zero for the default
	BufferSize int
	Memory     int // bytes that its queues may take
	RunAhead   int // bytes that each may hold, in place of a bound in time; or zero
	Channels   int
}

// A Share is the part of an account that falls to each of its channels. One of many producers has
// a low rate of its own however fast its consumers are, so it may also go by that.
type Share struct {
	Records  uint64 // of the window
	Channels uint64 // that share it
}

// Unbound returns the bound on the records that any consumer may take.
func (b Backlog) Unbound(drain Rate) Amount { return b.bound(drain, minBacklog, 0, b.bytes()) }

// Channel returns the bound on what waits for one consumer. One that has stopped may fill only a
// part of the memory.
func (b Backlog) Channel(drain Rate, s Share) Amount {
	if b.Channels > 1 {
		b.Memory /= 2
	}
	return b.bound(drain, min(max(minBacklog, b.Channels), wideBacklog), s.Records, b.bytes())
}

// Trunk returns the bound on what waits for so many consumers together, in frames of the given
// size.
func (b Backlog) Trunk(drain Rate, s Share, consumers, frame int) Amount {
	least := int(min(max(wideBacklog, drain.In(MaxLatency/2)), frameBacklog))
	bytes := min(max(trunkBytes/int(max(s.Channels, 1)), frame/2), b.bytes())
	return b.bound(drain, least, s.Records*uint64(consumers), bytes)
}

// Unopened is Trunk while none of its consumers is there, so that all their records wait together.
func (b Backlog) Unopened(drain Rate, consumers int) Amount {
	return b.bound(drain, minBacklog*max(consumers, min(b.Channels, wideBacklog/minBacklog)), 0, b.bytes()*consumers)
}

func (b Backlog) bytes() int { return max(scaled(backlogBytes, b.Latency), b.BufferSize) }

func (b Backlog) bound(drain Rate, least int, share uint64, bytes int) Amount {
	bytes = min(bytes, b.Memory)
	if b.RunAhead > 0 {
		return Amount{uint64(max(b.RunAhead, bytes)), manyRecords}
	}
	records := max(drain.In(cmp.Or(b.Latency, MinLatency)*2/5), share*2/5)
	return Amount{uint64(bytes), max(min(records, manyRecords), uint64(scaled(least, b.Latency)))}
}
