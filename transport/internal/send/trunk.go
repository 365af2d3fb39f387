package send

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A trunk is channels of one output that lead to one node and were opened together. What is written for
// several of them waits in its queue, which is younger than any channel's own. The output's lock guards it.
type trunk struct {
	out      *Output
	port     *port
	channels []channel // by slot
	tallies  []tally   // the same
	lanes    []lane
	queue    backlog
	stall    stall
	sample   *account // one that its last frame for several channels was for
	frames   uint64   // that were for several channels

	live, open, sides int
	due               fifo.Queue[*channel] // are to be pumped
	wants             wants
	posted            bool // it is in its sender's mail
	announced         bool // on its port
	unflushed         bool // it has frames that wait for company
	unacked           bool // it has sent since it last asked for an acknowledgement
	apart             bool // its queue is dealt out to the channels' own, without waiting
	splitting         bool // its last bundle had records set aside, so the next is likely to
	reopened          bool // it is a lost channel's successor
	misfit            bool // its node has turned out not to fit this one

	heldAt     time.Duration // since when its first frame has waited for channels that are held
	acceptedAt time.Duration // when a channel last was
	openedAt   time.Duration
	alarm      work.Alarm

	node      string
	consumers []int32
	declared  string
	producers int  // that the exchange had when it was opened
	added     bool // the output did not begin with it
	cancels   []cancel
	pasts     map[uint16]*past // by slot; few channels have one
	earlier   *ChannelStats    // of the channel that it succeeds
}

// wants are what a trunk is to do when it is next attended to.
type wants uint8

const (
	toDeclare wants = 1 << iota
	toWatch         // the channels whose marks the producer waits for
	toAskAck
	toHurry
)

// A cancel is a channel that has been given up, and whose consumer is yet to be told.
type cancel struct {
	why  *wire.Abort
	slot uint16
}

// newTrunk returns a trunk that is yet to connect.
func (o *Output) newTrunk(node string, consumers []int32, now time.Duration) *trunk {
	t := &trunk{out: o, node: node, consumers: consumers, channels: make([]channel, len(consumers)), live: len(consumers), openedAt: now, declared: o.declared}
	t.tallies = make([]tally, len(consumers))
	t.producers, t.added = o.cfg.Producers, o.begun
	t.queue.trunk, t.queue.Total, t.alarm.Task = t, &o.queued, o.locked(t.post)
	for i := range t.channels {
		ch := &t.channels[i]
		ch.trunk, ch.slot, ch.state = t, uint16(i), opening
	}
	o.trunks, o.live, o.opening = append(o.trunks, t), o.live+t.live, o.opening+t.live
	return t
}

// connect has the trunk announced on the present link to its node.
func (t *trunk) connect(w *work.List) {
	t.port = &port{trunk: t, sender: t.out.env.Sender(w, t.node, &t.out.cfg), again: t.port != nil || t.reopened}
	t.announced, t.posted, t.cancels = false, false, nil
	t.post(w)
}

// post has the trunk attended to.
func (t *trunk) post(w *work.List) {
	if t.posted {
		return
	}
	t.posted = true
	if p := t.port; p.sender != nil {
		p.sender.post(w, func(m *mail) { m.ports = append(m.ports, p) })
	} else {
		w.Do(work.Func(func(w *work.List) { p.hear(w, stream.News{Kind: stream.Over, Err: fault.ErrNodeClosed}) }))
	}
}

func (t *trunk) want(w *work.List, what wants) {
	t.wants |= what
	t.post(w)
}

// sided yields the channels that have a side.
func (t *trunk) sided(yield func(*channel) bool) {
	for i, found := 0, 0; found < t.sides; i++ {
		if ch := &t.channels[i]; ch.side != nil {
			found++
			if !yield(ch) {
				return
			}
		}
	}
}

// push queues a segment behind all that has been written for its channels.
func (t *trunk) push(w *work.List, s queue.Segment) {
	switch ch := targetOf(&s); {
	case t.live == 0:
		t.out.discard(&s, t.copies(&s))
	case ch != nil && t.queue.Len() == 0:
		ch.enqueue(s)
		ch.Attend(w)
	default:
		t.queue.Add(s)
		t.post(w)
	}
}

// copies returns for how many channels each of a segment's records was written.
func (t *trunk) copies(s *queue.Segment) (n int) {
	if s.Target != nil || s.Kind == queue.Bundle {
		return 1
	}
	for i := range t.channels {
		if t.channels[i].ending < sealed {
			n++
		}
	}
	return n
}

// attend sends whatever has come up since the trunk was last posted.
func (p *port) attend(b *batch) {
	t := p.trunk
	t.out.mu.Lock()
	defer t.out.mu.Unlock()
	if t.port != p {
		return
	}
	t.posted = true // while it is attended to
	if !t.announced && b.sender.met {
		t.announce(b)
	}
	if t.announced && t.wants&toDeclare != 0 {
		b.control(p, nil, wire.Frame{Kind: wire.KindDeclare, Payload: []byte(t.declared)})
	}
	for more := true; more; more = t.queue.Len() > 0 && t.advance(b) {
		for t.due.Len() > 0 {
			ch := t.due.Pop()
			ch.flags &^= inDue
			ch.pump(b, false)
		}
	}
	t.doWants(b)
	t.sendCancels(b)
	t.posted = false
	t.settle(b)
}

