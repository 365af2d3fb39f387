package recv

import (
	"math"
	"slices"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An account is the channels from one node to an input, and their credit. The input's lock guards
// it.
type account struct {
	credit.Account
	in      *Input
	from    *Receiver
	id      uint32
	posted  urgency // how soon the reporter is to ask it
	told    wire.Grant
	tail    uint64   // one past its last item's place in the queue
	counts  []count  // of what has been read, by tag
	details []detail // the same, as far as any has one
	spare   []*list

	channels         []*channel // by tag
	freeTags         []uint16
	unsettled        int
	active, diverted int
	largest          uint64 // window so far
	lists            uint64 // that have arrived
	settled          bool   // it has no channel left on its link

	due      []*channel
	refusals []channelRefusal
}

// A count is records, and their bytes with their lengths. An account's counts lie together, and
// so stay in the cache where its channels would not.
type count struct{ records, bytes uint64 }

type channelRefusal struct {
	ch  *channel
	why *wire.Abort
}

func (in *Input) newAccount(from *Receiver) *account {
	a := &account{in: in, from: from, id: from.newAccountID()}
	a.Owner, a.HeadStart = a, wire.HeadStart
	expected := min(in.missing+1, 1024)
	a.channels, a.counts = make([]*channel, 0, expected), make([]count, 0, expected)
	in.accounts = append(in.accounts, a)
	in.lender.Add(&a.Account)
	if n := len(in.accounts); n&(n-1) == 0 || from.link.RTT() >= work.Soon {
		in.back()
	}
	return a
}

func (a *account) full() bool { return len(a.channels) > math.MaxUint16 && len(a.freeTags) == 0 }

// enter gives a channel its tag.
func (a *account) enter(ch *channel) {
	a.unsettled++
	if last := len(a.freeTags) - 1; last >= 0 {
		ch.tag, a.freeTags = a.freeTags[last], a.freeTags[:last]
		a.channels[ch.tag], a.counts[ch.tag] = ch, count{}
		if int(ch.tag) < len(a.details) {
			a.details[ch.tag] = detail{}
		}
		return
	}
	ch.tag = uint16(len(a.channels))
	a.channels, a.counts = append(a.channels, ch), append(a.counts, count{})
}

// step returns how much is worth handing to the consumer at a time.
func (a *account) step() credit.Amount {
	return credit.Amount{Bytes: min(stepOf(a.Window.Bytes, leastStepBytes), a.in.longestList()), Records: stepOf(a.Window.Records, leastStepRecords)}
}

// stepOf returns the part of a window that is worth waking a consumer for.
func stepOf(window, least uint64) uint64 { return max(window/steps, min(least, window/2)) }

func (a *account) asked(w *work.List, m wire.Backlog) {
	if !a.in.over() {
		a.in.lender.Ask(&a.Account, m.Need, min(m.Want, wire.MaxBuffer), w.Now)
	}
}

func (a *account) returned() { a.in.lender.EndEpoch(&a.Account) }

// settle closes the account. What it has queued is still to be read.
func (a *account) settle(w *work.List) {
	a.settled = true
	a.in.lender.Remove(&a.Account)
	a.post(w, later)
	a.forget()
}

// forget drops an account that has nothing more to arrive or to be confirmed.
func (a *account) forget() {
	if a.settled && a.unsettled == 0 {
		a.in.accounts = slices.DeleteFunc(slices.Clone(a.in.accounts), func(b *account) bool { return a == b })
	}
}

// updateStop stops the account's grants while none of its channels has use for them.
func (a *account) updateStop() {
	if in := a.in; !a.settled && !in.over() {
		in.lender.Stop(&a.Account, a.active == 0 || a.lacksRoom())
	}
}

func (a *account) post(w *work.List, u urgency) {
	if before := a.posted; u > before {
		a.posted = u
		a.from.reporter.post(w, a, u, before == none)
	}
}

func (a *account) grant() wire.Grant {
	g := wire.Grant{Account: a.id, Epoch: a.Ledger.Epoch(), Limit: a.Ledger.Limit(), Window: a.Window}
	if a.settled {
		g.Flags = wire.GrantSettle
	} else if a.Recalling {
		g.Flags = wire.GrantRecall
	}
	return g
}

// granted follows a change in the account's credit.
func (a *account) granted(w *work.List) {
	if a.settled || a.in.over() {
		return
	}
	a.largest = max(a.largest, a.Window.Bytes)
	g := a.grant()
	u := grantUrgency(&g, &a.told, a.Awaited(a.told.Limit.Bytes))
	if u == soon {
		u = a.in.awaitedReport()
	}
	a.post(w, u)
}

// grantUrgency returns how soon producers are to hear of a grant, after the one that they were told:
// soon if they may be waiting for it, and otherwise with whatever goes next.
func grantUrgency(g, told *wire.Grant, awaited bool) urgency {
	switch {
	case g.Flags == wire.GrantRecall && (told.Flags != g.Flags || told.Epoch != g.Epoch):
		return now
	case g.Epoch == told.Epoch && g.Limit == told.Limit:
		return none
	case g.Epoch != told.Epoch, awaited,
		g.Limit.Records >= told.Limit.Records+max(g.Window.Records/(2*steps), 1),
		g.Limit.Bytes >= told.Limit.Bytes+g.Window.Bytes/steps:
		return soon
	}
	return later
}

// awaitedReport returns the urgency of what producers are waiting for. It shares a system call
// with what this input, or another of its crowd, is about to add.
func (in *Input) awaitedReport() urgency {
	if in.queue.Len() == 0 && in.place.Crowd.woken.Load() == 0 {
		return now
	}
	return soon
}

// report adds what the account has to say to the reporter's round.
func (a *account) report(p *reporter) {
	a.in.mu.Lock()
	defer a.in.mu.Unlock()
	for _, ch := range a.due {
		ch.listed &^= inDue
		if ch.news&wire.MarkRefused == 0 {
			ch.report(p, nil)
		}
	}
	for _, f := range a.refusals {
		f.ch.report(p, f.why)
	}
	clear(a.due)
	a.due, a.refusals, a.posted = a.due[:0], nil, none
	if g := a.grant(); g != a.told {
		a.told = g
		p.grant(&g)
	}
}

func (ch *channel) report(p *reporter, why *wire.Abort) {
	if ch.closed {
		return
	}
	confirmed := ch.confirmedRecords()
	ch.told = uint32(confirmed)
	m := wire.Mark{Trunk: ch.origin.Trunk, Account: ch.account.id, Slot: ch.slot, Flags: ch.news, Events: ch.eventsReleased, Confirmed: confirmed}
	ch.news, ch.eventsReleased = ch.news&^(wire.MarkAccept|wire.MarkLeave|wire.MarkLend|wire.MarkHandedBack), 0
	m.HandedBack = ch.takeHandedBack()
	p.mark(&m, why)
}
