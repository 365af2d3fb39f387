package recv

import (
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// confirmer is the part of an Input that counts what has been read. For a consumer that
// defers confirming, it maps "the oldest n records" back to their channels.
type confirmer struct {
	runs                 fifo.Queue[run]
	delivered, confirmed uint64

	watching bool          // some producer has asked for its marks
	reviewed uint64        // delivered at the last chores
	marked   uint64        // confirmed when the marks of all channels were last sent,
	markedAt time.Duration // and when that was
}

// A run is consecutive records from one channel.
type run struct {
	ch      *channel
	records uint64
	at      uint64 // Input.delivered after it
	earlier uint64 // records of runs before it that it stands for too
}

func (in *Input) noteRun(ch *channel, records uint64) {
	in.delivered += records
	if !in.cfg.DeferConfirm || records == 0 {
		return
	}
	if in.runs.Len() > 0 && in.runs.Back().ch == ch {
		in.runs.Back().records += records
		in.runs.Back().at = in.delivered
		return
	}
	in.runs.Push(run{ch: ch, records: records, at: in.delivered})
}

// forgetRuns undoes noteRun for the last records.
func (in *Input) forgetRuns(records uint64) {
	in.delivered -= records
	for records > 0 && in.runs.Len() > 0 {
		last := in.runs.Back()
		n := min(records, last.records)
		last.records, last.at, records = last.records-n, last.at-n, records-n
		if last.records+last.earlier > 0 {
			break
		}
		in.runs.PopBack()
	}
}

// thinRuns keeps only each channel's last run in the newer half. The records of the others
// are confirmed with it, which is late but never wrong.
func (in *Input) thinRuns() {
	last, earlier, count := map[*channel]int{}, map[*channel]uint64{}, in.runs.Len()
	for i := range count {
		last[in.runs.At(i).ch] = i
	}
	for i := range count {
		switch r := in.runs.Pop(); {
		case r.ch.stage == settled:
		case i < maxRuns/2 || last[r.ch] == i:
			r.earlier += earlier[r.ch]
			in.runs.Push(r)
		default:
			earlier[r.ch] += r.earlier + r.records
		}
	}
}

// countRead counts the current item as read, which confirms it unless the consumer does that. The
// producer of a run is told so. Those of a list are too many to tell, unless they have asked.
func (in *Input) countRead(w *work.List) {
	c, counts := &in.current, in.current.account.counts
	if c.list == nil {
		counts[c.ch.tag].records += uint64(c.records)
		counts[c.ch.tag].bytes += uint64(len(c.data))
	} else {
		for _, p := range c.list.places {
			counts[p.Tag()].records++
			counts[p.Tag()].bytes += uint64(framing.RunSize(p.Size()))
		}
	}
	if in.cfg.DeferConfirm {
		if in.runs.Len() >= maxRuns+2*in.unsettled {
			in.thinRuns()
		}
		return
	}
	in.confirmed += uint64(c.records)
	switch {
	case c.list == nil && c.records > 0:
		c.ch.markConfirmed(w)
	case c.list != nil && in.watching:
		for _, p := range c.list.places {
			if ch := c.account.channels[p.Tag()]; ch.watched {
				ch.markConfirmed(w)
			}
		}
	}
}

func (ch *channel) markConfirmed(w *work.List) {
	if ch.watched && ch.confirmedRecords() >= ch.count().records {
		ch.mark(w, soon)
	} else {
		ch.mark(w, later)
	}
}

// markAll tells the producers of listed records what is confirmed: when the input has gone
// quiet, and otherwise when that is due.
func (in *Input) markAll(w *work.List) {
	quiet := in.delivered == in.reviewed
	in.reviewed = in.delivered
	due := marksDue(in.markedAt, w.Now, in.unsettled*int(in.place.Crowd.Size.Load()), in.cfg.Subtask)
	if in.marked == in.confirmed && !in.watching || !quiet && !due {
		return
	}
	in.marked, in.markedAt, in.watching = in.confirmed, w.Now, false
	for ch := range in.channels {
		// A producer that waits for records to be confirmed asks again.
		ch.watched = ch.watched && ch.eventsHere > 0
		in.watching = in.watching || ch.watched
		if ch.told != uint32(ch.confirmedRecords()) {
			ch.mark(w, later)
		}
	}
}

// marksDue reports whether a busy input is to mark all its channels again. It does so the more
// rarely the more channels its exchange has on the node. Inputs that opened together take turns,
// since all their marks at once would stall the node.
func marksDue(last, now time.Duration, channels, subtask int) bool {
	const turns, stride = 64, 37
	period := min(time.Duration(channels)*markCost, longestMarkPeriod)
	phase := period / turns * time.Duration(subtask%turns*stride%turns)
	return period == 0 || (now+phase)/period != (last+phase)/period
}

// Confirm confirms the oldest unconfirmed records. Any goroutine may call it.
func (in *Input) Confirm(records int) error {
	w := in.lock()
	defer in.unlock(w)
	switch {
	case in.err != nil:
		return in.err
	case !in.cfg.DeferConfirm:
		return fault.Errorf(fault.ErrInvalid, "the input confirms records by itself")
	case records < 0 || in.confirmed+uint64(records) > in.delivered:
		return fault.Errorf(fault.ErrInvalid, "%d records cannot be confirmed: %d are waiting", records, in.delivered-in.confirmed)
	}
	in.confirmed += uint64(records)
	for in.runs.Len() > 0 {
		r := in.runs.Front()
		short := r.at - min(r.at, in.confirmed)
		if short > 0 && short >= r.records {
			break
		}
		ch := r.ch
		ch.changeDetail().confirmed += r.earlier + r.records - short
		r.earlier, r.records = 0, short
		switch {
		case ch.stage == settled:
		case in.confirmed == in.delivered && in.queue.Len() == 0:
			ch.mark(w, now) // the producer may have nothing else to wait for
		default:
			ch.markConfirmed(w)
		}
		ch.settleUp(w)
		if short > 0 {
			break
		}
		in.runs.Pop()
	}
	return nil
}

// settleUp acknowledges the end of a channel once all of it is confirmed.
func (ch *channel) settleUp(w *work.List) {
	a, in := ch.account, ch.account.in
	if ch.stage != finished || ch.confirmedRecords() < ch.count().records && !ch.closed && ch.arrival != broken {
		return
	}
	ch.stage = settled
	if ch.arrival != broken {
		ch.news |= wire.MarkDone
		ch.mark(w, in.awaitedReport())
	}
	in.unsettled--
	a.unsettled--
	ch.reuseTag()
	a.forget()
}

// freeTag notes that no more records with the channel's tag are in the queue.
func (ch *channel) freeTag() {
	ch.listed |= outOfQueue
	ch.reuseTag()
}

func (ch *channel) reuseTag() {
	if a := ch.account; ch.stage == settled && ch.listed&outOfQueue != 0 {
		a.channels[ch.tag], a.freeTags = nil, append(a.freeTags, ch.tag)
		ch.list(inDiverted, false, &a.diverted)
	}
}

// warmCounts has the counts of a list's records fetched while the consumer reads those.
func (a *account) warmCounts(places []framing.Place) {
	if framing.Dense(a.counts, len(places)) {
		framing.Warm(a.counts)
		return
	}
	for _, p := range places {
		framing.WarmAt(&a.counts[p.Tag()])
	}
}
