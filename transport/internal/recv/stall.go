package recv

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// pacing is the part of an Input that notices a consumer which has slowed down. The node's timer does
// that, since the consumer's goroutine may be stuck.
type pacing struct {
	awaySince time.Duration // it was last given something to do
	overdue   work.Alarm
	kept      bool // its producers keep their records, and so can take them back
	behind    bool // they have been told that its queue is far too long
}

// expectReturn starts timing a consumer that has something to do.
func (in *Input) expectReturn(w *work.List) {
	in.awaySince = w.Now
	in.overdue.Set(w, w.Now+in.lender.Patience(0))
}

func (in *Input) checkReturn(w *work.List) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.over() || in.idleSince != 0 {
		return
	}
	if at := in.awaySince + in.lender.Patience(uint64(in.current.records)); at > w.Now {
		in.overdue.Set(w, at)
		return
	}
	in.setStalled(w, true)
	in.settle(w)
}

func (in *Input) setStalled(w *work.List, stalled bool) {
	if in.over() {
		return
	}
	in.lender.Stall(stalled)
	if !in.kept || in.behind == in.lender.Behind() {
		return
	}
	in.behind = !in.behind
	for ch := range in.channels {
		ch.news &^= wire.MarkBehind
		if in.behind {
			ch.news |= wire.MarkBehind
		}
		ch.mark(w, now)
	}
}

// noteKept follows the first frame that its producer keeps.
func (in *Input) noteKept(w *work.List) {
	in.kept = true
	in.expectReturn(w)
}

// handBack drops up to so many of the channel's last records, as far as they have not been begun, and
// tells the producer how many.
func (ch *channel) handBack(w *work.List, most uint64) {
	if ch.arrival == broken {
		return
	}
	from, records := ch.lastRecords(most)
	if records > 0 {
		ch.dropRuns(w, from)
		s := ch.side()
		s.toCome, s.handedBack = 0, s.handedBack+records
	}
	ch.news |= wire.MarkHandedBack
	ch.mark(w, now)
}

// dropRuns takes the channel's runs out of the queue from a place on, and has the rest close up.
func (ch *channel) dropRuns(w *work.List, from int) {
	in, kept, next := ch.account.in, from, 0
	for i := from; i < in.queue.Len(); i++ {
		if it := in.queue.At(i); it.ch == ch && it.kind == aRun {
			in.repay(w, it)
			it.release()
		} else {
			*in.queue.At(kept) = *it
			kept++
		}
		for ; next < in.markers.Len() && in.markers.At(next).after <= in.popped+uint64(i+1); next++ {
			m := in.markers.At(next)
			m.after = min(m.after, in.popped+uint64(kept))
		}
	}
	for in.queue.Len() > kept {
		in.queue.PopBack()
	}
	for _, a := range in.accounts {
		a.tail = 0
	}
}

// lastRecords returns the place in the queue from which on the channel's items are whole records, as
// many as there are up to a limit. The last may have more fragments to come.
func (ch *channel) lastRecords(most uint64) (from int, records uint64) {
	q := &ch.account.in.queue
	from = q.Len()
	for i := from - 1; i >= 0; i-- {
		it := q.At(i)
		if it.ch != ch || it.kind != aRun || it.total > 0 && !it.first {
			continue
		}
		begun := uint64(max(it.records, 1))
		if records+begun > most {
			break
		}
		from, records = i, records+begun
	}
	return from, records
}

// takeHandedBack returns the count for the channel's next mark.
func (ch *channel) takeHandedBack() (records uint64) {
	if s := ch.siding; s != nil && s.handedBack > 0 {
		records, s.handedBack = s.handedBack, 0
		ch.tidy()
	}
	return records
}
