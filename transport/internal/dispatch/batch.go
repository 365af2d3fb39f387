package dispatch

import (
	"math"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// batchBytes is how much busy producers gather for one system call.
const batchBytes = 256 << 10

// A Batch is the frames of one round, and the means by which a [Source] adds to them.
// Slots are always given in rising order.
type Batch struct {
	W       *work.List
	Version wire.Version // zero until the peer has been met; nothing can be sent until then
	Room    int          // bytes of records may be sent while this is positive
	// Scratch is for the Source to keep from one call to the next.
	Scratch any

	s        *Sender
	state    stream.State // when the round began
	entries  []stream.Entry
	records  int
	patience stream.Patience
	unpin    []*Port
	broken   error
}

func (b *Batch) begin(w *work.List, state stream.State, urgent bool) {
	b.W, b.Version, b.Room, b.state = w, state.Version, state.Room, state
	if b.patience = (stream.Patience{Bytes: batchBytes, Records: math.MaxInt}); urgent {
		b.Hurry()
	}
}

func (b *Batch) end() stream.State {
	link := b.s.peer.link
	state := link.Send(b.W, b.entries, b.records, b.patience)
	for _, p := range b.unpin {
		link.Unpin(p.id, p.id+uint32(max(len(p.ids)-1, 0)))
	}
	if b.broken != nil {
		link.Violate(b.W, b.broken)
	}
	b.s.reported(b.W)
	clear(b.entries)
	b.entries, b.records, b.unpin, b.broken = b.entries[:0], 0, nil, nil
	return state
}

// RTT returns the link's round trip.
func (b *Batch) RTT() time.Duration { return b.s.peer.link.RTT() }

// Hurry has the link written at the end of the round.
func (b *Batch) Hurry() { b.patience.Bytes = 0 }

// Trickle is Hurry for records that no more may follow. Many outputs that each write seldom
// would make a system call for every record, so beyond a rate they share one.
func (b *Batch) Trickle() {
	s, now := b.s, b.W.Now
	if s.peer.local || b.patience.Bytes != 0 && s.trickle.Allow(now) {
		b.Hurry()
	}
}

// HoldBack lets the round's frames wait for more, up to so many bytes or records.
func (b *Batch) HoldBack(bytes, records uint64) {
	b.patience.Bytes = int(min(uint64(b.patience.Bytes), bytes))
	b.patience.Records = int(min(uint64(b.patience.Records), records))
}

// AskAck has the peer acknowledge at once, which frees the memory of what has been sent.
func (b *Batch) AskAck() { b.patience.Bytes, b.patience.AskAck = 0, true }

// Attend has the trunk attended to later in this round.
func (b *Batch) Attend(p *Port) {
	if !p.attending {
		p.attending = true
		b.s.attending.Push(p)
	}
}

func (b *Batch) add(f wire.Frame, page *memory.Page) {
	b.entries = append(b.entries, stream.Entry{Frame: f, Page: page})
	b.Room -= f.Weight()
}

func (b *Batch) control(f wire.Frame) {
	b.add(f, nil)
	b.Hurry()
}

// Open announces the trunk.
func (b *Batch) Open(p *Port, m wire.Open) {
	s := b.s
	if p.slots = len(m.Consumers); b.Version >= wire.V2 {
		for p.id == 0 || s.trunks[p.id].port != nil {
			s.lastTrunk++
			p.id, s.wrapped = s.lastTrunk, s.wrapped || s.lastTrunk == 0
		}
		f := m.Frame(b.Version, p.id)
		s.trunks[p.id], p.consumers = waiter{port: p}, xxhash.Sum64(f.Payload)
		b.control(f)
		return
	}
	if s.lastTrunk > math.MaxUint32-wire.MaxSlots {
		b.broken = fault.Errorf(fault.ErrLimit, "the link has used up its channel numbers")
	}
	p.id, p.ids = s.lastTrunk+1, make([]uint32, p.slots)
	for slot, consumer := range m.Consumers {
		if one := m; consumer != wire.NoConsumer {
			s.lastTrunk++
			s.accounts[s.lastTrunk] = &Account{id: s.lastTrunk}
			p.ids[slot], s.trunks[s.lastTrunk], one.Consumers = s.lastTrunk, waiter{p, uint16(slot)}, m.Consumers[slot:slot+1]
			b.control(one.Frame(b.Version, s.lastTrunk))
		}
	}
}

// Send sends a frame to the given channels, with a reference to its payload's page.
func (b *Batch) Send(p *Port, slots []uint16, f wire.Frame, page *memory.Page) {
	if b.Version == wire.V1 {
		b.sendEach(p, slots, f, page)
		return
	}
	f.ID, f.Slot = p.id, wire.AllSlots
	if len(slots) == 1 {
		f.Slot = slots[0]
	} else if len(slots) < p.slots {
		b.add(wire.Only(p.id, slots), nil)
	}
	b.add(f, page)
}

// sendEach is Send for version 1, where a barrier or an end also ends the channel's epoch.
func (b *Batch) sendEach(p *Port, slots []uint16, f wire.Frame, page *memory.Page) {
	for _, slot := range slots {
		f.ID = p.ids[slot]
		b.add(f, page.Retain())
		last := f.Kind == wire.KindEnd || f.Kind == wire.KindCancel
		if a := b.s.accounts[f.ID]; a != nil && (last || f.Kind == wire.KindEvent && f.Event().Type == wire.EventBarrier) {
			a.over = last
			a.endEpoch(b.s)
		}
	}
	page.Release()
}

// Records is Send for a frame of so many records, whose credit has been spent. A bundle
// has no slots.
func (b *Batch) Records(p *Port, slots []uint16, f wire.Frame, page *memory.Page, records int) {
	if b.records += records; b.s.peer.local {
		f.Codec = 0
	}
	if f.Kind == wire.KindBundle {
		f.ID = p.id
		b.add(f, page)
	} else {
		b.Send(p, slots, f, page)
	}
}

// Declare says how the producer of the given channels routes.
func (b *Batch) Declare(p *Port, slots []uint16, text string) {
	f := wire.Frame{Kind: wire.KindDeclare, ID: p.id, Payload: []byte(text)}
	if b.Hurry(); b.Version == wire.V1 {
		b.sendEach(p, slots, f, nil)
	} else {
		b.add(f, nil)
	}
}

// End ends channels after so many records each.
func (b *Batch) End(p *Port, slots []uint16, records []uint64, unbound bool) {
	if b.Hurry(); b.Version == wire.V1 {
		for i := range slots {
			b.sendEach(p, slots[i:i+1], wire.End(b.Version, 0, records[i]), nil)
		}
		return
	}
	f := wire.End(b.Version, 0, records...)
	if unbound {
		f.Flags = wire.FlagUnbound
	}
	b.Send(p, slots, f, nil)
}

// Cancel gives channels up.
func (b *Batch) Cancel(p *Port, slots []uint16, why *wire.Abort, accepted bool) {
	f := why.Frame(b.Version, wire.KindCancel, 0)
	if !accepted && b.Version >= wire.V2 {
		f.Flags = wire.FlagUnaccepted
	}
	if b.Hurry(); accepted {
		b.unpin = append(b.unpin, p)
	}
	b.Send(p, slots, f, nil)
}

// Watch asks that the channels' confirmations not be kept back.
func (b *Batch) Watch(p *Port, slots []uint16) {
	if b.Hurry(); b.Version >= wire.V2 {
		b.Send(p, slots, wire.Frame{Kind: wire.KindWatch}, nil)
		return
	}
	for _, slot := range slots {
		if a := b.s.accounts[p.ids[slot]]; a != nil && a.Window.Bytes == 0 {
			b.Ask(a, 1, 1)
		}
	}
}

// Close forgets a trunk whose channels are all over.
func (b *Batch) Close(p *Port) { b.s.remove(p) }

// GiveUp is Close for a trunk that could not yet be announced. It is attended to again if
// the peer is met soon, but is no reason to go on dialling.
func (b *Batch) GiveUp(p *Port) {
	if s := b.s; !p.givenUp {
		p.givenUp = true
		s.live.Add(-1)
		if s.givenUp.Push(p); s.givenUp.Len() > maxGivenUp {
			s.remove(s.givenUp.Pop())
		}
	}
}
