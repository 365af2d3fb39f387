package outbound

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A trunk is channels of one output that lead to one node and were opened together. What is
// written for several of them waits in its queue, which is younger than any channel's own.
type trunk struct {
	out       *Output
	node      string
	port      *dispatch.Port
	channels  []channel // by slot
	tabs      []tab     // by slot, once a bundle has been sent
	consumers []int32
	index     []uint32 // the size and slot of each record in the queue's bundles
	lanes     []lane
	declared  string
	queue     backlog
	stall     stall
	sample    *dispatch.Account // one that its last bundle had records for
	frames    uint64            // that were for several channels
	tallies   []tally           // by slot, once any channel has had frames or waits of its own
	past      counts            // of a channel that has been opened again, which is alone in its trunk

	live, open, sides int
	due               fifo.Queue[*channel] // are to be looked at
	cancels           []cancel
	openedAt          time.Duration
	acceptedAt        time.Duration // when a channel last was
	heldAt            time.Duration // since when its first frame has waited for channels that are held
	alarm             work.Alarm

	bundled, reopened    bool
	misfit               bool // its node has turned out not to fit this one
	apart                bool // its queue is dealt out to the channels' own, without waiting
	announced, declaring bool
	posted, watch        bool
	unflushed, hurried   bool // has frames that wait for company, and is to send them
	unacked, askAck      bool // has sent since it last asked for an acknowledgement, and is to ask
}

type tally struct {
	frames  uint64
	blocked Blocked
}

type counts struct{ records, bytes, confirmed uint64 }

// A cancel is a channel that has been given up, and whose consumer is yet to be told.
type cancel struct {
	why      *wire.Abort
	slot     uint16
	accepted bool
}

func (o *Output) newTrunk(w *work.List, node string, consumers []int32) *trunk {
	t := &trunk{out: o, node: node, consumers: consumers, channels: make([]channel, len(consumers)), live: len(consumers), openedAt: w.Now}
	t.declared = o.declared
	t.queue.trunk, t.queue.total, t.alarm.Task = t, &o.queued, o.locked(t.post)
	for i := range t.channels {
		t.channels[i] = channel{trunk: t, slot: uint16(i), state: opening}
	}
	o.trunks, o.live, o.opening = append(o.trunks, t), o.live+t.live, o.opening+t.live
	t.connect(w)
	return t
}

// connect has the trunk announced on the present link to its node.
func (t *trunk) connect(w *work.List) {
	t.port = &dispatch.Port{Source: t, Again: t.port != nil}
	t.announced, t.posted, t.cancels = false, false, nil
	t.post(w)
}

func (t *trunk) post(w *work.List) {
	if !t.posted {
		t.posted = true
		w.Do(t.port)
	}
}

// sided yields the channels that have a side.
func (t *trunk) sided(yield func(*channel) bool) {
	for i, found := 0, 0; found < t.sides; i++ {
		if ch := &t.channels[i]; ch.side != nil {
			if found++; !yield(ch) {
				return
			}
		}
	}
}

// push queues a segment behind all that has been written for its channels.
func (t *trunk) push(w *work.List, s segment) {
	switch ch := s.target; {
	case t.live == 0:
		t.out.discard(&s, t.copies(&s))
		return
	case ch != nil && t.queue.Len() == 0:
		ch.enqueue(s)
		ch.attend(w)
	default:
		if s.kind == aBundle {
			t.note(s.data)
		}
		t.queue.push(s)
	}
	t.post(w)
}

// copies returns for how many channels each of a segment's records was written.
func (t *trunk) copies(s *segment) (n int) {
	if s.target != nil || s.kind == aBundle {
		return 1
	}
	for i := range t.channels {
		if !t.channels[i].is(sealed) {
			n++
		}
	}
	return n
}

// discard drops records that nobody wants.
func (o *Output) discard(s *segment, copies int) {
	o.dropped += uint64(copies) * uint64(s.records)
	s.page.Release()
}

// Sender implements [dispatch.Source].
func (t *trunk) Sender(w *work.List) *dispatch.Sender { return t.out.env.Sender(w, t.node, &t.out.cfg) }

// Attend implements [dispatch.Source].
func (t *trunk) Attend(b *dispatch.Batch, p *dispatch.Port) {
	o := t.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if t.port != p {
		return
	}
	t.posted = true // while it is attended to
	if !t.announced && b.Version != 0 && o.cfg.Use != Keep {
		t.announce(b)
	}
	if t.announced && t.declaring {
		t.declaring = false
		b.Declare(p, t.slots(b, func(ch *channel) bool { return ch.state != closed && !ch.is(endSent) }), t.declared)
	}
	for more := true; more; more = t.queue.Len() > 0 && t.advance(b) {
		for t.due.Len() > 0 {
			ch := t.due.Pop()
			ch.flags &^= due
			ch.pump(b, false)
		}
	}
	if t.watch && t.announced {
		t.watch = false
		if slots := t.slots(b, (*channel).awaitsMark); len(slots) > 0 {
			b.Watch(p, slots)
		}
	}
	if t.askAck {
		b.AskAck()
		t.unacked, t.askAck = false, false
	}
	if t.hurried {
		b.Hurry()
		t.unflushed, t.hurried = false, false
	}
	t.sendCancels(b)
	t.posted = false
	t.settle(b)
}

// settle ends a call from the link.
func (t *trunk) settle(b *dispatch.Batch) {
	t.apart = t.apart && (t.open == 0 || t.queue.Len() > 0)
	t.stall.set(t.cause(b.Room <= 0), b.W.Now)
	t.out.drained(b.W, &t.queue)
	t.out.advance(b.W)
}

