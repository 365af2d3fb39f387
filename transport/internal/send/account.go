package send

import (
	"math"
	"sync/atomic"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// An account is the producers' end of the credit of the channels from this node to one input. It belongs
// to the holder of the link's turn, except where a field or a method says otherwise.
type account struct {
	ledger credit.Ledger
	dry    bool // the first channel that waits for it has too little credit
	// lagging is set once the account has kept a line waiting for too long. Its records are then set
	// aside until it has caught up, or turns out not to be slow.
	lagging bool
	slow    bool // it last ran dry of records, which are what its consumer's speed is granted in
	over    bool // nothing more may be said of it
	ringed  bool
	window  credit.Amount // the credit that it has when nothing is queued
	asked   uint64        // bytes, in the last Backlog frame,
	askedAt uint64        // when so many had been spent
	id      uint32

	waiters fifo.Queue[waiter]
	line    *line // has waited for it

	// One record in fragments is under way at a time, so that shared credit does not let every producer
	// start one.
	large  waiter
	larges fifo.Queue[waiter]

	// Anyone may use these.
	channels atomic.Int32 // that share it
	shown    struct{ bytes, records, offer atomic.Uint64 }
}

// A waiter names a channel.
type waiter struct {
	port *port
	slot uint16
}

// awaited reports whether channels wait for their turn at the account.
func (a *account) awaited() bool { return a.waiters.Len() > 0 }

// idle reports whether the consumer has little left to read.
func (a *account) idle() bool {
	have := a.ledger.Available()
	return !a.dry && 2*have.Bytes >= a.window.Bytes && 2*have.Records >= a.window.Records
}

// available returns the credit that it lately had. Anyone may call it.
func (a *account) available() credit.Amount {
	return credit.Amount{Bytes: a.shown.bytes.Load(), Records: a.shown.records.Load()}
}

// offer returns for how many frames the account lately had credit, from none to loadSlices, and the
// records in one. Anyone may call it.
func (a *account) offer() (frames, records int) {
	offer := a.shown.offer.Load()
	return int(offer & 0xFF), int(offer >> 8)
}

// share returns the part of the window that falls to each channel. Anyone may call it, also on nil.
func (a *account) share() credit.Share {
	if a == nil {
		return credit.Share{}
	}
	_, slice := a.offer()
	channels := uint64(max(a.channels.Load(), 1))
	return credit.Share{Records: uint64(max(slice-1, 0)) * loadSlices / channels, Channels: channels}
}

// show updates what anyone may see.
func (a *account) show() {
	have, w := a.ledger.Available(), a.window
	free := min(1, float64(have.Records)/float64(max(w.Records, 1)), float64(have.Bytes)/float64(max(w.Bytes, 1)))
	if a.dry {
		free = 0
	}
	a.shown.bytes.Store(have.Bytes)
	a.shown.records.Store(have.Records)
	a.shown.offer.Store(uint64(math.Ceil(free*loadSlices)) | min(w.Records/loadSlices+1, math.MaxInt32)<<8)
}

// ask announces a backlog, once for each frame that has to wait.
func (a *account) ask(b *batch, need, want uint64) {
	spent := a.ledger.Spent().Bytes
	if a.over || spent == a.askedAt && need <= a.asked {
		return
	}
	a.asked, a.askedAt = need, spent
	b.add(wire.Backlog{Need: need, Want: max(need, want)}.Frame(a.id))
}

// wait has the channel served when its turn comes.
func (a *account) wait(b *batch, ch waiter) {
	a.waiters.Push(ch)
	a.ring(b.sender)
}

// starve is wait for a channel whose turn it is, and that has too little credit.
func (a *account) starve(b *batch, ch waiter, need, want uint64) {
	a.waiters.PushFront(ch)
	a.dry, a.slow = true, a.ledger.Available().Bytes >= need
	a.show()
	a.ask(b, need, want)
}

// await has the line tried again when the account has more credit than the given bytes, which it asks
// for.
func (a *account) await(b *batch, l *line, need uint64) {
	a.line = l
	if !a.awaited() {
		a.slow = a.ledger.Available().Bytes >= need
		a.ask(b, need, need)
	}
}

// mayFragment reports whether the channel may send a piece of a large record.
func (a *account) mayFragment(ch waiter) bool { return a.large.port == nil || a.large == ch }

// fragmenting says whether the channel is in the middle of a large record, and able to go on.
func (a *account) fragmenting(b *batch, ch waiter, is bool) {
	if is {
		a.large = ch
		return
	}
	if a.large != ch {
		return
	}
	// The next goes ahead of this channel's own next record. Its input may be unable to take that before
	// it has the rest of a record that the other has begun.
	a.large = waiter{}
	if a.larges.Len() > 0 {
		a.waiters.PushFront(a.larges.Pop())
	}
	a.ring(b.sender)
}

func (a *account) wanted() bool {
	return !a.dry && (a.waiters.Len() > 0 || a.large.port == nil && a.larges.Len() > 0)
}

func (a *account) ring(s *Sender) {
	if !a.ringed && a.wanted() {
		a.ringed = true
		s.ring.Push(a)
	}
}

// take serves waiting channels for about a buffer's worth.
func (a *account) take(b *batch) {
	for stop := max(b.room-b.sender.env.BufferSize, 0); b.room > stop && a.wanted(); {
		if a.large.port == nil && a.larges.Len() > 0 {
			a.waiters.Push(a.larges.Pop())
		}
		next := a.waiters.Pop()
		next.port.serve(b, next.slot)
	}
	a.ringed = false
	a.ring(b.sender)
	if !a.awaited() {
		a.lagging = false
		a.line.ring(b.sender)
	}
}

// changed lets those that wait for the account look at it again.
func (a *account) changed(s *Sender) {
	a.dry, a.lagging = false, a.lagging && a.awaited()
	a.show()
	a.ring(s)
	if !a.awaited() {
		a.line.ring(s)
		a.line = nil
	}
}
