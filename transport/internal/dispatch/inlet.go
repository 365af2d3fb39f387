package dispatch

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An ItemKind says what an [Item] is.
type ItemKind uint8

// The kinds of item. Those from ItemBacklog on concern the account, and not one channel.
const (
	ItemRun     ItemKind = iota // records of one channel, or a fragment
	ItemMixed                   // records of any channels, each followed by its tag
	ItemEvent                   // Other is a *wire.Event, which other inputs share
	ItemEnd                     // after Count records; Flag says that they were unbound
	ItemDeclare                 // Other is the text
	ItemWatch                   // the producer waits for confirmations
	// ItemClosed is the last of a channel. Other is why, unless the input has had the last
	// word. Flag says that the producer never heard that it was accepted.
	ItemClosed
	ItemBacklog // Size is needed, and Count is wanted
	ItemReturn
	ItemSettle // the last of an account
)

// An Item is something that has arrived for an input.
type Item struct {
	Kind           ItemKind
	Codec          uint8 // of the first Packed bytes of Data
	Tag            uint16
	Rerouted, Flag bool
	Lent           bool   // Page is a local producer's
	Size, Packed   uint32 // Data is missing if the record is over the limit
	Records        uint32 // whole ones
	Total          uint32 // the length of the record that it is a fragment of
	Count          uint64
	Data           []byte
	Page           *memory.Page
	Other          any
}

// Release lets go of the item's memory.
func (it *Item) Release() {
	if it.Lent {
		it.Page.Return()
	} else {
		it.Page.Release()
	}
	it.Data, it.Page, it.Lent = nil, nil, false
}

// A Sink is the input's end of an account.
type Sink interface {
	// Deliver takes the items over. It returns how much is worth a further call, or an
	// error that cuts the peer off.
	Deliver(w *work.List, items []Item) (step credit.Amount, err error)
	// Page returns memory for n bytes that credit covers.
	Page(n int) *memory.Page
	// Large returns memory for a record of n bytes that begins with the channel's next
	// fragment, or nil if there is none to spare or a record has begun.
	Large(tag uint16, n int) *memory.Page
	// Report is called by the holder of the turn to send.
	Report(r *Report)
}

// An urgency is how soon what an inlet has is handed over.
type urgency uint8

const (
	empty  urgency = iota
	lazy           // when there is a step's worth, or after a while
	prompt         // at the end of the read
)

// An Inlet is where the frames of one account arrive. It gathers them, so that the input's
// lock is taken and its consumer woken once for many.
type Inlet struct {
	// Guarded by the receiver's lock. These are used for each record.
	buf            []byte // the page's memory
	fill           int
	mixed, mixedTo int // records since start, and the count at which to hand over
	urgency        urgency
	used           bool // since the last chores

	start    int // where the mixed records that are not yet an item begin
	page     *memory.Page
	placing  placing
	pending  []Item
	gathered credit.Amount // in pending
	step     credit.Amount
	since    time.Duration // when it stopped being empty
	lazy     bool          // is in Receiver.lazy
	slots    int           // channels that are not closed
	input    Input

	// Sink is set by the input that first attaches a channel.
	Sink Sink
	// Solo is true if the account has one channel, whose barrier or end also ends the epoch,
	// and whose counts go with its credit.
	Solo bool
	// Agreed is a declaration that the input has no need to hear again. Deliver may set it.
	Agreed string

	peer     *Peer
	id       uint32
	place    uint32        // in Receiver.table
	worth    atomic.Uint64 // step.Bytes, for anyone
	posted   bool          // guarded by the sender's mu
	deferred bool          // the turn's
}

// Local reports whether the producers are on this node. Anyone may call it.
func (in *Inlet) Local() bool { return in.peer.local }

// RTT returns the link's round trip. Anyone may call it.
func (in *Inlet) RTT() time.Duration { return in.peer.link.RTT() }

// Violate cuts the producers' node off. The caller holds no lock.
func (in *Inlet) Violate(w *work.List, err error) { in.peer.link.Violate(w, err) }