func (t *trunk) cause(gated bool) cause {
	switch {
	case t.queue.Len() == 0:
		return notBlocked
	case t.open > 0 && gated || t.open == 0 && t.port.Trouble() != nil:
		return watermark
	}
	return noCredit
}

// slots returns those of the channels that keep accepts, until the batch is next used.
func (t *trunk) slots(b *dispatch.Batch, keep func(*channel) bool) []uint16 {
	s := scratchOf(b)
	s.slots = s.slots[:0]
	for i := range t.channels {
		if keep(&t.channels[i]) {
			s.slots = append(s.slots, uint16(i))
		}
	}
	return s.slots
}

func (t *trunk) announce(b *dispatch.Batch) {
	o := t.out
	if b.Version < wire.V2 && o.cfg.Attempt != 0 {
		o.fail(b.W, fault.Errorf(fault.ErrMismatch, "attempts need protocol version 2, and node %q speaks version 1", t.node), t.node)
		t.cancels = nil
		return
	}
	// A consumer that is dropped and added again must get its channels in order, also when
	// the earlier one is on its way from a link that has ended.
	for _, earlier := range o.trunks[:max(slices.Index(o.trunks, t), 0)] {
		if earlier.node == t.node && earlier.open == 0 && (!earlier.announced || !earlier.port.Beside(t.port)) {
			return
		}
	}
	defer o.postUnannounced(b.W, t.node)
	// Those that were given up just now are opened too, so that their consumers hear why.
	consumers := t.consumers
	if t.live+len(t.cancels) < len(consumers) {
		consumers = slices.Repeat([]int32{wire.NoConsumer}, len(consumers))
		for i := range t.channels {
			if t.channels[i].state != closed {
				consumers[i] = t.consumers[i]
			}
		}
		for _, c := range t.cancels {
			consumers[c.slot] = t.consumers[c.slot]
		}
	}
	if t.live+len(t.cancels) > 0 {
		b.Open(t.port, wire.Open{Exchange: o.cfg.Exchange, Attempt: o.cfg.Attempt, Producer: o.cfg.Subtask, Consumers: consumers})
		t.announced, t.declaring = true, t.declared != "" && t.live > 0
	}
	for ch := range t.sided {
		ch.attend(b.W)
	}
}

func (o *Output) postUnannounced(w *work.List, node string) {
	for _, t := range o.trunks {
		if t.node == node && !t.announced {
			t.post(w)
		}
	}
}

func (t *trunk) sendCancels(b *dispatch.Batch) {
	for s := scratchOf(b); t.announced && len(t.cancels) > 0; {
		first := t.cancels[0]
		s.slots = s.slots[:0]
		t.cancels = slices.DeleteFunc(t.cancels, func(c cancel) bool {
			same := c.why == first.why && c.accepted == first.accepted
			if same {
				s.slots = append(s.slots, c.slot)
				if a := t.channels[c.slot].account; a != nil {
					b.Fragmenting(a, t.port, c.slot, false)
				}
			}
			return same
		})
		slices.Sort(s.slots)
		b.Cancel(t.port, s.slots, first.why, first.accepted)
	}
	switch {
	case t.live > 0:
	case len(t.cancels) > 0:
		b.GiveUp(t.port)
	default:
		b.Close(t.port)
	}
}

// Hear implements [dispatch.Source].
func (t *trunk) Hear(w *work.List, p *dispatch.Port, n stream.News) {
	o := t.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if t.port != p {
		return
	}
	for i := range t.channels {
		switch ch := &t.channels[i]; {
		case ch.state == closed:
		case n.Kind == stream.Silent: // only records that can go elsewhere do not wait for it to mend
			if ch.state == open && o.reroutes() {
				ch.cancel(w, fault.Message(n.Err))
				ch.lose(w, n.Err)
			}
		case n.Kind == stream.Misfit:
			// To a load-routed output it is merely absent, as long as another may do.
			t.misfit = true
			if o.cfg.Use != Replay && !o.reroutes() && (o.policy == nil || !o.accepted && !slices.ContainsFunc(o.trunks, func(t *trunk) bool { return !t.misfit })) {
				o.fail(w, n.Err, t.node)
			}
		// One that was never accepted has sent no record, so it can start over at no cost.
		case ch.state == open || !n.Retry:
			ch.lose(w, n.Err)
		case ch.is(endSent):
			ch.flags &^= endSent
			ch.enqueue(segment{kind: anEnd})
		}
	}
	if n.Kind >= stream.Over && t.live > 0 {
		t.connect(w)
	}
	o.advance(w)
}

func (t *trunk) chores(w *work.List) {
	o := t.out
	if t.queue.Len() > 0 {
		t.stall.set(t.cause(t.port.Gated()), w.Now)
	}
	if o.syncing && t.open > 0 {
		t.watch = true
		t.post(w)
	}
	for ch := range t.sided {
		if ch.side.keeper != nil {
			ch.side.keeper.arena.Trim()
		}
		if ch.side.queue.Len() > 0 {
			ch.side.stall.set(ch.cause(t.port.Gated()), w.Now)
		}
	}
	if t.open < t.live && w.Overdue(t.openedAt, o.cfg.OpenTimeout) {
		for i := range t.channels {
			if ch := &t.channels[i]; ch.state == opening {
				ch.expire(w)
			}
		}
		o.advance(w)
	}
}
