package outbound

import (
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// maxBundle is the size of a bundle where there is memory for it. A larger one saves
	// little, and has left the cache by the time that it is sent.
	maxBundle = 16 << 10
	// A trunk's channels have chunks of their own if there are at most maxOwn of them, and
	// the output has ownBuffers for each, which it has only where outputs are few too. The
	// frames are then full enough as they are, and need no dealing.
	maxOwn     = 16
	ownBuffers = 8
)

// A lane is a chunk that the producer appends to, for one destination or a whole trunk.
type lane struct {
	chunk *framing.Chunk
	trunk *trunk   // nil for Any and All
	ch    *channel // nil if it is for the whole trunk
	index uint16   // in Table.Chunks

	data  []byte // the chunk's memory
	page  *memory.Page
	taken framing.Mark // what lies before it is in a backlog
	fresh bool         // the producer has been here since the last sweep
}

// lanes is the part of an Output that hands out chunks and collects them.
type lanes struct {
	anyLane, allLane lane
	inUse            []*lane    // those two, and the trunks'
	crowded          []*channel // have too much set aside, and their ways are to be shut
	roomy            bool       // there is memory for chunks of the channels' own
	bound            bool       // a record has been written for a particular channel
	broadcasting     bool       // the last one was for all of them
	busy             bool       // the producer is filling chunks, so frames may wait for company
	waited           bool       // its last write had to
	pending          *memory.Page

	sweeper work.Alarm
	paced   bool
	parked  bool // nothing can be published before the next call, so there are no sweeps
	lone    work.Pace
	swept   uint64 // Output.written at the last sweep
}

// layOut starts the table afresh. Every lane has been sealed.
func (o *Output) layOut() {
	table := o.cfg.Table
	for _, l := range o.inUse {
		if l.trunk != nil {
			l.trunk.lanes = nil
		}
	}
	o.inUse, o.crowded = nil, nil
	table.Ways, table.Chunks = make([]framing.Way, len(o.channels)-All), []*framing.Chunk{new(framing.Chunk)}
	o.addLane(&o.allLane)
	o.addLane(&o.anyLane)
	table.Ways[0].Chunk, table.Ways[1].Chunk = o.allLane.index, o.anyLane.index
}

func (o *Output) addLane(l *lane) {
	table := o.cfg.Table
	l.chunk, l.index = new(framing.Chunk), uint16(len(table.Chunks))
	table.Chunks, o.inUse = append(table.Chunks, l.chunk), append(o.inUse, l)
}

// laneFor returns the channel's lane, giving its trunk lanes if it has none.
func (o *Output) laneFor(w *work.List, ch *channel) *lane {
	if roomy := o.hasRoom(); roomy != o.roomy {
		o.sealAll(w)
		o.layOut()
		o.roomy = roomy
	}
	if t := ch.trunk; t.lanes == nil {
		if t.bundled = len(t.channels) > 1 && (!o.roomy || len(t.channels) > maxOwn && o.cfg.Use != Keep); t.bundled {
			t.lanes = []lane{{trunk: t}}
		} else {
			t.lanes = make([]lane, len(t.channels))
			for i := range t.lanes {
				t.lanes[i] = lane{trunk: t, ch: &t.channels[i]}
			}
		}
		for i := range t.lanes {
			o.addLane(&t.lanes[i])
		}
		for i := range t.channels {
			t.channels[i].openWay()
		}
	}
	return ch.lane()
}

func (ch *channel) lane() *lane {
	switch t := ch.trunk; {
	case t.lanes == nil:
		return nil
	case t.bundled:
		return &t.lanes[0]
	default:
		return &t.lanes[ch.slot]
	}
}

func (ch *channel) openWay() {
	if way := (framing.Way{Chunk: ch.lane().index}); ch.index >= 0 && !ch.is(stopped) {
		if ch.trunk.bundled {
			way.Slot = ch.slot + 1
		}
		ch.trunk.out.cfg.Table.Ways[ch.index-All] = way
	}
}

