package send

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/queue"
)

// Stats is a snapshot of an output. Package transport documents the fields.
type Stats struct {
	Exchange                     string
	Subtask                      int
	Attempt                      uint64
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
		Exchange: o.cfg.Exchange, Subtask: o.cfg.Subtask, Attempt: o.cfg.Attempt,
		Records: o.written, Confirmed: o.confirmed, Rerouted: o.rerouted, Backlog: o.queued,
		Buffers: o.arena.Held(), BufferLimit: o.arena.Limit(), Blocked: o.stall.read(now),
	}
	for i := 0; o.cfg.Reroute && i < len(o.channels); i++ {
		if k := o.channels[i].keeper(); k != nil {
			s.Buffers, s.BufferLimit = s.Buffers+k.Arena.Held(), s.BufferLimit+k.Arena.Limit()
		}
	}
	if o.spill != nil {
		d := o.cfg.Disk.Stats()
		s.Records, s.Spilled, s.OnDisk = s.Records+d.Fed, d.Spilled, d.OnDisk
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

// A past is what a channel had counted in the sides that it has let go of, and in a tally that was full.
type past struct {
	sent    credit.Amount
	frames  uint64
	blocked Blocked
}

func (ch *channel) past() *past {
	t := ch.trunk
	if t.pasts == nil {
		t.pasts = map[uint16]*past{}
	}
	if t.pasts[ch.slot] == nil {
		t.pasts[ch.slot] = new(past)
	}
	return t.pasts[ch.slot]
}

func (ch *channel) stats(now time.Duration) ChannelStats {
	t, o := ch.trunk, ch.trunk.out
	s := ChannelStats{
		Other: ch.to(), Local: t.node == o.env.Name, Open: ch.state == open && ch.ending == notEnding,
		Records: ch.sent().Records, Confirmed: ch.confirmed, Bytes: ch.sent().Bytes,
		Frames: (t.frames + uint64(len(t.channels)) - 1) / uint64(len(t.channels)), Blocked: t.stall.read(now), Awaited: o.stalledOn == &t.queue,
	}
	if ch.state == open {
		s.Credit = ch.account.available()
	}
	if p := t.pasts[ch.slot]; p != nil {
		s.Frames, s.Blocked = s.Frames+p.frames, s.Blocked.Plus(p.blocked)
	}
	if e := t.earlier; e != nil {
		s.Records, s.Confirmed, s.Bytes = s.Records+e.Records, s.Confirmed+e.Confirmed, s.Bytes+e.Bytes
		s.Frames, s.Blocked = s.Frames+e.Frames, s.Blocked.Plus(e.Blocked)
	}
	if side := ch.side; side != nil {
		s.Frames, s.Blocked, s.Backlog = s.Frames+side.frames, s.Blocked.Plus(side.stall.read(now)), side.queue.Amount()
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
		case s.Kind == queue.Bundle:
			for at := 0; at < len(s.Data); {
				size, slot := framing.Head(s.Data, at)
				add(&t.channels[slot], framing.Size(size), 1)
				at += framing.HeadSize + size
			}
		case s.Target != nil:
			add(targetOf(s), len(s.Data), s.Records)
		case s.HasRecords():
			for slot := range t.channels {
				add(&t.channels[slot], len(s.Data), s.Records)
			}
		}
	}
}
