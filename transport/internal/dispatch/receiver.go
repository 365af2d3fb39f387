package dispatch

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

type slotState uint8

const (
	closed      slotState = iota
	parked                // it waits for its input to open
	parkedEnded           // and has ended empty
	open
	ended
)

// A slot is the receiver's end of a channel.
type slot struct {
	inlet uint32 // its place in Receiver.table, which is half the size of a pointer
	tag   uint16 // the channel's number at its input
	state slotState
}

type trunk struct {
	*Origin
	slots        []slot
	consumers    []int32 // by slot, while any is parked
	live, parked int
	declared     string
	unbound      bool

	inlets   []*Inlet // see Receiver.uniform
	tag      uint16
	compared bool
}

// A Receiver hands a link's frames to its inputs.
type Receiver struct {
	peer          *Peer
	env           *Env
	live          atomic.Int64 // channels
	alarm, chores work.Alarm

	mu        sync.Mutex
	version   wire.Version
	trunks    map[uint32]*trunk
	slots     int // of those, open or not
	lastTrunk uint32
	inlets    map[uint32]*Inlet
	table     []*Inlet // the first is nil, for channels that have none
	places    []uint32 // that are free
	shared    []*Inlet // the last table that uniform made
	inletFor  map[Input]*Inlet
	lastInlet uint32 // the highest so far, like lastTrunk
	nextInlet uint32
	prompt    []*Inlet
	lazy      []*Inlet
	only      []uint16 // the slots of the next frame, if narrowed
	narrowed  bool
	counts    []uint64
	broken    error // found by an input
	over      bool
	parking
	unpacker
}

func (r *Receiver) init(p *Peer) {
	r.peer, r.env, r.table = p, p.env, []*Inlet{nil}
	r.trunks, r.inlets, r.inletFor, r.waiting = map[uint32]*trunk{}, map[uint32]*Inlet{}, map[Input]*Inlet{}, map[string][]*trunk{}
	r.alarm.Task = r.locked(func(w *work.List) { r.handOverLazy(w, r.patience()) })
	r.chores.Task = r.locked(r.dropIdlePages)
}

// locked returns a task that does f for anyone but the link's reader.
func (r *Receiver) locked(f func(*work.List)) work.Func {
	return func(w *work.List) {
		r.mu.Lock()
		f(w)
		err := r.finishRead(w)
		r.mu.Unlock()
		if err != nil {
			r.peer.link.Violate(w, err)
		}
	}
}

func (r *Receiver) finishRead(w *work.List) error {
	r.handOverPrompt(w)
	return r.broken
}

func (r *Receiver) receive(w *work.List, v wire.Version, f *wire.Frame) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.version = v; r.over {
		return nil
	}
	if f.Kind == wire.KindBundle && f.Codec != 0 || r.packed.Len() > 0 {
		r.putOff(w, f)
		return r.broken
	}
	return cmp.Or(r.handle(w, f, nil), r.broken)
}

func (r *Receiver) received(w *work.List) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.finishRead(w)
}

func (r *Receiver) receiveLocal(w *work.List, e *stream.Entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.version = wire.V2
	return r.handle(w, &e.Frame, e.Page)
}

func (r *Receiver) receivedLocal(w *work.List, hurry bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Where many inputs have a little each, the bundles' own flags decide.
	if hurry && len(r.lazy) <= maxPending {
		r.handOverLazy(w, 0)
	}
	return r.finishRead(w)
}

func (r *Receiver) handle(w *work.List, f *wire.Frame, lender *memory.Page) error {
	narrowed := r.narrowed
	r.narrowed = false
	switch f.Kind {
	case wire.KindSkip:
		return nil
	case wire.KindOpen:
		return r.open(w, f)
	case wire.KindAbort:
		return r.abort(w, f)
	case wire.KindBacklog, wire.KindReturn:
		return r.handleAccount(w, f)
	}
	t := r.trunks[f.ID]
	switch {
	case t == nil:
		return checkKnown("channel", f.ID, r.lastTrunk)
	case f.Kind == wire.KindBundle:
		return r.deal(w, t, f, f.Payload)
	case f.Kind == wire.KindOnly:
		r.only, r.narrowed = f.Slots(r.only[:0]), true
		return nil
	case f.Slot != wire.AllSlots && f.Kind != wire.KindDeclare:
		r.only = append(r.only[:0], f.Slot)
	case !narrowed:
		r.only = r.only[:0]
		for i := range t.slots {
			r.only = append(r.only, uint16(i))
		}
	}
	if len(r.only) == 0 || int(r.only[len(r.only)-1]) >= len(t.slots) {
		return fault.Errorf(fault.ErrProtocol, "it names an unknown consumer: a slot beyond the %d of trunk %d", len(t.slots), f.ID)
	}
	return r.handleSlots(w, t, f, lender)
}

// checkKnown passes over what has been given up, since its frames may still have been on
// their way.
func checkKnown(what string, id, last uint32) error {
	if id == 0 || id > last {
		return fault.Errorf(fault.ErrProtocol, "it names %s %d, which was never opened", what, id)
	}
	return nil
}

