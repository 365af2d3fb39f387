package send

import (
	"cmp"
	"math"

	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A batch is the frames of one round. It belongs to the holder of the turn, with the room that it has
// for working things out. Slots are always in rising order.
type batch struct {
	w      *work.List
	sender *Sender
	state  stream.State // when the round began
	room   int          // bytes of records may be sent while this is positive

	entries  []stream.Entry
	records  int
	patience stream.Patience
	unpin    []uint32 // trunks
	broken   error

	slots  []uint16
	counts []uint64
	survey survey
}

func (b *batch) begin(w *work.List, state stream.State) {
	b.w, b.room, b.state = w, state.Room, state
	b.patience = stream.Patience{Bytes: batchBytes, Records: math.MaxInt}
}

func (b *batch) end() stream.State {
	link := b.sender.link
	if b.broken != nil {
		link.Violate(b.w, b.broken)
	}
	state := link.Send(b.w, b.entries, b.records, b.patience)
	for _, trunk := range b.unpin {
		link.Unpin(trunk)
	}
	clear(b.entries)
	b.entries, b.records, b.unpin, b.broken = b.entries[:0], 0, nil, nil
	return state
}

// breach cuts the peer off at the end of the round, unless err is nil.
func (b *batch) breach(err error) { b.broken = cmp.Or(b.broken, err) }

// hurry has the link written at the end of the round.
func (b *batch) hurry() { b.patience.Bytes = 0 }

// trickle is hurry for records that no more may follow. Many outputs that each write seldom would make a
// system call for every record, so beyond a rate they share one.
func (b *batch) trickle() {
	if s := b.sender; s.local || b.patience.Bytes != 0 && s.trickle.Allow(b.w.Now) {
		b.hurry()
	}
}

// holdBack lets the round's frames wait for more, up to so many bytes or records.
func (b *batch) holdBack(bytes, records uint64) {
	b.patience.Bytes = int(min(uint64(b.patience.Bytes), bytes))
	b.patience.Records = int(min(uint64(b.patience.Records), records))
}

// attend has the trunk attended to later in this round.
func (b *batch) attend(p *port) {
	if !p.attending {
		p.attending = true
		b.sender.attending.Push(p)
	}
}

// alone returns the slot of one channel, until the batch is next used.
func (b *batch) alone(ch *channel) []uint16 {
	b.slots = append(b.slots[:0], ch.slot)
	return b.slots
}

// push is how every frame enters the round, so that each takes its part of the room.
func (b *batch) push(e stream.Entry) {
	b.entries = append(b.entries, e)
	b.room -= e.Frame.Weight()
}

// add sends a frame that has no records, and does not wait for company.
func (b *batch) add(f wire.Frame) {
	b.push(stream.Entry{Frame: f})
	b.hurry()
}

// control is add for some channels of a trunk.
func (b *batch) control(p *port, slots []uint16, f wire.Frame) {
	b.address(p, slots, &f)
	b.add(f)
}

// sendRecords sends the frame of a segment, and takes over the reference to its page.
func (b *batch) sendRecords(p *port, slots []uint16, f *wire.Frame, s *queue.Segment) {
	b.address(p, slots, f)
	e := stream.Entry{Frame: *f, Page: s.Page}
	if b.sender.local {
		e.Frame.Codec = 0
	}
	b.push(e)
	b.records += int(s.Records)
}

// address has a frame name some channels of a trunk, or with no slots the trunk itself.
func (b *batch) address(p *port, slots []uint16, f *wire.Frame) {
	f.ID = p.id
	switch len(slots) {
	case 0:
	case 1:
		f.Slot = slots[0]
	case len(p.trunk.channels):
		f.Slot = wire.AllSlots
	default:
		f.Slot = wire.AllSlots
		b.push(stream.Entry{Frame: wire.Only(p.id, slots)})
	}
}