func (t *trunk) doWants(b *batch) {
	if t.wants&toWatch != 0 {
		b.slots = b.slots[:0]
		for i := range t.channels {
			if t.channels[i].awaitsMark() {
				b.slots = append(b.slots, uint16(i))
			}
		}
		if len(b.slots) > 0 {
			b.control(t.port, b.slots, wire.Frame{Kind: wire.KindWatch})
		}
	}
	if t.wants&toAskAck != 0 {
		b.patience.AskAck, t.unacked = true, false
	}
	if t.wants&(toAskAck|toHurry) != 0 {
		b.hurry()
		t.unflushed = false
	}
	t.wants = 0
}

// settle ends a call from the link.
func (t *trunk) settle(b *batch) {
	t.apart = t.apart && (t.open == 0 || t.queue.Len() > 0)
	t.stall.set(t.cause(b.room <= 0), b.w.Now)
	t.out.relieve(b.w, &t.queue)
	t.out.advance(b.w)
}

func (t *trunk) announce(b *batch) {
	o := t.out
	// A consumer that is dropped and added again must get its channels in order, also when the earlier
	// one is on its way from a link that has ended.
	for _, earlier := range o.trunks[:max(slices.Index(o.trunks, t), 0)] {
		if earlier.node == t.node && earlier.open == 0 && (!earlier.announced || earlier.port.sender != t.port.sender) {
			return
		}
	}
	if t.live+len(t.cancels) > 0 {
		m := wire.Open{Exchange: o.cfg.Exchange, Attempt: o.cfg.Attempt, Producer: o.cfg.Subtask, Producers: t.producers, Added: t.added, Consumers: t.toOpen()}
		if !t.added {
			m.JoinAt = o.cfg.JoinAt
		}
		b.sender.announce(b, t.port, m)
		t.announced = true
		if t.declared != "" {
			t.wants |= toDeclare
		}
	}
	for ch := range t.sided {
		ch.Attend(b.w)
	}
	o.postUnannounced(b.w, t.node)
}

// toOpen returns the consumer of each slot that is to be announced. Those that were given up just now are
// opened too, so that their consumers hear why.
func (t *trunk) toOpen() []int32 {
	if t.live+len(t.cancels) == len(t.consumers) {
		return t.consumers
	}
	consumers := slices.Repeat([]int32{wire.NoConsumer}, len(t.consumers))
	for i := range t.channels {
		if t.channels[i].state != closed {
			consumers[i] = t.consumers[i]
		}
	}
	for _, c := range t.cancels {
		consumers[c.slot] = t.consumers[c.slot]
	}
	return consumers
}

func (o *Output) postUnannounced(w *work.List, node string) {
	for _, t := range o.trunks {
		if t.node == node && !t.announced {
			t.post(w)
		}
	}
}

func (t *trunk) sendCancels(b *batch) {
	p := t.port
	for t.announced && len(t.cancels) > 0 {
		why, accepted := t.cancels[0].why, false
		b.slots = b.slots[:0]
		for _, c := range t.cancels {
			if c.why != why {
				continue
			}
			b.slots = append(b.slots, c.slot)
			if a := t.channels[c.slot].account; a != nil {
				accepted = true
				a.fragmenting(b, waiter{p, c.slot}, false)
			}
		}
		t.cancels = slices.DeleteFunc(t.cancels, func(c cancel) bool { return c.why == why })
		slices.Sort(b.slots)
		b.control(p, b.slots, why.Frame(wire.KindCancel))
		if accepted {
			b.unpin = append(b.unpin, p.id)
		}
	}
	switch {
	case t.live > 0:
	case len(t.cancels) > 0:
		b.sender.giveUp(p)
	default:
		b.sender.remove(p)
	}
}

// close follows the closing of the trunk's last channel.
func (t *trunk) close(w *work.List) {
	o := t.out
	for t.queue.Len() > 0 {
		s := t.queue.Take()
		if o.err == nil {
			o.discard(&s, t.copies(&s))
		} else {
			s.Page.Release() // they count as unconfirmed
		}
	}
	t.alarm.Drop(w)
	t.stall.set(notBlocked, w.Now)
	o.relieve(w, &t.queue)
	o.trunks = slices.DeleteFunc(slices.Clone(o.trunks), func(other *trunk) bool { return other == t })
	t.post(w)
	o.postUnannounced(w, t.node)
}

// hear takes news of the link. After its end the port is of no more use.
func (p *port) hear(w *work.List, n stream.News) {
	t, o := p.trunk, p.trunk.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if t.port != p {
		return
	}
	for i := range t.channels {
		switch ch := &t.channels[i]; {
		case ch.state == closed:
		case n.Kind == stream.Misfit:
			o.route.misfit(w, t, n.Err)
		case n.Kind == stream.Silent:
			if ch.state == open && o.route.reroutes() { // there is no need to wait for the link to mend
				ch.cancel(w, fault.Message(n.Err))
				ch.lose(w, n.Err)
			}
		// One that was never accepted has sent no record, so it can start over at no cost.
		case ch.state == open || !n.Retry:
			ch.lose(w, n.Err)
		case ch.ending == endSent:
			ch.ending = endQueued
			ch.enqueue(queue.Segment{Kind: queue.End})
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
		t.stall.set(t.cause(t.port.gated()), w.Now)
	}
	if o.syncing && t.open > 0 {
		t.want(w, toWatch)
	}
	for ch := range t.sided {
		if k := ch.side.keeper; k != nil {
			k.Arena.Trim()
		}
		if ch.side.queue.Len() > 0 {
			ch.side.stall.set(ch.cause(t.port.gated()), w.Now)
		}
	}
	if t.open < t.live && w.Overdue(t.openedAt, o.cfg.OpenTimeout) {
		for i := range t.channels {
			if ch := &t.channels[i]; ch.state == opening {
				o.route.giveUp(w, ch, ch.awaited(), t.node)
			}
		}
		o.advance(w)
	}
}
