package link

import (
	"github.com/shuffled/shuffled/internal/core/fifo"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// maxRuns bounds what an input remembers of the order of unconfirmed records.
const maxRuns = 1 << 14

// confirmer is the part of an Input that maps "the oldest n records" back to
// their channels, for a consumer that defers confirming.
type confirmer struct {
	runs                 fifo.Queue[run]
	delivered, confirmed uint64
}

// A run is consecutive records from one channel.
type run struct {
	ch      *inChan
	records uint64
	at      uint64 // Input.delivered after it
	upTo    uint64 // inChan.taken after it
}

func (in *Input) noteTaken(ch *inChan, records int) {
	n := uint64(records)
	ch.taken += n
	in.delivered += n
	if !in.cfg.DeferConfirm || n == 0 {
		return
	}
	if in.runs.Len() > 0 && in.runs.Back().ch == ch {
		last := in.runs.Back()
		*last = run{ch, last.records + n, in.delivered, ch.taken}
		return
	}
	if in.runs.Len() >= maxRuns+2*len(in.channels) {
		in.thinRuns()
	}
	in.runs.Push(run{ch, n, in.delivered, ch.taken})
}

// untake undoes noteTaken for the last records of the current frame.
func (in *Input) untake(ch *inChan, records int) {
	n := uint64(records)
	ch.taken -= n
	in.delivered -= n
	if in.runs.Len() > 0 {
		last := in.runs.Back()
		*last = run{ch, last.records - min(n, last.records), in.delivered, ch.taken}
	}
}

// thinRuns keeps only each channel's last run in the newer half. The records of
// the others are confirmed with it, which is late but never wrong.
func (in *Input) thinRuns() {
	last := map[*inChan]uint64{}
	count := in.runs.Len()
	for i := range count {
		r := in.runs.At(i)
		last[r.ch] = r.at
	}
	for i := range count {
		if r := in.runs.Pop(); !r.ch.detached && (i < maxRuns/2 || last[r.ch] == r.at) {
			in.runs.Push(r)
		}
	}
}

// Confirm confirms the oldest unconfirmed records. Any goroutine may call it.
func (in *Input) Confirm(records int) error {
	in.node.lock()
	defer in.node.unlock()
	switch {
	case in.err != nil:
		return in.err
	case !in.cfg.DeferConfirm:
		return errorf(ErrInvalid, "the input confirms records by itself")
	case records < 0 || in.confirmed+uint64(records) > in.delivered:
		return errorf(ErrInvalid, "%d records cannot be confirmed: %d are waiting", records, in.delivered-in.confirmed)
	}
	in.confirmed += uint64(records)
	for in.runs.Len() > 0 {
		r := *in.runs.Front()
		short := r.at - min(r.at, in.confirmed)
		if short > 0 && short >= r.records {
			break
		}
		r.ch.confirmed = max(r.ch.confirmed, r.upTo-short)
		if r.ch.report(); r.ch.confirmed == r.ch.taken && r.ch.queue.Len() == 0 {
			r.ch.peer.flushNow() // the producer may have nothing else to wait for
		}
		r.ch.settleUp()
		if short > 0 {
			break
		}
		in.runs.Pop()
	}
	return nil
}

// settleUp acknowledges the end of a channel once all of it is confirmed.
func (ch *inChan) settleUp() {
	in := ch.in
	if !ch.finished || ch.confirmed < ch.taken && !ch.detached || in.err != nil {
		return
	}
	ch.sendLast(wire.Frame{Kind: wire.KindDone, Channel: ch.id})
	if in.channels = remove(in.channels, ch); in.done && len(in.channels) == 0 {
		in.node.inputs = remove(in.node.inputs, in)
	}
}
