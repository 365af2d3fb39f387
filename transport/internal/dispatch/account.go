package dispatch

import (
	"math"
	"sync/atomic"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// Slices is the number of frames that a consumer's window is cut into. The
// consumer returns credit for one while it still has the others to work on.
const Slices = 8

// An Account is the producers' end of the credit of the channels from this node to one
// input. It belongs to the holder of the turn, except where a method says otherwise.
type Account struct {
	ledger credit.Ledger
	Window credit.Amount // the credit that it has when nothing is queued
	// Dry is set while the first channel that waits for it has too little credit.
	Dry bool
	// Lagging is set once the account has kept a line waiting for too long. Its records are
	// then set aside until it has caught up, or turns out not to be slow.
	Lagging bool
	slow    bool   // it last ran dry of records, which are what its consumer's speed is granted in
	asked   uint32 // bytes, since credit was last spent
	id      uint32
	over    bool // nothing more may be said of it
	ringed  bool

	waiters fifo.Queue[waiter]
	line    *line // has waited for it

	// One record in fragments is under way at a time, so that shared credit does not
	// let every producer start one.
	large  waiter
	larges fifo.Queue[waiter]

	// Channels counts those that share it. Anyone may use it.
	Channels atomic.Int32
	shown    struct{ bytes, records, offer atomic.Uint64 }
}

// A waiter names a channel.
type waiter struct {
	port *Port
	slot uint16
}

// Available returns the credit that is granted and not spent.
func (a *Account) Available() credit.Amount { return a.ledger.Available() }

// Awaited reports whether channels wait for their turn at the account.
func (a *Account) Awaited() bool { return a.waiters.Len() > 0 }

// Slow reports whether it was the consumer's speed that the account last ran dry of.
func (a *Account) Slow() bool { return a.slow }

// Idle reports whether the consumer has little left to read.
func (a *Account) Idle() bool {
	have := a.Available()
	return !a.Dry && 2*have.Bytes >= a.Window.Bytes && 2*have.Records >= a.Window.Records
}

// Shown returns what Available lately did. Anyone may call it.
func (a *Account) Shown() credit.Amount {
	return credit.Amount{Bytes: a.shown.bytes.Load(), Records: a.shown.records.Load()}
}

// Offer returns for how many frames the account lately had credit, from none to Slices,
// and the records in one. Anyone may call it.
func (a *Account) Offer() (frames, records int) {
	offer := a.shown.offer.Load()
	return int(offer & 0xFF), int(offer >> 8)
}

// Show updates what Shown and Offer return.
func (a *Account) Show() {
	have, w := a.Available(), a.Window
	free := min(1, float64(have.Records)/float64(max(w.Records, 1)), float64(have.Bytes)/float64(max(w.Bytes, 1)))
	if a.Dry {
		free = 0
	}
	a.shown.bytes.Store(have.Bytes)
	a.shown.records.Store(have.Records)
	a.shown.offer.Store(uint64(math.Ceil(free*Slices)) | min(w.Records/Slices+1, math.MaxInt32)<<8)
}

// Spend uses credit that is available.
func (b *Batch) Spend(a *Account, amount credit.Amount) {
	if err := a.ledger.Spend(amount); err != nil {
		b.broken = err // the peer has given two channels of one trunk the same account
	}
	a.asked = 0
}

// Ask announces a backlog, once for each frame that has to wait.
func (b *Batch) Ask(a *Account, need, want uint64) {
	if uint32(need) > a.asked && !a.over {
		a.asked = uint32(need)
		b.control(wire.Backlog{Need: need, Want: max(need, want)}.Frame(a.id))
	}
}

// Wait has the channel served when its turn comes.
func (b *Batch) Wait(a *Account, p *Port, slot uint16) {
	a.waiters.Push(waiter{p, slot})
	a.ring(b.s)
}

// Await has the trunk's line tried again when the account has more credit than the given
// bytes, which it asks for.
func (b *Batch) Await(a *Account, p *Port, need uint64) {
	if a.line = p.line; !a.Awaited() {
		a.slow = a.Available().Bytes >= need
		b.Ask(a, need, need)
	}
}

// Starve is Wait for a channel whose turn it is, and that has too little credit.
func (b *Batch) Starve(a *Account, p *Port, slot uint16, need, want uint64) {
	a.waiters.PushFront(waiter{p, slot})
	a.Dry, a.slow = true, a.Available().Bytes >= need
	a.Show()
	b.Ask(a, need, want)
}

// MayFragment reports whether the channel may send a piece of a large record.
func (a *Account) MayFragment(p *Port, slot uint16) bool {
	return a.large.port == nil || a.large == waiter{p, slot}
}

// WaitToFragment is Wait for a channel that may not.
func (a *Account) WaitToFragment(p *Port, slot uint16) { a.larges.Push(waiter{p, slot}) }

// Fragmenting says whether the channel is in the middle of a large record, and able to go on.
func (b *Batch) Fragmenting(a *Account, p *Port, slot uint16, is bool) {
	if me := (waiter{p, slot}); is {
		a.large = me
	} else if a.large == me {
		// The next goes ahead of this channel's own next record. Its input may be unable to
		// take that before it has the rest of a record that the other has begun.
		if a.large = (waiter{}); a.larges.Len() > 0 {
			a.waiters.PushFront(a.larges.Pop())
		}
		a.ring(b.s)
	}
}

func (a *Account) wanted() bool {
	return !a.Dry && (a.waiters.Len() > 0 || a.large.port == nil && a.larges.Len() > 0)
}

func (a *Account) ring(s *Sender) {
	if !a.ringed && a.wanted() {
		a.ringed = true
		s.ring.Push(a)
	}
}

// take serves waiting channels for about a buffer's worth.
func (a *Account) take(b *Batch) {
	for stop := max(b.Room-b.s.peer.env.BufferSize, 0); b.Room > stop && a.wanted(); {
		if a.large.port == nil && a.larges.Len() > 0 {
			a.waiters.Push(a.larges.Pop())
		}
		next := a.waiters.Pop()
		next.port.Source.Serve(b, next.port, next.slot)
	}
	a.ringed = false
	if a.ring(b.s); !a.Awaited() {
		a.Lagging = false
		a.line.ring(b.s)
	}
}

// changed lets those that wait for the account look at it again.
func (a *Account) changed(s *Sender) {
	a.Dry, a.Lagging = false, a.Lagging && a.Awaited()
	a.Show()
	a.ring(s)
	if !a.Awaited() {
		a.line.ring(s)
		a.line = nil
	}
}

func (a *Account) endEpoch(s *Sender) {
	a.ledger.EndEpoch()
	a.asked = 0
	a.changed(s)
}

// HeadStart makes what is left of [wire.HeadStart] available, and returns that.
func (b *Batch) HeadStart(a *Account) (records uint64) {
	spent := a.ledger.Spent().Records
	if spent >= wire.HeadStart || b.Version < wire.V2 {
		return 0
	}
	a.ledger.Grant(a.ledger.Epoch(), credit.Amount{Records: wire.HeadStart})
	return wire.HeadStart - spent
}
