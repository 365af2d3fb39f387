package outbound

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
)

// Stats is a snapshot of an output. Package transport documents the fields.
type Stats struct {
	Exchange                     string
	Subtask                      int
	Records, Confirmed, Rerouted uint64
	Backlog                      credit.Amount
	Buffers, BufferLimit         int
	Blocked                      Blocked
	Spilled                      uint64
	OnDisk                       int64
	Channels                     []ChannelStats
}

// ChannelStats is a snapshot of the producer's end of a channel.
type ChannelStats struct {
	Other                             fault.Endpoint
	Local, Open, Awaited              bool
	Records, Confirmed, Bytes, Frames uint64
	Credit, Backlog                   credit.Amount
	Blocked                           Blocked
}

// Stats returns a snapshot of the output, with or without its channels. Any goroutine may
// call it.
func (o *Output) Stats(channels bool) Stats {
	now := o.env.Clock.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	s := Stats{
		Exchange: o.cfg.Exchange, Subtask: o.cfg.Subtask,
		Records: o.written, Confirmed: o.confirmed, Rerouted: o.rerouted, Backlog: o.queued,
		Buffers: o.arena.Held(), BufferLimit: o.arena.Limit(), Blocked: o.stall.read(now),
	}
	for i := 0; o.cfg.Reroute && i < len(o.channels); i++ {
		if side := o.channels[i].side; side != nil && side.keeper != nil {
			s.Buffers, s.BufferLimit = s.Buffers+side.keeper.arena.Held(), s.BufferLimit+side.keeper.arena.Limit()
		}
	}
	if d := o.disk; d != nil {
		s.Spilled, s.OnDisk = d.spilled, d.log.Used()
	}
	if !channels {
		return s
	}
	s.Channels = make([]ChannelStats, len(o.channels))
	for i, ch := range o.channels {
		s.Channels[i] = ch.stats(now)
	}
	for _, t := range o.trunks {
		t.addQueued(s.Channels)
	}
	return s
}

func (ch *channel) stats(now time.Duration) ChannelStats {
	t, o := ch.trunk, ch.trunk.out
	ch = ch.counted()
	s := ChannelStats{
		Other: ch.to(), Local: t.node == o.env.Name, Open: ch.state == open && !ch.is(ending),
		Records: t.past.records + ch.records, Confirmed: t.past.confirmed + ch.confirmed, Bytes: t.past.bytes + ch.bytes,
		Frames: (t.frames + uint64(len(t.channels)) - 1) / uint64(len(t.channels)), Blocked: t.stall.read(now), Awaited: o.stalledOn == &t.queue,
	}
	if ch.state == open {
		s.Credit = ch.account.Shown()
	}
	if t.tallies != nil {
		s.Frames, s.Blocked = s.Frames+t.tallies[ch.slot].frames, s.Blocked.plus(t.tallies[ch.slot].blocked)
	}
	if side := ch.side; side != nil {
		s.Frames, s.Blocked, s.Backlog = s.Frames+side.frames, s.Blocked.plus(side.stall.read(now)), side.queue.amount()
		s.Awaited = s.Awaited || o.stalledOn == &side.queue
	}
	return s
}

// addQueued adds to each channel's backlog its part of the trunk's.
func (t *trunk) addQueued(all []ChannelStats) {
	add := func(ch *channel, bytes int, records int32) {
		if ch.index >= 0 {
			all[ch.index].Backlog.Bytes += uint64(bytes)
			all[ch.index].Backlog.Records += uint64(records)
		}
	}
	for i := range t.queue.Len() {
		switch s := t.queue.At(i); {
		case s.kind == aBundle:
			for at := 0; at < len(s.data); {
				end := framing.End(s.data, at)
				add(&t.channels[framing.Tag(s.data, end)], end-at, 1)
				at = end + framing.TagSize
			}
		case s.target != nil:
			add(s.target, len(s.data), s.records)
		case s.hasRecords():
			for slot := range t.channels {
				add(&t.channels[slot], len(s.data), s.records)
			}
		}
	}
}
