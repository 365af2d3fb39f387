package inbound

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
)

// Stats is a snapshot of an input. Package transport documents the fields.
type Stats struct {
	Exchange             string
	Subtask              int
	Records, Confirmed   uint64
	Rate                 float64
	Buffers, BufferLimit int
	Idle                 time.Duration
	Channels             []ChannelStats
}

// ChannelStats is a snapshot of the consumer's end of a channel.
type ChannelStats struct {
	Other                             fault.Endpoint
	Local, Open, Awaited              bool
	Records, Confirmed, Bytes, Frames uint64
	Credit, Backlog                   credit.Amount
}

// Stats returns a snapshot of the input, with or without its channels. Any goroutine may
// call it.
func (in *Input) Stats(channels bool) Stats {
	now := in.env.Clock.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	s := Stats{
		Exchange: in.cfg.Exchange, Subtask: in.cfg.Subtask, Records: in.delivered, Confirmed: in.confirmed,
		Rate: in.lender.Rate(), Idle: in.idle, Buffers: in.arena.Held(), BufferLimit: in.arena.Limit(),
	}
	if in.idleSince != 0 {
		s.Idle += max(now-in.idleSince, 0)
	}
	if !channels {
		return s
	}
	queued, reading := in.queued(), map[*channel]credit.Amount{}
	in.current.count(reading)
	s.Channels = make([]ChannelStats, 0, in.unsettled)
	for ch := range in.channels {
		ch.fold()
		q, r := queued[ch], reading[ch]
		if in.current.uncounted {
			q, r = credit.Amount{Bytes: q.Bytes + r.Bytes, Records: q.Records + r.Records}, credit.Amount{}
		}
		s.Channels = append(s.Channels, ChannelStats{
			Other: ch.origin.From, Local: ch.account.inlet.Local(), Open: !ch.is(ended | closed | broken),
			Awaited: in.idleSince != 0 && !in.gated && !ch.is(ended|broken) && !ch.blocked(),
			Records: ch.taken + q.Records, Confirmed: ch.confirmed, Bytes: ch.bytes + q.Bytes,
			Frames: uint64(ch.frames) + (ch.account.dealt+uint64(len(ch.account.channels))-1)/uint64(len(ch.account.channels)), Credit: ch.account.Ledger.Available(),
			Backlog: credit.Amount{Bytes: q.Bytes + r.Bytes, Records: q.Records + r.Records},
		})
	}
	return s
}

// queued adds up what each channel has waiting, which nothing counts as it arrives.
func (in *Input) queued() map[*channel]credit.Amount {
	sums := map[*channel]credit.Amount{}
	for i := range in.queue.Len() {
		in.queue.At(i).count(sums)
	}
	for ch := range in.channels {
		for i := 0; ch.siding != nil && i < ch.siding.queue.Len(); i++ {
			ch.siding.queue.At(i).count(sums)
		}
	}
	return sums
}

func (it *item) count(sums map[*channel]credit.Amount) {
	add := func(ch *channel, bytes int, records uint32) {
		sums[ch] = credit.Amount{Bytes: sums[ch].Bytes + uint64(bytes), Records: sums[ch].Records + uint64(records)}
	}
	switch {
	case it.Kind == dispatch.ItemMixed:
	case it.Total == 0:
		add(it.ch, len(it.Data), it.Records)
		return
	case it.Flag: // the first fragment of a record
		add(it.ch, len(it.Data), 1)
		return
	default:
		add(it.ch, len(it.Data), 0)
		return
	}
	for at := 0; at < len(it.Data); {
		end := framing.End(it.Data, at)
		if end+framing.TagSize > len(it.Data) {
			return
		}
		add(it.account.channels[framing.Tag(it.Data, end)], end-at, 1)
		at = end + framing.TagSize
	}
}