func (ch *channel) shutWay() {
	if ch.index >= 0 {
		ch.trunk.out.cfg.Table.Ways[ch.index-All] = framing.Way{}
	}
}

func (o *Output) bundleSize() int {
	return min(maxBundle, o.env.BufferSize, o.arena.Limit()*o.env.BufferSize/(4*max(len(o.trunks), 1)))
}

// Prepare makes room for a record of the given size. If it returns no memory, the table now
// leads to a chunk that has room. Otherwise no chunk can hold the record, and Commit or
// Discard must be the producer's next call.
func (o *Output) Prepare(index, size int) ([]byte, error) {
	page, err := o.prepare(index, size, nil, nil)
	if page == nil {
		return nil, err
	}
	return page.Bytes()[:size:size], nil
}

// Give sends a record that is larger than a buffer from the caller's memory, and calls back,
// perhaps under a lock, when it is free again.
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
	need := framing.Size(size)
	if l.trunk != nil && l.ch == nil {
		need += framing.TagSize
	}
	get := func() bool {
		// Other subtasks may have spent the node's budget, and must not eat into RunAhead.
		beyond := o.arena.Overdrawn() <= o.cfg.RunAhead
		switch {
		case back != nil:
			o.pending = o.arena.Given(given, beyond, back)
		case size > o.env.BufferSize:
			o.pending = o.arena.Large(size, beyond)
		case need > o.env.BufferSize:
			o.pending = o.page(size, size)
		case l.chunk.Fits(size) || o.newChunk(w, l, need):
			l.chunk.Allow(room)
			return true
		}
		return o.pending != nil
	}
	if get() {
		return o.pending, nil
	}
	// Chunks that are barely begun may hold it all.
	o.arena.Await()
	if o.sealAll(w); get() {
		return o.pending, nil
	}
	o.awaitsLarge = size > o.env.BufferSize
	o.stall.set(noMemory, w.Now)
	o.hurry(w, true)
	o.advance(w)
	return nil, fault.ErrWouldBlock
}

// page returns size bytes, or failing that the least that will do.
func (o *Output) page(size, least int) *memory.Page {
	p := o.arena.Get(size)
	if p == nil && least < size/4 {
		p = o.arena.Get(size / 4)
	}
	return p
}

func (o *Output) newChunk(w *work.List, l *lane, need int) bool {
	o.seal(w, l)
	size, tagged := o.arena.Limit()*o.env.BufferSize/2, l.trunk != nil && l.ch == nil
	if tagged {
		size = o.bundleSize()
	} else if l.ch != nil {
		size /= len(o.channels)
	}
	if l.page = o.page(max(min(size, o.env.BufferSize), need), need); l.page == nil {
		return false
	}
	if l.data = l.page.Bytes(); tagged {
		l.chunk.Reset(l.data[:len(l.data)-framing.TagSize])
	} else {
		l.chunk.Reset(l.data)
	}
	return true
}

