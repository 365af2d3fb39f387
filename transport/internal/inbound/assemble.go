package inbound

import (
	"slices"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// arriveRun spends a Data frame's credit, and checks that it fits what came before.
func (ch *channel) arriveRun(w *work.List, it *item) (queue bool, err error) {
	a, in := ch.account, ch.account.in
	it.cost = credit.Amount{Bytes: wire.DataCost(int(it.Size)), Records: uint64(it.Records)}
	if s := ch.siding; s != nil && s.partial > 0 {
		if it.Total != s.total || it.Size > s.partial {
			return false, fault.Errorf(fault.ErrProtocol, "a frame does not continue the record begun on channel %d", ch.origin.Trunk)
		}
		s.partial -= it.Size
	} else if it.Total > 0 {
		if it.cost.Records, it.Flag = 1, true; it.Total > it.Size {
			ch.side().partial, ch.siding.total = it.Total-it.Size, it.Total
		}
	}
	if it.Total > 0 && (ch.siding == nil || ch.siding.partial == 0) {
		it.Records = 1
	}
	if err := in.lender.Spend(&a.Account, it.cost); err != nil {
		return false, err
	}
	if ch.frames++; int64(it.Total) > int64(in.env.MaxRecord) && !ch.is(broken) {
		ch.refuse(w, fault.Errorf(fault.ErrTooLarge, "a record of %d bytes from producer %s is over the limit of %d on node %q",
			it.Total, ch.origin.From, in.env.MaxRecord, in.env.Name))
	}
	if ch.is(broken) && !in.over() {
		in.repay(w, it)
	}
	return !ch.is(broken), nil
}

// Large implements [dispatch.Sink]. It stays within the node's budget, so the one record that
// may go beyond that is always the one that the consumer is waiting for.
func (a *account) Large(tag uint16, n int) *memory.Page {
	a.in.mu.Lock()
	defer a.in.mu.Unlock()
	if ch := a.channels[tag]; a.in.over() || ch.is(broken|paused) || ch.siding != nil && ch.siding.partial > 0 {
		return nil
	}
	return a.in.arena.Large(n, false)
}

// assemble finds the place of a fragment in its record. It reports false, and keeps the
// fragment, if there is no memory for that record yet.
func (ch *channel) assemble(w *work.List, it *item) bool {
	in := ch.account.in
	if it.Page.Large() {
		return true // it is in its place already
	}
	s := ch.side()
	if s.assembly == nil && !ch.startAssembling(int(it.Total)) {
		if it.aside {
			s.queue.PushFront(*it)
			ch.update(w)
		} else {
			ch.setAside(w, *it)
		}
		return false
	}
	in.current.assembly, in.current.offset = s.assembly.Retain(), s.assembled
	if s.assembled += len(it.Data); it.Records > 0 {
		ch.stopAssembling()
		ch.update(w)
	}
	return true
}

// startAssembling books memory for a large record, or makes the channel wait.
func (ch *channel) startAssembling(size int) bool {
	in, s := ch.account.in, ch.siding
	s.assembly, s.assembled = in.arena.Large(size, !slices.ContainsFunc(in.large, (*channel).assembling)), 0
	if ch.set(overBudget, s.assembly == nil); !slices.Contains(in.large, ch) {
		in.large = append(in.large, ch)
	}
	return s.assembly != nil
}

func (ch *channel) stopAssembling() {
	if in, s := ch.account.in, ch.siding; s != nil {
		s.assembly.Release()
		s.assembly = nil
		in.large = slices.DeleteFunc(in.large, func(c *channel) bool { return c == ch })
	}
}

// assembling reports whether a large record is on its way to completion.
func (ch *channel) assembling() bool { return !ch.is(overBudget) && !ch.blocked() }

// lacksRoom reports whether the account is to wait because a large record of its has no
// memory. Producers send one such record at a time on an account, so more credit would only
// pile that one up aside.
func (a *account) lacksRoom() bool {
	lacks := false
	for _, ch := range a.in.large {
		if ch.account == a && ch.assembling() {
			return false
		}
		lacks = lacks || ch.account == a && ch.is(overBudget)
	}
	return lacks
}

// retryLarge lets the channels that wait to assemble start, in turn.
func (in *Input) retryLarge(w *work.List) {
	if len(in.large) == 0 {
		return
	}
	all, full := slices.Clone(in.large), false
	for _, ch := range all {
		if !ch.is(overBudget) {
			continue
		}
		if ch.is(paused) || in.only != nil && *in.only != ch.origin.From.Subtask {
			ch.flags &^= overBudget // it has no need of memory until it is read again
			ch.stopAssembling()
		} else if !full {
			full = !ch.startAssembling(int(ch.siding.queue.Front().Total))
		}
	}
	for _, ch := range all {
		ch.update(w)
		ch.resume(w)
	}
}
