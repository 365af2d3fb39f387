// Package recv is the consumers' side of the core. A [Receiver] acts on the frames that producers
// send on one link, and answers them. An [Input] is one consumer's queue. The package knows nothing
// of sockets or outputs, and leaves the sizing of credit to package credit and the merging of events
// to package align.
//
// In the order in which a record meets them:
//
//	receiver.go  frames from producers; unpack.go takes compressed bundles off the event loop
//	meet.go      channels that wait for their inputs; attach.go and roster.go are the input's side
//	join.go      producers that join at a barrier
//	deal.go      sorting a bundle's records into a list for each input
//	arrive.go    what the input does with a frame or a list; item.go is what it queues
//	take.go      what the consumer sees; assemble.go, events.go and hold.go are parts of that
//	siding.go    records that may not be read yet; pause.go is one reason for it
//	overtake.go  barriers that do not wait their turn; loan.go lets in what lies before them,
//	             and overtaken.go lists it
//	united.go    an input that is read together with others
//	stall.go     a consumer that slows down, and the records that it hands back
//	confirm.go   the last word on each record
//	account.go   what producers are to be told; reporter.go sends it
//
// A receiver's lock is taken once for each read of the socket, and an input's once for each run or
// list. They nest in that order, and the reporter's and the registry's lie under both.
package recv

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// Env is what all of a node's receivers and inputs share.
type Env struct {
	Name        string
	Clock       *work.Clock
	BufferSize  int
	MaxRecord   int
	MaxChannels int // from one peer; half of them may be waiting for their inputs
	MaxTrunks   int // the same, for the trunks that hold them; and the channels of an elastic input
	OrphanTime  time.Duration
	Encrypted   bool
	Large       *memory.Budget
	Slabs       *memory.Slabs
	Directory   Directory
	Leaks       Leaks

	orphans atomic.Int64
}

// A slotState is how far a channel has come on its link.
//
//	parked ──► open ──► ended      any ──► closed
//	   └──► parkedEnded ──┘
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
	tag   uint16 // the channel's number in its account
	state slotState
}

// A trunk is the channels from one output.
type trunk struct {
	*Origin
	slots        []slot
	consumers    []int32 // by slot, while any is parked
	live, parked int
	declared     string
	unbound      bool
}

// A Receiver hands one link's frames to their inputs. Its methods are safe for concurrent use.
type Receiver struct {
	env      *Env
	link     stream.Carrier
	local    bool
	live     atomic.Int64 // channels
	reporter reporter

	mu        sync.Mutex
	trunks    map[uint32]*trunk
	slots     int      // of those, open or not
	lastTrunk uint32   // the highest so far
	only      []uint16 // the slots of the present frame, or of the next if narrowed
	narrowed  bool
	counts    []uint64
	broken    error // why the peer is to be cut off
	over      bool
	dealer
	parking
	unpacker
}

// NewReceiver returns a receiver without channels. It is local if the link leads to its own node.
func NewReceiver(env *Env, link stream.Carrier, local bool) *Receiver {
	r := &Receiver{env: env, link: link, local: local, trunks: map[uint32]*trunk{}}
	r.inlets, r.inletFor, r.table = map[uint32]*inlet{}, map[*Input]*inlet{}, []*inlet{nil}
	r.waiting = map[string][]*trunk{}
	r.alarm.Task = r.locked(func(w *work.List) { r.handOverLazy(w, r.patience()) })
	r.reporter.init(r)
	return r
}

// Busy reports whether there are channels. It takes no lock.
func (r *Receiver) Busy() bool { return r.live.Load() > 0 }

// locked returns a task that does f for anyone but the link's reader.
func (r *Receiver) locked(f func(*work.List)) work.Func {
	return func(w *work.List) {
		r.mu.Lock()
		f(w)
		r.unlock(w)
	}
}

func (r *Receiver) unlock(w *work.List) {
	r.handOverPrompt(w)
	broken := r.broken
	r.mu.Unlock()
	if broken != nil {
		r.link.Violate(w, broken)
	}
}

// Receive acts on the producers' frames among those of one read, which lie in the page. An error
// cuts the peer off.
func (r *Receiver) Receive(w *work.List, frames []wire.Frame, page *memory.Page) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := 0; i < len(frames) && r.broken == nil && !r.over; i++ {
		switch f := &frames[i]; {
		case f.Kind.FromConsumer() || f.Kind == wire.KindNote:
		case f.Kind == wire.KindBundle && f.Codec != 0 || r.packed.Len() > 0:
			r.putOff(w, f)
		default:
			r.handle(w, f, page)
		}
	}
	r.handOverPrompt(w)
	return r.broken
}