// deal copies each record of a bundle to its input's page.
func (r *Receiver) deal(w *work.List, t *trunk, f *wire.Frame, data []byte) error {
	u, records := prompt, uint32(0)
	if f.Flags&wire.FlagMore != 0 {
		u = lazy
	}
	inlets, tag := r.uniform(t)
	if inlets == nil && int(f.Count) > len(t.slots)/16 {
		framing.Warm(t.slots)
	}
	for at := 0; at < len(data); records++ {
		_, end := framing.Short(data, at)
		if end > len(data) {
			end = framing.End(data, at)
		}
		next := end + framing.TagSize
		if next > len(data) {
			return fault.Errorf(fault.ErrProtocol, "a record goes past the end of its bundle")
		}
		i := int(framing.Tag(data, end))
		var in *Inlet
		switch {
		case i < len(inlets):
			in = inlets[i]
		case i < len(t.slots) && t.slots[i].state == open:
			in, tag = r.table[t.slots[i].inlet], t.slots[i].tag
		default:
			return fault.Errorf(fault.ErrProtocol, "a bundle has a record for an unknown consumer: slot %d is not open", i)
		}
		n := next - at
		if in.fill+n > len(in.buf) || in.urgency < u {
			r.makeRoom(w, in, n, u)
		}
		to := in.buf[in.fill : in.fill+n]
		copy(to, data[at:next])
		framing.PutTag(to, n-framing.TagSize, tag)
		in.fill += n
		framing.PrefetchAt(in.buf, in.fill)
		if in.mixed++; in.mixed >= in.mixedTo {
			r.handOver(w, in)
		}
		at = next
	}
	if records != f.Count {
		return fault.Errorf(fault.ErrProtocol, "a bundle does not hold the records that it claims")
	}
	return nil
}

// uniform returns each slot's inlet if all are open with one tag, as they are when all the
// inputs have met the producers in the same order. Trunks with the same inlets share one
// table, which then stays in the cache where their own slots would not.
func (r *Receiver) uniform(t *trunk) (inlets []*Inlet, tag uint16) {
	if !t.compared && t.parked == 0 {
		t.compared, t.tag = true, t.slots[0].tag
		if slices.ContainsFunc(t.slots, func(s slot) bool { return s.state != open || s.tag != t.tag }) {
			return nil, 0
		}
		if !slices.EqualFunc(t.slots, r.shared, func(s slot, in *Inlet) bool { return r.table[s.inlet] == in }) {
			r.shared = make([]*Inlet, len(t.slots))
			for i, s := range t.slots {
				r.shared[i] = r.table[s.inlet]
			}
		}
		t.inlets = r.shared
	}
	return t.inlets, t.tag
}

// run passes a Data frame on. Its memory is the producer's if that will lend it.
func (r *Receiver) run(w *work.List, s *slot, f *wire.Frame, lender *memory.Page) {
	in, size := r.table[s.inlet], int(f.Size)
	it := Item{
		Kind: ItemRun, Codec: f.Codec, Rerouted: f.Flags&wire.FlagRerouted != 0,
		Size: f.Size, Packed: uint32(len(f.Payload)), Records: f.Count,
	}
	if f.Flags&wire.FlagFragment != 0 {
		it.Records, it.Total = 0, f.Count
	}
	u := prompt
	if lender != nil {
		u = lazy // the sender says when its producers have no more
	}
	switch {
	case int64(it.Total) > int64(r.env.MaxRecord):
	case lender != nil && !in.placing.of(s.tag) && lender.Lend():
		it.Data, it.Page, it.Lent = f.Payload, lender, true
	case r.place(w, in, s.tag, &it):
		copy(it.Data, f.Payload)
	default:
		in.seal()
		r.makeRoom(w, in, size, u)
		it.Data, it.Page = in.buf[in.fill:in.fill+size], in.page.Retain()
		in.fill += size
		in.start = in.fill
		copy(it.Data, f.Payload)
	}
	in.gathered.Bytes += wire.DataCost(size)
	in.gathered.Records += uint64(it.Records)
	r.put(w, s, it, u)
}

// maxPending is how many items an inlet gathers at most.
const maxPending = 16

// put adds an item of a channel.
func (r *Receiver) put(w *work.List, s *slot, it Item, u urgency) {
	in := r.table[s.inlet]
	if it.Kind == ItemDeclare && it.Other.(string) == in.Agreed {
		return
	}
	it.Tag = s.tag
	in.seal()
	in.pending = append(in.pending, it)
	if r.list(w, in, u); len(in.pending) >= maxPending || in.gathered.Bytes >= in.step.Bytes || in.gathered.Records >= in.step.Records {
		r.handOver(w, in)
	}
}