// Commit sends the first size bytes of what Prepare returned.
func (o *Output) Commit(index, size int) error {
	w := o.lock()
	defer o.unlock(w)
	s := segment{kind: aPiece, data: o.pending.Bytes()[:size], page: o.pending, records: 1, total: int32(size)}
	if size == 0 { // a fragment cannot be empty
		s.kind, s.data, s.total = aRun, append(s.data, 0), 0
	}
	o.pending, o.busy = nil, !o.eager(w)
	switch s.full = o.busy; index {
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

// admit sends what the destination's chunk holds, and returns how many more records its
// backlog has room for.
func (o *Output) admit(w *work.List, index int) (l *lane, room int, err error) {
	var ch *channel
	switch err = o.usable(w); {
	case err != nil:
	case index == Any && o.policy == nil:
		err = fault.Errorf(fault.ErrInvalid, "a record for any consumer needs a policy to choose one")
	case index >= All && index != Any && o.policy != nil:
		err = fault.Errorf(fault.ErrInvalid, "a load-routed output takes only records for any consumer")
	case index == Any:
		l = &o.anyLane
	case index == All:
		l = &o.allLane
	case o.flowing(index):
		l = o.inUse[o.cfg.Table.Ways[index-All].Chunk-1]
	default:
		if ch, err = o.channel(index); err == nil {
			l = o.laneFor(w, ch)
		}
	}
	if err != nil {
		return nil, 0, err
	}
	o.stall.set(notBlocked, w.Now)
	o.bound, o.busy, o.stalledOn, o.awaitsLarge, o.syncing = index != Any, true, nil, false, false
	if all := index == All; all != o.broadcasting {
		// A channel's own lane and the broadcast lane must not both hold records, or their
		// order would be lost.
		o.broadcasting = all
		for _, l := range o.inUse {
			o.harvest(w, l)
			l.chunk.Allow(0)
		}
	}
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
	for _, other := range o.crowded {
		other.flags &^= crowding
		other.shutWay()
	}
	clear(o.crowded)
	switch o.crowded = o.crowded[:0]; {
	case o.err != nil:
		return nil, 0, o.failure(w)
	case full != nil:
		o.park()
		return nil, 0, o.block(w, full)
	case ch != nil:
		ch.openWay()
	}
	if o.waited {
		o.waited = false
		framing.Warm(o.cfg.Table.Ways[:min(len(o.cfg.Table.Ways), wire.MaxSlots)])
		o.pace(w) // there is no need to find out anew that it is busy
	}
	return l, room, nil
}

// flowing reports whether the way to a channel leads to a bundle and is to stay open. The
// channel itself, which is seldom in the cache, then has nothing to add.
func (o *Output) flowing(index int) bool {
	ways := o.cfg.Table.Ways
	return index >= 0 && index-All < len(ways) && ways[index-All].Slot != 0 && len(o.crowded) == 0 && o.roomy == o.hasRoom()
}

func (o *Output) hasRoom() bool {
	if o.cfg.Use == Keep { // its chunks become no frames, and small ones are better than dealing
		return o.arena.Limit()*o.env.BufferSize >= leastKeptChunk*2*len(o.channels) && len(o.channels) <= 1<<12
	}
	return o.arena.Limit() >= ownBuffers*len(o.channels) && len(o.channels) <= 1<<12
}

// harvest moves a lane's published records to their backlog, and reports whether there were
// any. The producer may go on appending meanwhile.
func (o *Output) harvest(w *work.List, l *lane) bool { return o.collect(w, l, false) }

func (o *Output) collect(w *work.List, l *lane, full bool) bool {
	from, to := l.taken, l.chunk.Committed()
	if from == to {
		return false
	}
	l.taken = to
	s := segment{data: l.data[from.Offset():to.Offset()], page: l.page.Retain(), records: int32(to.Records() - from.Records()), full: full}
	if l.trunk != nil && l.ch == nil {
		s.kind = aBundle
	}
	o.dispatch(w, l, s)
	return true
}

func (o *Output) harvestAll(w *work.List) {
	for _, l := range o.inUse {
		o.harvest(w, l)
	}
}

func (o *Output) dispatch(w *work.List, l *lane, s segment) {
	copies := 1
	if l == &o.allLane {
		copies = o.active
	}
	switch o.written += uint64(copies) * uint64(s.records); {
	case o.err != nil:
		s.page.Release()
	case l == &o.anyLane:
		o.shared.push(s)
		o.bind(w)
	case l == &o.allLane:
		o.broadcast(w, s)
	default:
		s.target = l.ch
		l.trunk.push(w, s)
	}
}

// seal takes a lane's chunk away, so only the producer's goroutine may cause it.
func (o *Output) seal(w *work.List, l *lane) {
	if l.page != nil {
		o.harvest(w, l)
		l.chunk.Reset(nil)
		l.page.Keep(l.taken.Offset())
		l.data, l.page, l.taken = nil, nil, 0
	}
}

func (o *Output) sealAll(w *work.List) {
	for _, l := range o.inUse {
		o.seal(w, l)
	}
}