// ReceiveLocal is Receive for frames that lie in their producers' own memory. With hurry, no more
// are about to follow.
func (r *Receiver) ReceiveLocal(w *work.List, entries []stream.Entry, hurry bool) {
	r.mu.Lock()
	defer r.unlock(w)
	for i := range entries {
		f, page := entries[i].Frame, entries[i].Page
		if f.Kind != wire.KindBundle {
			r.handle(w, &f, page)
			continue
		}
		// One copy in a piece costs less than a loan of the producer's page to each consumer.
		f.Payload, page = r.env.Slabs.Get(len(f.Payload))
		copy(f.Payload, entries[i].Frame.Payload)
		r.handle(w, &f, page)
		page.Release()
	}
	if hurry && len(r.lazy) <= fewInputs {
		r.handOverLazy(w, 0)
	}
}

// Hear takes news of the link.
func (r *Receiver) Hear(w *work.List, n stream.News) {
	switch n.Kind {
	case stream.Room:
		r.reporter.resume(w)
	case stream.Over, stream.Parted:
		r.fail(w, n)
	}
}

// Close sends the last words of every input, and then runs a task.
func (r *Receiver) Close(w *work.List, then work.Task) { r.reporter.close(w, then) }

func (r *Receiver) breach(err error) { r.broken = cmp.Or(r.broken, err) }

func (r *Receiver) breachf(format string, args ...any) {
	r.breach(fault.Errorf(fault.ErrProtocol, format, args...))
}

func (r *Receiver) handle(w *work.List, f *wire.Frame, page *memory.Page) {
	narrowed := r.narrowed
	r.narrowed = false
	switch f.Kind {
	case wire.KindOpen:
		r.open(w, f)
		return
	case wire.KindAbort:
		r.abort(w, f)
		return
	case wire.KindBacklog, wire.KindReturn:
		r.handleAccount(w, f)
		return
	}
	t := r.trunks[f.ID]
	if t != nil && t.declared == "" && f.Kind.HasRecords() {
		r.declareAll(w, t, undeclared)
	}
	switch {
	case t == nil:
		r.passOver("channel", f.ID, r.lastTrunk)
	case f.Kind == wire.KindBundle:
		r.deal(w, t, f, page)
	case f.Kind == wire.KindOnly:
		r.only, r.narrowed = f.Slots(r.only[:0]), true
	default:
		r.listSlots(t, f, narrowed)
		if r.broken == nil {
			r.handleSlots(w, t, f, page)
		}
	}
}

// passOver ignores a frame for what has been given up, since that may still have been on its way.
func (r *Receiver) passOver(what string, id, last uint32) {
	if id == 0 || id > last {
		r.breachf("it names %s %d, which was never opened", what, id)
	}
}

// listSlots leaves the slots that a frame names in r.only.
func (r *Receiver) listSlots(t *trunk, f *wire.Frame, narrowed bool) {
	switch {
	case f.Slot != wire.AllSlots && f.Kind != wire.KindDeclare:
		r.only = append(r.only[:0], f.Slot)
	case !narrowed:
		r.only = r.only[:0]
		for i := range t.slots {
			r.only = append(r.only, uint16(i))
		}
	}
	if len(r.only) == 0 || int(r.only[len(r.only)-1]) >= len(t.slots) {
		r.breachf("it names an unknown consumer: a slot beyond the %d of trunk %d", len(t.slots), f.ID)
	}
}

func (r *Receiver) handleAccount(w *work.List, f *wire.Frame) {
	switch in, m := r.inlets[f.ID], f.Backlog(); {
	case in == nil:
		r.passOver("account", f.ID, r.lastAccount)
	case f.Kind == wire.KindReturn:
		r.tell(w, in, (*account).returned)
	case m.Need > uint64(r.env.BufferSize):
		r.breachf("it needs %d bytes for one frame on account %d", m.Need, f.ID)
	default:
		r.tell(w, in, func(a *account) { a.asked(w, m) })
	}
}

