package inbound

import (
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// maxRuns bounds what an input remembers of the order of unconfirmed records.
	maxRuns = 1 << 14
	// markCost spaces the marks of a busy exchange, for each of its channels on the node.
	markCost = 40 * time.Microsecond
)

// confirmer is the part of an Input that counts what has been read. For a consumer that
// defers confirming, it maps "the oldest n records" back to their channels.
type confirmer struct {
	runs                 fifo.Queue[run]
	delivered, confirmed uint64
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
	for in.delivered -= records; records > 0 && in.runs.Len() > 0; {
		last := in.runs.Back()
		n := min(records, last.records)
		if last.records, last.at, records = last.records-n, last.at-n, records-n; last.records+last.earlier > 0 {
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
		case r.ch.is(settled):
		case i < maxRuns/2 || last[r.ch] == i:
			r.earlier += earlier[r.ch]
			in.runs.Push(r)
		default:
			earlier[r.ch] += r.earlier + r.records
		}
	}
}

// confirmRead confirms the current item, unless the consumer does that. The producer of a
// run is told so. Those of mixed records are too many to tell, unless they have asked.
func (in *Input) confirmRead(w *work.List) {
	c := &in.current
	if in.cfg.DeferConfirm {
		if in.runs.Len() >= maxRuns+2*in.unsettled {
			in.thinRuns()
		}
		return
	}
	in.confirmed += uint64(c.Records)
	if ch := c.ch; ch != nil && c.Records > 0 {
		ch.confirmed = ch.taken
		ch.markConfirmed(w)
	}
	if c.uncounted {
		c.account.tally(w, c.Data)
	}
	for _, ch := range c.from {
		ch.confirmed = ch.taken
		if ch.flags |= unmarked; ch.is(watched) {
			ch.markConfirmed(w)
		}
	}
}

// A tally is mixed records of one channel that have been read, and not yet added to its own
// counts. An account's tallies stay in the cache where its channels would not.
type tally struct{ records, bytes uint32 }

func (a *account) tally(w *work.List, data []byte) {
	if a.freshBytes += len(data); a.freshBytes > 1<<30 {
		a.freshBytes = len(data)
		for ch := range a.in.channels {
			ch.fold()
		}
	}
	fresh, watching := a.fresh, a.in.watching
	for at := 0; at < len(data); {
		_, end := framing.Short(data, at)
		if end > len(data) {
			end = framing.End(data, at)
		}
		tag := framing.Tag(data, end)
		fresh[tag].records++
		fresh[tag].bytes += uint32(end - at)
		if at = end + framing.TagSize; watching && a.channels[tag].is(watched) {
			a.channels[tag].markConfirmed(w)
		}
	}
}

// fold brings the channel's counts up to date.
func (ch *channel) fold() {
	if t := &ch.account.fresh[ch.tag]; t.records > 0 && ch.account.channels[ch.tag] == ch {
		ch.taken, ch.confirmed, ch.bytes = ch.taken+uint64(t.records), ch.confirmed+uint64(t.records), ch.bytes+uint64(t.bytes)
		*t, ch.flags = tally{}, ch.flags|unmarked
	}
}

func (ch *channel) markConfirmed(w *work.List) {
	if ch.is(watched) && ch.confirmed == ch.taken {
		ch.mark(w, soon)
	} else {
		ch.mark(w, later)
	}
}

// markAll tells the producers of mixed records what is confirmed: when the input has gone
// quiet, and otherwise the more rarely the more channels there are.
func (in *Input) markAll(w *work.List) {
	quiet := in.delivered == in.reviewed
	in.reviewed = in.delivered
	period := min(time.Duration(in.unsettled)*time.Duration(in.place.Crowd.Size.Load())*markCost, 30*time.Second)
	// Inputs that opened together take turns, since all their marks at once would stall the node.
	phase := period / 64 * time.Duration(in.cfg.Subtask%64*37%64)
	due := period == 0 || (w.Now+phase)/period != (in.markedAt+phase)/period
	if in.marked == in.confirmed && !in.watching || !quiet && !due {
		return
	}
	in.marked, in.markedAt, in.watching = in.confirmed, w.Now, false
	for ch := range in.channels {
		ch.fold()
		if ch.eventsHere == 0 { // a producer that waits for records to be confirmed asks again
			ch.flags &^= watched
		}
		if in.watching = in.watching || ch.is(watched); ch.is(unmarked) {
			ch.mark(w, later)
		}
	}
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
		ch.confirmed += r.earlier + r.records - short
		switch r.earlier, r.records = 0, short; {
		case ch.is(settled):
		case in.confirmed == in.delivered && in.queue.Len() == 0:
			ch.mark(w, now) // the producer may have nothing else to wait for
		default:
			ch.markConfirmed(w)
		}
		if ch.settleUp(w); short > 0 {
			break
		}
		in.runs.Pop()
	}
	return nil
}

// settleUp acknowledges the end of a channel once all of it is confirmed.
func (ch *channel) settleUp(w *work.List) {
	a, in := ch.account, ch.account.in
	if !ch.is(finished) || ch.is(settled) || ch.confirmed < ch.taken && !ch.is(closed|broken) {
		return
	}
	if ch.flags |= settled; !ch.is(broken) {
		ch.flags |= toDone
		ch.mark(w, in.awaitedReport())
	}
	in.unsettled--
	a.unsettled--
	ch.reuseTag()
	a.forget()
}

// freeTag notes that no more records with the channel's tag are in the queue.
func (ch *channel) freeTag() {
	ch.flags |= drained
	ch.reuseTag()
}

func (ch *channel) reuseTag() {
	if a := ch.account; ch.is(settled) && ch.is(drained) && !a.inlet.Solo {
		ch.fold()
		if a.channels[ch.tag], a.freeTags = nil, append(a.freeTags, ch.tag); ch.is(diverted) {
			a.diverted--
		}
	}
}
