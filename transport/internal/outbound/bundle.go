package outbound

import (
	"cmp"
	"slices"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A verdict is what becomes of one channel's part of a frame for several.
type verdict uint8

const (
	goes    verdict = iota
	waits           // for credit that should come soon
	isHeld          // by its consumer, which may be about to let it go on
	aside           // it joins the channel's own queue
	dropped         // nobody wants it
)

// A part is one channel's records in such a frame.
type part struct {
	account        *dispatch.Account
	bytes, records uint32
	verdict        verdict
}

// A tab is all that a bundle needs to know of a channel. A trunk's tabs stay in the cache
// where its channels would not.
type tab struct {
	bytes   uint32 // sent, and not yet added to the channel's own counts
	records uint16 // likewise
	free    bool   // it may send, on the account that its line has for the slot
}

// fold brings the channel's counts up to date, and has the next bundle look at it again. It
// comes with any change that could stop the channel.
func (ch *channel) fold() {
	if ch.counted().trunk.tabs != nil {
		ch.trunk.tabs[ch.slot].free = false
	}
}

// counted brings the channel's counts up to date.
func (ch *channel) counted() *channel {
	if ch.trunk.tabs != nil {
		f := &ch.trunk.tabs[ch.slot]
		ch.records, ch.bytes, f.records, f.bytes = ch.records+uint64(f.records), ch.bytes+uint64(f.bytes), 0, 0
	}
	return ch
}

// scratch belongs to the holder of a link's turn.
type scratch struct {
	parts    [wire.MaxSlots]part // by slot, and zero between calls
	in       []uint16            // the slots that have a part
	all      [wire.MaxSlots + 1]uint16
	accounts []*dispatch.Account // of the line, by slot
	slots    []uint16
	counts   []uint64
}

func scratchOf(b *dispatch.Batch) *scratch {
	s, _ := b.Scratch.(*scratch)
	if s == nil {
		s = new(scratch)
		b.Scratch = s
	}
	return s
}

// advance deals with the head of the queue if that needs no turn in the line, and reports
// whether it did.
func (t *trunk) advance(b *dispatch.Batch) bool {
	o, s := t.out, t.queue.Front()
	switch {
	case s.target != nil:
		ch := s.target
		ch.enqueue(t.queue.pop())
		ch.attend(b.W)
	case t.open == 0 && o.policy == nil && !t.apart:
		return false // it is as well here as anywhere
	case !t.apart && t.stillOpening(b.W):
		return false
	case !s.hasRecords():
		t.share(b, t.queue.pop())
	case b.Version == wire.V1 || len(t.channels) == 1 || t.apart:
		t.pull(b, true)
	default:
		b.Line(t.port)
		return false
	}
	return true
}

// share sends an event or an end once for all the channels that are ready for it, and queues
// it for the others.
func (t *trunk) share(b *dispatch.Batch, s segment) {
	slots := t.slots(b, func(ch *channel) bool {
		switch {
		case ch.is(sealed):
		case ch.state != closed && ch.queued() == 0 && ch.mayShare(&s):
			return true
		default:
			ch.enqueue(s)
			ch.attend(b.W)
		}
		return false
	})
	if len(slots) > 0 {
		t.sendMarker(b, slots, &s)
	}
}

// Pull implements [dispatch.Source].
func (t *trunk) Pull(b *dispatch.Batch, p *dispatch.Port) (r dispatch.Pulled) {
	o := t.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if t.port != p || t.queue.Len() == 0 {
		return r
	}
	if t.headIsShared() {
		r = t.pull(b, false)
	}
	if r.More = t.headIsShared() && !r.Held; !t.headIsShared() && t.queue.Len() > 0 {
		b.Attend(p)
	}
	t.settle(b)
	return r
}

func (t *trunk) headIsShared() bool {
	return t.queue.Len() > 0 && t.queue.Front().hasRecords() && t.queue.Front().target == nil
}

// pull sends the next frame of a bundle or a broadcast, unless it is better off waiting. The
// records of channels that cannot take them are set aside, or with apart those of all.
func (t *trunk) pull(b *dispatch.Batch, apart bool) (r dispatch.Pulled) {
	sc, head := scratchOf(b), t.queue.Front()
	size, records := len(head.data), int(head.records)
	if sc.in, sc.accounts = sc.all[:0], nil; head.kind == aBundle {
		t.count(sc, records)
		if !apart {
			sc.accounts = b.Accounts(t.port)
		}
	} else {
		if !apart {
			size, records = t.queue.frame(t.out.env.BufferSize, t.leastSlice())
		}
		for i := range t.channels {
			if !t.channels[i].is(sealed) {
				sc.parts[i], sc.in = part{bytes: uint32(wire.DataCost(size)), records: uint32(records)}, append(sc.in, uint16(i))
			}
		}
	}
	defer sc.clear()

	var votes [dropped + 1]int
	for _, slot := range sc.in {
		p := &sc.parts[slot]
		if p.verdict = t.judge(sc, slot, head); apart && p.verdict != dropped {
			p.verdict = aside
		}
		votes[p.verdict]++
	}
	if head.full && votes[goes] < len(sc.in) {
		if r = t.hesitate(b, sc, &votes); r.Blocked || r.Held {
			return r
		}
	}
	if 8*votes[isHeld] <= len(sc.in) {
		t.heldAt = 0
	}
	s := t.queue.cut(size, records)
	if s.kind == aBundle {
		t.index = slices.Delete(t.index, 0, records)
	}
	if t.queue.observe(records, b.W.Now); votes[goes] < len(sc.in) {
		t.setAside(b.W, sc, &s)
	}
	if votes[goes] == 0 {
		s.page.Release()
	} else {
		t.sendShared(b, sc, &s)
	}
	return r
}

// note enters the records of a bundle in the trunk's index, while they are still in the cache.
// By the bundle's turn they may not be, and only the kernel need then fetch them.
func (t *trunk) note(data []byte) {
	index := t.index
	for at := 0; at < len(data); {
		_, end := framing.Short(data, at)
		if end > len(data) {
			end = framing.End(data, at)
		}
		index = append(index, uint32(end+framing.TagSize-at-1)*wire.MaxSlots+uint32(framing.Tag(data, end)))
		at = end + framing.TagSize
	}
	t.index = index
}

// count adds up the first bundle by channel.
func (t *trunk) count(sc *scratch, records int) {
	if t.tabs == nil {
		t.tabs = make([]tab, len(t.channels))
	}
	if records > len(t.tabs)/16 {
		framing.Warm(t.tabs)
	}
	n := 0
	for _, entry := range t.index[:records] {
		slot := entry % wire.MaxSlots
		p := &sc.parts[slot]
		sc.all[n] = uint16(slot)
		n += btoi(p.records == 0) // which is as often so as not, and no branch could predict
		p.bytes += entry/wire.MaxSlots + 1
		p.records++
	}
	sc.in = sc.all[:n]
}

func (sc *scratch) clear() {
	for _, slot := range sc.in {
		sc.parts[slot] = part{}
	}
}

// leastSlice returns the most records in a frame that suits every channel that is flowing.
func (t *trunk) leastSlice() uint64 {
	least := uint64(1 << 30)
	for i := range t.channels {
		if ch := &t.channels[i]; ch.maySend() && ch.queued() == 0 && !ch.account.Dry {
			least = min(least, ch.slice())
		}
	}
	return least
}

func (t *trunk) judge(sc *scratch, slot uint16, s *segment) verdict {
	p, shared := &sc.parts[slot], int(slot) < len(sc.accounts)
	if shared && t.tabs[slot].free {
		p.account = sc.accounts[slot]
	} else {
		switch ch := &t.channels[slot]; {
		case ch.state == closed:
			return dropped
		case ch.queued() > 0 && (!ch.maySend() || ch.account.Lagging || ch.side.queue.slack() > 0):
			return aside
		case !ch.maySend():
			return isHeld
		case ch.queued() > 0:
			p.account = ch.account
			return waits
		case s.kind == aPiece && !ch.account.MayFragment(t.port, slot):
			return aside
		default:
			if p.account = ch.account; shared {
				sc.accounts[slot] = cmp.Or(sc.accounts[slot], ch.account)
				t.tabs[slot].free = sc.accounts[slot] == ch.account
			}
		}
	}
	a := p.account
	switch have := a.Available(); {
	case a.Dry && a.Lagging:
		return aside
	case uint64(p.records) > have.Records && t.out.spills():
		return aside // its consumer is slow, and need not be waited for
	case a.Dry:
		return waits
	case uint64(p.records) > have.Records && uint64(p.records) > (a.Window.Records+1)/2:
		return aside // it has to go bit by bit
	case uint64(p.records) > have.Records || uint64(p.bytes) > have.Bytes:
		return waits
	}
	return goes
}

// setAside queues the parts that do not go for their channels, and leaves s with the rest.
func (t *trunk) setAside(w *work.List, sc *scratch, s *segment) {
	o := t.out
	if s.kind == aBundle {
		data, kept := s.data, 0
		for at := 0; at < len(data); {
			end := framing.End(data, at)
			next, slot := end+framing.TagSize, framing.Tag(data, end)
			switch sc.parts[slot].verdict {
			case goes:
				kept += copy(data[kept:], data[at:next])
				s.records++
			case dropped:
				o.dropped++
			default:
				t.channels[slot].enqueueCopy(data[at:end])
			}
			at, s.records = next, s.records-1
		}
		s.data = data[:kept]
	} else {
		one := *s
		if one.page.Retain(); s.kind == aRun && len(s.data) < o.env.BufferSize/4 && len(t.channels) > 1 {
			one.data, one.page = o.repack(&one) // so that it does not keep a whole chunk
		}
		for _, slot := range sc.in {
			if sc.parts[slot].verdict != goes {
				one.page.Retain()
				t.channels[slot].enqueue(one)
			}
		}
		one.page.Release()
	}
	for _, slot := range sc.in {
		if ch, v := &t.channels[slot], sc.parts[slot].verdict; v != goes && v != dropped {
			ch.attend(w)
			ch.checkCrowding()
		}
	}
}

func (o *Output) repack(s *segment) ([]byte, *memory.Page) {
	page := o.arena.Must(len(s.data))
	data := page.Bytes()[:len(s.data)]
	copy(data, s.data)
	s.page.Release()
	return data, page
}

// checkCrowding has the producer's way to a bundled channel shut if too much waits for it.
func (ch *channel) checkCrowding() {
	if o, q := ch.trunk.out, &ch.side.queue; ch.trunk.bundled && !ch.is(crowding) {
		if records, bytes := o.budget(q); q.records > records*3/4 || q.bytes >= bytes {
			ch.flags |= crowding
			o.crowded = append(o.crowded, ch)
		}
	}
}

// sendShared spends the credit of the parts that go, and sends them as one frame.
func (t *trunk) sendShared(b *dispatch.Batch, sc *scratch, s *segment) {
	var last *dispatch.Account
	sc.slots = sc.slots[:0]
	for _, slot := range sc.in {
		p := &sc.parts[slot]
		if p.verdict != goes {
			continue
		}
		b.Spend(p.account, credit.Amount{Bytes: uint64(p.bytes), Records: uint64(p.records)})
		if last = p.account; s.kind == aBundle {
			f := &t.tabs[slot]
			if f.records, f.bytes = f.records+uint16(p.records), f.bytes+p.bytes-framing.TagSize*p.records; f.records >= 1<<11 {
				t.channels[slot].counted() // long before either could overflow
			}
			continue
		}
		ch := &t.channels[slot]
		ch.records, ch.bytes = ch.records+uint64(p.records), ch.bytes+uint64(len(s.data))
		if sc.slots = append(sc.slots, slot); s.kind == aPiece {
			b.Fragmenting(ch.account, t.port, slot, s.midRecord(len(s.data)))
		}
	}
	t.frames++
	window := last.Window
	t.sample = last
	if s.kind == aBundle {
		window = credit.Amount{Bytes: window.Bytes * uint64(len(sc.in)), Records: window.Records * uint64(len(sc.in))}
	}
	t.sendRecords(b, sc.slots, s, window)
}

// sendRecords sends a segment whose credit has been spent, to accounts with the given window.
func (t *trunk) sendRecords(b *dispatch.Batch, slots []uint16, s *segment, window credit.Amount) {
	o := t.out
	f := wire.Frame{Kind: wire.KindData, Codec: uint8(o.cfg.Codec), Size: uint32(len(s.data)), Count: uint32(s.records), Payload: s.data}
	switch s.kind {
	case aPiece:
		f.Flags, f.Count = wire.FlagFragment, uint32(s.total)
	case aBundle:
		if f.Kind = wire.KindBundle; s.full {
			f.Flags = wire.FlagMore
		}
	}
	if s.rerouted {
		f.Flags |= wire.FlagRerouted
	}
	o.unconfirmed += uint64(max(len(slots), 1)) * uint64(s.records)
	b.Records(t.port, slots, f, s.page, int(s.records))
	// A busy producer's frames wait for more while they are too small a part of the window
	// to leave the consumer idle.
	b.HoldBack(min(window.Bytes, uint64(o.arena.Limit()*o.env.BufferSize))/4, window.Records/4)
	if t.unacked, t.unflushed = true, o.busy; !o.busy {
		b.Trickle()
	}
	if o.syncing || o.cfg.Reroute && b.Version == wire.V1 {
		t.watch = true
		t.post(b.W)
	}
}

// sendMarker sends an event or an end.
func (t *trunk) sendMarker(b *dispatch.Batch, slots []uint16, s *segment) {
	if b.Hurry(); s.kind == anEvent {
		for _, slot := range slots {
			ch := &t.channels[slot]
			if ch.eventsSent += wire.EventCost(len(s.event.Data)); s.event.Type == wire.EventBarrier {
				// The consumer will not read past it for a while.
				ch.fold()
				ch.flags, ch.barrierAt = ch.flags|barred, ch.eventsSent
			}
		}
		b.Send(t.port, slots, s.event.Frame(0), nil)
		return
	}
	sc := scratchOf(b)
	sc.counts = sc.counts[:0]
	for _, slot := range slots {
		t.channels[slot].fold()
		t.channels[slot].flags |= sealed | endSent
		sc.counts = append(sc.counts, t.channels[slot].records)
	}
	b.End(t.port, slots, sc.counts, t.out.policy != nil)
}
