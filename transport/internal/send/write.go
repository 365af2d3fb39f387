package send

import (
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// Prepare makes room for a record of the given size. If it returns no memory, the table now leads to a
// chunk that has room. Otherwise no chunk can hold the record, and Commit or Discard must be the
// producer's next call.
func (o *Output) Prepare(index, size int) ([]byte, error) {
	page, err := o.prepare(index, size, nil, nil)
	if page == nil {
		return nil, err
	}
	return page.Bytes()[:size:size], nil
}

// Give sends a record that is larger than a buffer from the caller's memory, and calls back, perhaps
// under a lock, when it is free again.
func (o *Output) Give(index int, record []byte, back func()) error {
	if _, err := o.prepare(index, len(record), record, back); err != nil {
		return err
	}
	// From here on it calls back, so a failure is for the next call to report.
	_ = o.Commit(index, len(record))
	return nil
}

func (o *Output) prepare(index, size int, given []byte, back func()) (*memory.Page, error) {
	w := o.lock()
	defer o.unlock(w)
	l, room, err := o.admit(w, index)
	if err != nil {
		return nil, err
	}
	get := func() bool {
		switch need, most := l.need(size, o.env.BufferSize); {
		case back != nil:
			o.pending = o.arena.Given(given, o.mayExceed(w, index), back)
		case size > o.env.BufferSize:
			o.pending = o.arena.Large(size, o.mayExceed(w, index))
		case need > most:
			o.pending = o.arena.Get(size)
		case l.chunk().Fits(size) || o.newChunk(w, l, need):
			l.chunk().Allow(room)
			return true
		}
		return o.pending != nil
	}
	got := get()
	if !got { // chunks that are barely begun may hold it all
		o.arena.Await()
		o.sealAll(w)
		got = get()
	}
	if !got {
		o.pending = o.overspend(size, given, back)
	}
	if !got && o.pending == nil {
		o.awaitMemory(w, size)
		return nil, fault.ErrWouldBlock
	}
	o.drawRecord(l, size)
	return o.pending, nil
}

// awaitMemory makes the producer wait until a page of the given size may be had.
func (o *Output) awaitMemory(w *work.List, size int) {
	o.awaitsLarge = size > o.env.BufferSize
	o.stall.set(noMemory, w.Now)
	o.hurry(w, true)
	o.advance(w)
}

// admit sends what the destination's chunk holds, and returns how many more records its backlog has
// room for.
func (o *Output) admit(w *work.List, index int) (l *lane, room int, err error) {
	if err := o.usable(w); err != nil {
		return nil, 0, err
	}
	l, ch, err := o.route.lane(w, index)
	if err != nil {
		return nil, 0, err
	}
	o.stall.set(notBlocked, w.Now)
	o.busy, o.stalledOn, o.awaitsLarge, o.syncing = true, nil, false, false
	o.turnTo(w, index == All)
	l.fresh = true
	moved := o.collect(w, l, true)
	room, full := o.room(l, ch)
	if full != nil && moved {
		o.pause(w)
		room, full = o.room(l, ch)
	}
	if ch == nil && index >= 0 && len(o.crowded) > 0 { // it may have just become one of them
		ch = o.channels[index]
		room, full = o.room(l, ch)
	}
	o.shutCrowded()
	switch {
	case o.err != nil:
		return nil, 0, o.failure(w)
	case full != nil && !o.overfill(full):
		o.park()
		return nil, 0, o.block(w, full)
	case ch != nil:
		ch.openWay()
	}
	if full != nil {
		room = 1 // so that each record of the overdraft is counted
		if ch != nil && ch.side != nil {
			ch.checkCrowding()
		}
	}
	if o.waited {
		o.waited = false
		framing.Warm(o.cfg.Table.Ways[:min(len(o.cfg.Table.Ways), wire.MaxSlots)])
		o.pace(w) // there is no need to find out anew that it is busy
	}
	return l, room, nil
}

// Commit sends the first size bytes of what Prepare returned.
func (o *Output) Commit(index, size int) error {
	w := o.lock()
	defer o.unlock(w)
	s := queue.Segment{Kind: queue.Piece, Data: o.pending.Bytes()[:size], Page: o.pending, Records: 1, Total: int32(size)}
	if size == 0 { // a fragment cannot be empty
		s.Kind, s.Data = queue.Run, append(s.Data, 0)
	}
	o.pending = nil
	s.Full = !o.sendsAtOnce(w)
	o.busy = s.Full
	switch index {
	case Any:
		o.dispatch(w, &o.anyLane, s)
	case All:
		o.dispatch(w, &o.allLane, s)
	default:
		ch := o.channels[index]
		o.dispatch(w, &lane{trunk: ch.trunk, ch: ch}, s)
	}
	if o.err != nil {
		return o.failure(w)
	}
	return nil
}

// Discard gives up what Prepare returned.
func (o *Output) Discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending.Release()
	o.pending = nil
}

// dispatch queues the records of a lane.
func (o *Output) dispatch(w *work.List, l *lane, s queue.Segment) {
	copies := 1
	if l == &o.allLane {
		copies = o.active
	}
	o.written += uint64(copies) * uint64(s.Records)
	switch {
	case o.err != nil:
		s.Page.Release()
	case l == &o.anyLane:
		l.into.Add(s)
		o.route.advance(w)
	case l == &o.allLane:
		o.broadcast(w, s)
	case l.ch != nil:
		s.Target = l.ch
		fallthrough
	default:
		l.trunk.push(w, s)
	}
}

func (o *Output) broadcast(w *work.List, s queue.Segment) {
	for _, t := range o.trunks {
		s.Page.Retain()
		t.push(w, s)
	}
	s.Page.Release()
}

// targetOf returns the one channel that a segment is for, or nil.
func targetOf(s *queue.Segment) *channel {
	ch, _ := s.Target.(*channel)
	return ch
}

// discard drops records that nobody wants.
func (o *Output) discard(s *queue.Segment, copies int) {
	o.dropped += uint64(copies) * uint64(s.Records)
	s.Page.Release()
}
