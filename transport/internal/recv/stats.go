package recv

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
)

// Stats is a snapshot of an input. Package transport documents the fields.
type Stats struct {
	Exchange             string
	Subtask              int
	Attempt              uint64
	EventTime            int64
	Records, Confirmed   uint64
	Rate                 float64
	Buffers, BufferLimit int
	Idle, Aligning       time.Duration
	Channels             []ChannelStats
}

// ChannelStats is a snapshot of the consumer's end of a channel.
type ChannelStats struct {
	Other                             fault.Endpoint
	Local, Open, Awaited, Idle        bool
	EventTime                         int64
	Records, Confirmed, Bytes, Frames uint64
	Credit, Backlog                   credit.Amount
}

// Stats returns a snapshot of the input, with or without its channels. Any goroutine may call it.
func (in *Input) Stats(channels bool) Stats {
	now := in.env.Clock.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	s := Stats{
		Exchange: in.cfg.Exchange, Subtask: in.cfg.Subtask, Records: in.delivered, Confirmed: in.confirmed,
		Rate: in.lender.Rate(), Idle: in.idle, Buffers: in.arena.Held(), BufferLimit: in.arena.Limit(),
		Attempt: in.cfg.Attempt, EventTime: in.times.Told(), Aligning: in.aligning,
	}
	if in.alignedAt != 0 {
		s.Aligning += max(now-in.alignedAt, 0)
	}
	if in.idleSince != 0 {
		s.Idle += max(now-in.idleSince, 0)
	}
	if !channels {
		return s
	}
	backlogs := in.backlogs()
	s.Channels = make([]ChannelStats, 0, in.unsettled)
	for ch := range in.channels {
		a, q, read := ch.account, backlogs[ch], ch.count()
		sharers, reached := uint64(len(a.channels)), ch.time.Time()
		if ch.stops&early != 0 {
			reached = align.NoTime
		}
		s.Channels = append(s.Channels, ChannelStats{
			Other: ch.origin.From, Local: a.from.local, Open: ch.arrival == arriving && !ch.closed,
			Awaited: in.idleSince != 0 && !in.gated && ch.arrival == arriving && !ch.blocked(),
			Records: read.records + q.Records, Confirmed: ch.confirmedRecords(), Bytes: read.bytes + q.Bytes,
			Frames: ch.detail().frames + (a.lists+sharers-1)/sharers, Credit: a.Ledger.Available(), Backlog: q,
			EventTime: reached, Idle: ch.time.Idle(),
		})
	}
	return s
}

// items yields the current item and all that wait.
func (in *Input) items(yield func(*item) bool) {
	each := func(q *fifo.Queue[item]) bool {
		for i := range q.Len() {
			if !yield(q.At(i)) {
				return false
			}
		}
		return true
	}
	if in.current.account != nil && !yield(&in.current.item) || !each(&in.queue) {
		return
	}
	for ch := range in.channels {
		if ch.siding != nil && !each(&ch.siding.queue) {
			return
		}
	}
}

// backlogs adds up what each channel has that is not yet read, which nothing counts as it arrives.
func (in *Input) backlogs() map[*channel]credit.Amount {
	sums := map[*channel]credit.Amount{}
	add := func(ch *channel, bytes int, records uint32) {
		sums[ch] = sums[ch].Plus(credit.Amount{Bytes: uint64(bytes), Records: uint64(records)})
	}
	for it := range in.items {
		switch {
		case it.list != nil:
			for _, p := range it.list.places {
				add(it.account.channels[p.Tag()], framing.Size(p.Size()), 1)
			}
		case it.total == 0:
			add(it.ch, len(it.data), it.records)
		case it.first:
			add(it.ch, len(it.data), 1)
		default:
			add(it.ch, len(it.data), 0)
		}
	}
	return sums
}