func (r *Receiver) handleAccount(w *work.List, f *wire.Frame) error {
	in, m := r.inlets[f.ID], f.Backlog()
	switch {
	case in == nil && r.version == wire.V1:
		return checkKnown("channel", f.ID, r.lastTrunk)
	case in == nil:
		return checkKnown("account", f.ID, r.lastInlet)
	case f.Kind == wire.KindReturn:
		r.tell(w, in, Item{Kind: ItemReturn})
	case m.Need > uint64(r.env.BufferSize):
		return fault.Errorf(fault.ErrProtocol, "it needs %d bytes for one frame on account %d", m.Need, f.ID)
	default:
		r.tell(w, in, Item{Kind: ItemBacklog, Size: uint32(m.Need), Count: min(m.Want, wire.MaxBuffer)})
	}
	return nil
}

// handleSlots acts on a frame for the slots in r.only.
func (r *Receiver) handleSlots(w *work.List, t *trunk, f *wire.Frame, lender *memory.Page) error {
	var it Item
	switch f.Kind {
	case wire.KindCancel:
		why := &fault.Remote{Who: "producer " + t.From.String(), Abort: f.Abort()}
		for _, i := range r.only {
			r.close(w, t, i, Item{Other: error(why), Flag: f.Flags&wire.FlagUnaccepted != 0})
		}
		return nil
	case wire.KindDeclare:
		t.declared = wire.Printable(string(f.Payload))
		it = Item{Kind: ItemDeclare, Other: t.declared}
	case wire.KindWatch:
		it.Kind = ItemWatch
	case wire.KindEvent:
		e := f.Event()
		e.Data = bytes.Clone(e.Data)
		it = Item{Kind: ItemEvent, Other: &e}
	case wire.KindEnd:
		var ok bool
		if r.counts, ok = f.Records(r.version, r.counts[:0]); !ok || len(r.counts) != len(r.only) {
			return fault.Errorf(fault.ErrProtocol, "it ends %d channels with %d counts", len(r.only), len(r.counts))
		}
		// Version 1 does not say, and was always taken to route by load.
		t.unbound = f.Flags&wire.FlagUnbound != 0 || r.version == wire.V1
		it = Item{Kind: ItemEnd, Flag: t.unbound}
	}
	asides := f.Kind == wire.KindDeclare || f.Kind == wire.KindWatch
	for n, i := range r.only {
		switch s := &t.slots[i]; {
		case s.state == closed, asides && s.state < open:
		case s.state == open && f.Kind == wire.KindData:
			r.run(w, s, f, lender)
		case s.state == open && f.Kind == wire.KindEnd:
			it.Count, s.state, t.inlets = r.counts[n], ended, nil
			r.put(w, s, it, prompt)
		case s.state == open, asides:
			r.put(w, s, it, prompt)
		case s.state != parked:
			return fault.Errorf(fault.ErrProtocol, "it goes on after the end of channel %d", f.ID)
		case f.Kind == wire.KindEnd && r.counts[n] == 0:
			s.state = parkedEnded
		default:
			return fault.Errorf(fault.ErrProtocol, "it uses channel %d before that is accepted", f.ID)
		}
		if r.broken != nil {
			break
		}
	}
	return nil
}

// close ends a channel here, and tells its input with the given item.
func (r *Receiver) close(w *work.List, t *trunk, i uint16, it Item) {
	s := &t.slots[i]
	switch in := r.table[s.inlet]; {
	case s.state == closed:
		return
	case in == nil:
		r.unpark(t)
	default:
		it.Kind = ItemClosed
		if r.put(w, s, it, prompt); in.placing.of(s.tag) {
			in.placing.drop()
		}
		if in.slots--; in.slots == 0 {
			r.tell(w, in, Item{Kind: ItemSettle})
			in.dropPage()
			r.table[in.place], r.places, r.shared = nil, append(r.places, in.place), nil
			if delete(r.inlets, in.id); r.inletFor[in.input] == in {
				delete(r.inletFor, in.input)
			}
		}
	}
	*s, t.inlets = slot{}, nil
	r.live.Add(-1)
	if t.live--; t.live == 0 {
		delete(r.trunks, t.Trunk)
		r.slots -= len(t.slots)
	}
}

func (r *Receiver) closeAll(w *work.List, all []slotID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range all {
		// Meanwhile the peer may have cancelled the trunk, and given its number to another.
		if t := r.trunks[id.trunk]; t != nil && int(id.slot) < len(t.slots) && (r.version == wire.V1 || t.slots[id.slot].state == ended) {
			r.close(w, t, id.slot, Item{})
		}
	}
	r.handOverPrompt(w)
}

// fail ends the channels of a link that is over.
func (r *Receiver) fail(w *work.List, n stream.News) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.packed.Len() > 0 {
		r.unpackFirst(w)
	}
	r.over = true
	for _, id := range slices.Sorted(maps.Keys(r.trunks)) {
		t := r.trunks[id]
		for i := range t.slots {
			if n.Kind != stream.Parted || !r.adopt(w, &t.slots[i]) {
				r.close(w, t, uint16(i), Item{Other: n.Err})
			}
		}
	}
	r.handOverPrompt(w)
	r.broken = nil
}
