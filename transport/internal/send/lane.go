package send

import (
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A lane is a chunk that the producer appends to, for one destination or a whole trunk.
type lane struct {
	table *framing.Table
	trunk *trunk   // nil for Any and All
	ch    *channel // nil if it is for the whole trunk
	into  *backlog // for Any, once there is a policy
	index uint16   // in Table.Chunks

	data  []byte // the chunk's memory
	page  *memory.Page
	taken framing.Mark // what lies before it is in a backlog
	fresh bool         // the producer has been here since the last sweep
}

// lanes is the part of an Output that hands out chunks and collects them.
type lanes struct {
	inUse        []*lane    // the two below, and the trunks'
	crowded      []*channel // have too much set aside, and their ways are to be shut
	roomy        bool       // there is memory for chunks of the channels' own
	broadcasting bool       // the last record was for all channels
	awaitsLarge  bool       // the memory that the producer awaits is held by its large records
	allowance    allowance
	pending      *memory.Page
	flusher
	anyLane, allLane lane
}

func (l *lane) chunk() *framing.Chunk { return &l.table.Chunks[l.index] }

func (l *lane) bundles() bool { return l.trunk != nil && l.ch == nil }

// need returns how much of a chunk a record takes, and the most that a chunk can have.
func (l *lane) need(size, bufferSize int) (need, most int) {
	if l.bundles() {
		return framing.HeadSize + size, min(bufferSize, framing.MaxBundle)
	}
	return framing.Size(size), bufferSize
}

// layOut starts the table afresh. Every lane has been sealed.
func (o *Output) layOut() {
	table := o.cfg.Table
	for _, l := range o.inUse {
		if l.trunk != nil {
			l.trunk.lanes = nil
		}
	}
	o.inUse, o.overdraft.lane = nil, nil
	o.forgetCrowded()
	table.Ways, table.Chunks = make([]framing.Way, len(o.channels)-All), make([]framing.Chunk, 1)
	o.addLane(&o.allLane)
	o.addLane(&o.anyLane)
	table.Ways[0].Chunk, table.Ways[1].Chunk = o.allLane.index, o.anyLane.index
}

func (o *Output) addLane(l *lane) {
	table := o.cfg.Table
	l.table, l.index = table, uint16(len(table.Chunks))
	table.Chunks, o.inUse = append(table.Chunks, framing.Chunk{}), append(o.inUse, l)
}

// laneAt returns the lane that the way to a destination leads to.
func (o *Output) laneAt(index int) *lane { return o.inUse[o.cfg.Table.Ways[index-All].Chunk-1] }

// flowing reports whether the way to a channel leads to a bundle and is to stay open. The channel
// itself, which is seldom in the cache, then has nothing to add.
func (o *Output) flowing(index int) bool {
	ways := o.cfg.Table.Ways
	return index >= 0 && index-All < len(ways) && ways[index-All].Slot != 0 && len(o.crowded) == 0 && o.roomy == o.hasRoom()
}

func (o *Output) hasRoom() bool {
	return o.arena.Limit() >= ownBuffers*len(o.channels) && len(o.channels) <= maxOwnInAll
}

// laneFor returns the channel's lane, giving its trunk lanes if it has none.
func (o *Output) laneFor(w *work.List, ch *channel) *lane {
	if roomy := o.hasRoom(); roomy != o.roomy || len(o.inUse) > maxLanes {
		o.sealAll(w)
		o.layOut()
		o.roomy = roomy
	}
	t := ch.trunk
	if t.lanes != nil {
		return ch.lane()
	}
	if n := len(t.channels); n > 1 && (!o.roomy || n > maxOwn) {
		t.lanes = []lane{{trunk: t}}
	} else {
		t.lanes = make([]lane, n)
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
	return ch.lane()
}

func (t *trunk) bundles() bool { return t.lanes != nil && t.lanes[0].bundles() }

func (ch *channel) lane() *lane {
	switch t := ch.trunk; {
	case t.lanes == nil:
		return nil
	case t.bundles():
		return &t.lanes[0]
	default:
		return &t.lanes[ch.slot]
	}
}

func (ch *channel) openWay() {
	if ch.role != member || ch.index < 0 {
		return
	}
	l := ch.lane()
	way := framing.Way{Chunk: l.index}
	if l.bundles() {
		way.Slot = ch.slot + 1
	}
	ch.trunk.out.cfg.Table.Ways[ch.index-All] = way
}

func (ch *channel) shutWay() {
	if ch.index >= 0 {
		ch.trunk.out.cfg.Table.Ways[ch.index-All] = framing.Way{}
	}
}

// shutCrowded shuts the ways to channels that have too much set aside. Only the producer's goroutine
// may change its table.
func (o *Output) shutCrowded() {
	for _, ch := range o.crowded {
		ch.shutWay()
	}
	o.forgetCrowded()
}

func (o *Output) forgetCrowded() {
	for _, ch := range o.crowded {
		ch.flags &^= inCrowded
	}
	clear(o.crowded)
	o.crowded = o.crowded[:0]
}

// turnTo empties the lanes when the producer goes from single channels to all of them, or back. A
// channel's own lane and the broadcast lane must not both hold records, or their order would be lost.
func (o *Output) turnTo(w *work.List, all bool) {
	if all == o.broadcasting {
		return
	}
	o.broadcasting = all
	for _, l := range o.inUse {
		o.harvest(w, l)
		l.chunk().Allow(0)
	}
}

func (o *Output) memory() int { return o.arena.Limit() * o.env.BufferSize }

func (o *Output) bundleSize() int {
	return min(maxBundle, o.env.BufferSize, o.memory()/(4*max(len(o.trunks), 1)))
}

// newChunk gives the lane memory for at least so many bytes, if there is any.
func (o *Output) newChunk(w *work.List, l *lane, need int) bool {
	o.seal(w, l)
	size := o.memory() / 2
	if l.bundles() {
		size = o.bundleSize()
	} else if l.ch != nil {
		size /= len(o.channels)
	}
	size = max(min(size, o.env.BufferSize), need)
	l.page = o.arena.Get(size)
	if l.page == nil && need < size/4 {
		l.page = o.arena.Get(size / 4)
	}
	if l.page == nil {
		return false
	}
	l.data = l.page.Bytes()
	if l.bundles() {
		l.chunk().ResetBundle(l.data)
	} else {
		l.chunk().Reset(l.data)
	}
	return true
}

// harvest moves a lane's published records to their backlog, and reports whether there were any. The
// producer may go on appending meanwhile.
func (o *Output) harvest(w *work.List, l *lane) bool { return o.collect(w, l, false) }

func (o *Output) collect(w *work.List, l *lane, full bool) bool {
	from, to := l.taken, l.chunk().Committed()
	if from == to {
		return false
	}
	l.taken = to
	s := queue.Segment{Data: l.data[from.Offset():to.Offset()], Page: l.page.Retain(), Records: int32(to.Records() - from.Records()), Full: full}
	if l.bundles() {
		s.Kind = queue.Bundle
	}
	o.dispatch(w, l, s)
	return true
}

func (o *Output) harvestAll(w *work.List) {
	for _, l := range o.inUse {
		o.harvest(w, l)
	}
}

// seal takes a lane's chunk away, so only the producer's goroutine may cause it.
func (o *Output) seal(w *work.List, l *lane) {
	if l.page != nil {
		o.harvest(w, l)
		l.chunk().Reset(nil)
		l.page.Keep(l.taken.Offset())
		l.data, l.page, l.taken = nil, nil, 0
	}
}

func (o *Output) sealAll(w *work.List) {
	for _, l := range o.inUse {
		o.seal(w, l)
	}
}
