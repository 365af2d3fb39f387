package recv

import (
	"slices"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// inRecord reports whether more fragments of a record are to arrive.
func (ch *channel) inRecord() bool { return ch.siding != nil && ch.siding.toCome > 0 }

// arriveFragment checks that a frame fits what came before it. A record is paid for with its first
// fragment, and counted with its last.
func (ch *channel) arriveFragment(it *item, f *wire.Frame) error {
	it.total, it.first, it.records, it.cost.Records = f.Count, !ch.inRecord(), 0, 0
	switch s := ch.siding; {
	case it.first:
		it.cost.Records = 1
		if f.Count > f.Size {
			s = ch.side()
			s.toCome, s.total = f.Count-f.Size, f.Count
		}
	case f.Flags&wire.FlagFragment == 0 || f.Count != s.total || f.Size > s.toCome:
		return fault.Errorf(fault.ErrProtocol, "a frame does not continue the record begun on channel %d", ch.origin.Trunk)
	default:
		s.toCome -= f.Size
	}
	if !ch.inRecord() {
		it.records = 1
	}
	return nil
}

// partial reports whether the item is less than a whole record.
func (it *item) partial() bool { return int(it.total) > len(it.data) }

// assemble finds the place of a fragment in its record. It reports false, and keeps the fragment,
// if there is no memory for that record yet.
func (ch *channel) assemble(w *work.List, it *item) bool {
	in := ch.account.in
	if it.page.Large() {
		return true // a local producer has lent the whole record
	}
	s := ch.side()
	if s.assembly == nil {
		ch.startAssembling(int(it.total))
	}
	switch {
	case s.assembly != nil:
	case it.aside || it.lent:
		ch.reshelve(*it)
		ch.update(w)
		return false
	default:
		ch.setAside(w, *it)
		return false
	}
	in.current.assembly, in.current.offset = s.assembly.Retain(), s.assembled
	s.assembled += len(it.data)
	if it.records > 0 {
		ch.stopAssembling()
		ch.update(w)
	}
	return true
}

// startAssembling books memory for a large record, or makes the channel wait. One record at a time
// may go beyond the node's budget.
func (ch *channel) startAssembling(size int) {
	in, s := ch.account.in, ch.siding
	s.assembly, s.assembled = in.arena.Large(size, !slices.ContainsFunc(in.large, (*channel).assembling)), 0
	ch.stops &^= overBudget
	if s.assembly == nil {
		ch.stops |= overBudget
	}
	if !slices.Contains(in.large, ch) {
		in.large = append(in.large, ch)
	}
}

func (ch *channel) stopAssembling() {
	if in, s := ch.account.in, ch.siding; s != nil {
		s.assembly.Release()
		s.assembly = nil
		in.large = slices.DeleteFunc(in.large, func(c *channel) bool { return c == ch })
	}
}

// assembling reports whether a large record is on its way to completion.
func (ch *channel) assembling() bool { return !ch.blocked() }

// assembles reports whether any channel of the account is assembling.
func (a *account) assembles() bool {
	return slices.ContainsFunc(a.in.large, func(ch *channel) bool { return ch.account == a && ch.assembling() })
}

// keepsTurn reports whether a channel that has something aside is spared the hold, which would pass its
// account's turn for large records on. One that waits for memory stops the whole account instead, unless
// another needs the credit to complete a record.
func (ch *channel) keepsTurn() bool {
	if ch.stops&overBudget != 0 {
		return !ch.account.assembles()
	}
	return ch.siding.assembly != nil && ch.assembling()
}

// lacksRoom reports whether the account is to wait because a large record of its has no memory.
// Producers send one such record at a time on an account, so more credit would only pile that one
// up aside.
func (a *account) lacksRoom() bool {
	waits := func(ch *channel) bool { return ch.account == a && ch.stops&overBudget != 0 }
	return slices.ContainsFunc(a.in.large, waits) && !a.assembles()
}

// retryLarge lets the channels that wait to assemble start, in turn.
func (in *Input) retryLarge(w *work.List) {
	if len(in.large) == 0 {
		return
	}
	all, full := slices.Clone(in.large), false
	for _, ch := range all {
		switch {
		case ch.stops&overBudget == 0:
		case ch.stops&paused != 0 || ch.passedOver():
			ch.stops &^= overBudget // it has no need of memory until it is read again
			ch.stopAssembling()
		case !full:
			ch.startAssembling(int(ch.siding.queue.Front().total))
			full = ch.siding.assembly == nil
		}
	}
	for _, ch := range all {
		ch.update(w)
		ch.resume(w)
	}
}