// handleSlots acts on a frame for the slots in r.only.
func (r *Receiver) handleSlots(w *work.List, t *trunk, f *wire.Frame, page *memory.Page) {
	switch f.Kind {
	case wire.KindData:
		shared := len(r.only) > 1
		r.stream(w, t, func(ch *channel) error { return ch.arriveRun(w, f, page, shared) })
	case wire.KindEvent:
		e := f.Event()
		e.Data = bytes.Clone(e.Data)
		e.Due += w.Now
		r.stream(w, t, func(ch *channel) error { return ch.arriveEvent(w, &e, f.Flags&wire.FlagLent != 0) })
	case wire.KindReclaim:
		r.stream(w, t, func(ch *channel) error {
			ch.handBack(w, f.Args[0])
			return nil
		})
	case wire.KindBorrow:
		r.stream(w, t, func(ch *channel) error { return ch.borrow(w, f.Args[0]) })
	case wire.KindEnd:
		r.end(w, t, f)
	case wire.KindCancel:
		why := &fault.Remote{Who: "producer " + t.From.String(), Abort: f.Abort()}
		for _, i := range r.only {
			r.close(w, t, i, why)
		}
	case wire.KindDeclare:
		r.declareAll(w, t, wire.Printable(string(f.Payload)))
	case wire.KindWatch:
		for _, i := range r.only {
			if s := &t.slots[i]; s.state >= open {
				r.tell(w, r.table[s.inlet], func(a *account) { a.channels[s.tag].watch(w) })
			}
		}
	}
}

// stream passes on what keeps its order among the records of the slots in r.only.
func (r *Receiver) stream(w *work.List, t *trunk, arrive func(*channel) error) {
	for _, i := range r.only {
		r.pass(w, t, &t.slots[i], arrive)
	}
}

func (r *Receiver) pass(w *work.List, t *trunk, s *slot, arrive func(*channel) error) {
	switch {
	case r.broken != nil || s.state == closed:
	case s.state == open:
		r.tell(w, r.table[s.inlet], func(a *account) { r.breach(arrive(a.channels[s.tag])) })
	case s.state == parked:
		r.breachf("it uses channel %d before that is accepted", t.Trunk)
	default:
		r.breachf("it goes on after the end of channel %d", t.Trunk)
	}
}

func (r *Receiver) end(w *work.List, t *trunk, f *wire.Frame) {
	var ok bool
	r.counts, ok = f.Records(r.counts[:0])
	if !ok || len(r.counts) != len(r.only) {
		r.breachf("it ends %d channels with %d counts", len(r.only), len(r.counts))
		return
	}
	t.unbound = f.Flags&wire.FlagUnbound != 0
	for n, i := range r.only {
		if s := &t.slots[i]; s.state == parked && r.counts[n] == 0 {
			s.state = parkedEnded
		} else {
			r.endSlot(w, t, s, r.counts[n])
		}
	}
}

func (r *Receiver) endSlot(w *work.List, t *trunk, s *slot, records uint64) {
	r.pass(w, t, s, func(ch *channel) error { return ch.arriveEnd(w, records, t.unbound) })
	if s.state == open {
		s.state = ended
	}
}

// undeclared stands for the declaration of a producer that has sent records without one.
const undeclared = "a way that it does not declare"

// declareAll takes a trunk's first declaration.
func (r *Receiver) declareAll(w *work.List, t *trunk, text string) {
	if t.declared != "" {
		return
	}
	t.declared = text
	for i := range t.slots {
		r.declare(w, t, &t.slots[i])
	}
}

// declare tells a channel's input how its producer routes, unless it has agreed to that before.
func (r *Receiver) declare(w *work.List, t *trunk, s *slot) {
	if in := r.table[s.inlet]; in != nil && t.declared != "" && (t.declared != in.agreed || t.JoinAt != 0) {
		r.tell(w, in, func(a *account) { in.agreed = a.channels[s.tag].declare(w, t.declared) })
	}
}

// close ends a channel here, and tells its input why, unless that has had the last word.
func (r *Receiver) close(w *work.List, t *trunk, i uint16, why error) {
	s := &t.slots[i]
	switch in := r.table[s.inlet]; {
	case s.state == closed:
		return
	case in == nil:
		r.unpark(t)
	default:
		r.tell(w, in, func(a *account) { a.channels[s.tag].close(w, why) })
		r.leave(w, in)
	}
	*s = slot{}
	r.live.Add(-1)
	t.live--
	if t.live == 0 {
		delete(r.trunks, t.Trunk)
		r.slots -= len(t.slots)
	}
}

// closeDone closes the channels whose last word has entered the link.
func (r *Receiver) closeDone(w *work.List, all []slotID) {
	r.mu.Lock()
	defer r.unlock(w)
	for _, id := range all {
		// Meanwhile the peer may have cancelled the trunk, and given its number to another.
		if t := r.trunks[id.trunk]; t != nil && int(id.slot) < len(t.slots) && t.slots[id.slot].state == ended {
			r.close(w, t, id.slot, nil)
		}
	}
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
			adopted := n.Kind == stream.Parted && r.adopt(w, &t.slots[i])
			if !adopted {
				r.close(w, t, uint16(i), n.Err)
			}
		}
	}
	r.broken = nil
}