// tell hands an item of the account over at once.
func (r *Receiver) tell(w *work.List, in *Inlet, it Item) {
	in.seal()
	in.pending = append(in.pending, it)
	r.handOver(w, in)
}

// seal makes an item of the mixed records.
func (in *Inlet) seal() {
	if size := in.fill - in.start; size > 0 {
		in.pending = append(in.pending, Item{
			Kind: ItemMixed, Size: uint32(size), Records: uint32(in.mixed), Data: in.buf[in.start:in.fill], Page: in.page.Retain(),
		})
		in.gathered.Bytes += uint64(size)
		in.gathered.Records += uint64(in.mixed)
		in.start, in.mixed, in.mixedTo = in.fill, 0, in.mixedTo-in.mixed
	}
}

// makeRoom has the inlet's page take n more bytes.
func (r *Receiver) makeRoom(w *work.List, in *Inlet, n int, u urgency) {
	if in.page != nil && in.start == in.fill && in.page.Sole() {
		in.start, in.fill = 0, 0 // all of it has been read, and its start is still in the cache
	}
	if in.fill+n > len(in.buf) {
		if in.seal(); in.gathered.Bytes+uint64(n) >= in.step.Bytes {
			r.handOver(w, in)
		}
		in.dropPage()
		in.page = in.Sink.Page(max(n, int(min(in.step.Bytes, uint64(r.env.BufferSize)))))
		in.buf = in.page.Bytes()
		r.chores.Set(w, w.Now+work.ChorePeriod)
	}
	r.list(w, in, u)
}

func (in *Inlet) dropPage() {
	in.page.Keep(in.fill)
	in.page, in.buf, in.start, in.fill = nil, nil, 0, 0
}

func (r *Receiver) list(w *work.List, in *Inlet, u urgency) {
	if in.urgency == empty {
		in.since, in.used = w.Now, true
	}
	switch {
	case u <= in.urgency:
		return
	case u == prompt:
		r.prompt = append(r.prompt, in)
	case !in.lazy:
		if in.lazy, r.lazy = true, append(r.lazy, in); len(r.lazy) == 1 {
			r.alarm.Set(w, w.Now+r.patience())
		}
	}
	in.urgency = u
}

// patience is how long records wait for more. Waking a consumer costs as much as some tens
// of records, so the more inputs share a link, the longer they wait.
func (r *Receiver) patience() time.Duration {
	return min(max(time.Duration(len(r.inlets))*32*time.Microsecond, work.Soon), 16*time.Millisecond)
}

func (r *Receiver) handOver(w *work.List, in *Inlet) {
	if in.seal(); len(in.pending) > 0 {
		step, err := in.Sink.Deliver(w, in.pending)
		if r.broken == nil {
			r.broken = err
		}
		if step.Bytes != in.step.Bytes {
			in.worth.Store(step.Bytes)
		}
		clear(in.pending)
		in.pending, in.gathered, in.step = in.pending[:0], credit.Amount{}, step
	}
	in.urgency, in.mixedTo = empty, int(in.step.Records)
}

func (r *Receiver) handOverPrompt(w *work.List) {
	for _, in := range r.prompt {
		if in.urgency == prompt {
			r.handOver(w, in)
		}
	}
	clear(r.prompt)
	r.prompt = r.prompt[:0]
}

// handOverLazy hands over what has waited for so long.
func (r *Receiver) handOverLazy(w *work.List, age time.Duration) {
	still := r.lazy[:0]
	for _, in := range r.lazy {
		if in.urgency != empty && (age == 0 || w.Now-in.since >= age) {
			r.handOver(w, in)
		}
		if in.lazy = in.urgency != empty; in.lazy {
			still = append(still, in)
		}
	}
	clear(r.lazy[len(still):])
	if r.lazy = still; len(still) > 0 {
		r.alarm.Set(w, w.Now+max(age/2, work.Soon))
	}
}

// dropIdlePages frees the pages that nothing has been put in since the last call.
func (r *Receiver) dropIdlePages(w *work.List) {
	for _, in := range r.inlets {
		if !in.used && in.urgency == empty {
			in.dropPage()
		}
		if in.used = false; in.page != nil {
			r.chores.Set(w, w.Now+work.ChorePeriod)
		}
	}
}
