package link

import (
	"time"

	"github.com/shuffled/shuffled/internal/core/framing"
)

// A lane is where the producer appends for one destination.
type lane struct {
	chunk *framing.Chunk
	ch    *outChan // nil for Any and All

	data   []byte // the chunk's memory
	block  *block
	serial uint64       // of the block, among the output's
	taken  framing.Mark // what lies before it is in a backlog
	fresh  bool         // the producer has been here since the last sweep
}

func (l *lane) init(ch *outChan) { l.chunk, l.ch = new(framing.Chunk), ch }

// lanes is the part of an Output that hands out chunks and collects them.
type lanes struct {
	anyLane, allLane lane
	bound            bool // a record has been written for a particular channel
	broadcasting     bool // the last one was for all of them

	carving *block // the buffer that chunks are being cut from
	carved  int
	serial  uint64
	larges  int
	pending *block // a record that the producer is filling outside any chunk

	eagerAt, sweepAt time.Duration
	swept            uint64 // Output.written at the last sweep
	saturated        bool   // since then it has waited for memory or a link, and not just for a consumer
}

// Chunks returns the chunks for All, Any, and each channel, in that order.
func (o *Output) Chunks() []*framing.Chunk {
	o.node.lock()
	defer o.node.unlock()
	chunks := []*framing.Chunk{o.allLane.chunk, o.anyLane.chunk}
	for _, ch := range o.channels {
		chunks = append(chunks, ch.lane.chunk)
	}
	return chunks
}

// Prepare makes the destination's chunk accept a record of the given size, which
// must fit in a buffer with its length.
func (o *Output) Prepare(channel, size int) error {
	o.node.lock()
	defer o.node.unlock()
	l, room, err := o.admit(channel)
	if err != nil {
		return err
	}
	if !l.chunk.Fits(size) {
		o.seal(l)
		if !o.carve(l, framing.Size(size)) {
			return o.blockOnMemory()
		}
	}
	l.chunk.Allow(room)
	return nil
}

// ReserveBare returns memory for a record that no chunk can hold. CommitBare
// must be the producer's next call.
func (o *Output) ReserveBare(channel, size int) ([]byte, error) {
	b, err := o.reserveBare(channel, size)
	if err != nil {
		return nil, err
	}
	return b.bytes()[:size:size], nil
}

func (o *Output) reserveBare(channel, size int) (*block, error) {
	n := o.node
	n.lock()
	defer n.unlock()
	if _, _, err := o.admit(channel); err != nil {
		return nil, err
	}
	if size <= n.bufferSize {
		o.pending = o.newBuffer()
	} else if o.pending = n.largeBlock(size, o.larges == 0); o.pending != nil {
		o.pending.out = o
		o.larges++
	} else {
		o.awaitsLarge = true
		o.schedule()
	}
	if o.pending == nil {
		return nil, o.blockOnMemory()
	}
	return o.pending, nil
}

// CommitBare sends the first size bytes of what ReserveBare returned.
func (o *Output) CommitBare(channel, size int) error {
	o.node.lock()
	defer o.node.unlock()
	s := segment{data: o.pending.bytes()[:size], block: o.pending, records: 1, bare: true}
	if size == 0 { // a fragment cannot be empty
		s.data, s.bare = append(s.data, 0), false
	}
	o.pending = nil
	if !o.eager() {
		o.batch()
	}
	o.dispatch(o.lane(channel), s)
	if o.err != nil {
		return o.failure()
	}
	return nil
}

func (o *Output) lane(channel int) *lane {
	switch channel {
	case Any:
		return &o.anyLane
	case All:
		return &o.allLane
	}
	return &o.channels[channel].lane
}

func (o *Output) eachLane(f func(*lane)) {
	if o.policy != nil {
		f(&o.anyLane)
		return
	}
	f(&o.allLane)
	for _, ch := range o.channels {
		f(&ch.lane)
	}
}

// admit sends what the destination's chunk holds, and returns how many more
// records its backlog has room for.
func (o *Output) admit(channel int) (*lane, int, error) {
	if err := o.usable(); err != nil {
		return nil, 0, err
	}
	switch {
	case channel < All || channel >= len(o.channels) && o.policy == nil:
		return nil, 0, o.outOfRange(channel)
	case channel == Any && o.policy == nil:
		return nil, 0, errorf(ErrInvalid, "a record for any consumer needs a policy to choose one")
	case channel != Any && o.policy != nil:
		return nil, 0, errorf(ErrInvalid, "a load-routed output takes only records for any consumer")
	}
	o.bound = channel != Any
	o.stall.set(NotBlocked, o.node.now)
	o.stalledOn, o.awaitsLarge, o.syncing = nil, false, false
	o.batch()
	if all := channel == All; all != o.broadcasting {
		// A channel's own lane and the broadcast lane must not both hold
		// records, or their order would be lost.
		o.broadcasting = all
		o.eachLane(func(l *lane) {
			o.harvest(l)
			l.chunk.Allow(0)
		})
	}
	l := o.lane(channel)
	o.harvest(l)
	l.fresh = true
	room, full := o.room(l)
	switch {
	case o.err != nil:
		return nil, 0, o.failure()
	case full != nil:
		return nil, 0, o.block(full)
	}
	return l, room, nil
}

// harvest moves a lane's published records to their backlog, and reports whether
// there were any. The producer may go on appending meanwhile.
func (o *Output) harvest(l *lane) bool {
	from, to := l.taken, l.chunk.Committed()
	if from == to {
		return false
	}
	l.taken = to
	o.dispatch(l, segment{data: l.data[from.Offset():to.Offset()], block: l.block.retain(), records: to.Records() - from.Records()})
	return true
}

func (o *Output) harvestAll() { o.eachLane(func(l *lane) { o.harvest(l) }) }

func (o *Output) dispatch(l *lane, s segment) {
	give := func(ch *outChan) {
		if o.written += uint64(s.records); o.err == nil {
			s.block.retain()
			ch.queue.push(s)
			ch.pump()
		}
	}
	switch {
	case l.ch != nil:
		give(l.ch)
	case l == &o.allLane:
		for _, ch := range o.channels {
			give(ch)
		}
	default:
		if o.written += uint64(s.records); o.err == nil {
			s.block.retain()
			o.shared.push(s)
			o.bind()
		}
	}
	s.block.release()
}
