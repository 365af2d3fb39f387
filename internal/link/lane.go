package link

import (
	"time"

	"github.com/shuffled/shuffled/internal/framing"
)

const (
	minChunk = 256
	// At the default latency a backlog may hold backlogBytes, and always admits
	// at least minBacklog records, or more on a wide output, where one channel's
	// rate says little.
	defaultLatency = 50 * time.Millisecond
	backlogBytes   = 256 << 10
	minBacklog     = 16
	// batchBytes is how much a busy producer gathers for one system call.
	batchBytes = 256 << 10

	// An output sends part-filled chunks at once as long as it stays under one
	// per eagerInterval, with bursts of eagerBurst. Beyond that the timer sweeps
	// them, until a sweep finds fewer records than a burst.
	eagerInterval = 250 * time.Microsecond
	eagerBurst    = 4
	// sweepCost spaces sweeps by the frames that they make, which holds a node
	// to some 50,000 part-filled frames a second however wide it is.
	sweepCost = 20 * time.Microsecond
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

// Flush is called after a record is published while Eager is set.
func (o *Output) Flush(channel int) error {
	n := o.node
	n.lock()
	defer n.unlock()
	if o.err != nil {
		return o.failure()
	}
	if o.eager() {
		o.harvest(o.lane(channel))
		n.hurry(false)
	}
	return nil
}

// eager reports whether a part-filled chunk may go now. If not, a sweep is due.
func (o *Output) eager() bool {
	n := o.node
	if !o.Eager.Load() || o.err != nil {
		return false
	}
	if o.eagerAt = max(o.eagerAt, n.now) + eagerInterval; o.eagerAt <= n.now+eagerBurst*eagerInterval {
		return true
	}
	o.Eager.Store(false)
	if o.sweepAt == 0 {
		n.paced = append(n.paced, o)
	}
	o.sweepAt, o.swept = n.now+soon, o.written
	n.wakeAt(o.sweepAt)
	return false
}

// sweep sends what has been waiting in the chunks, and reports whether the
// output stays paced, as one of so many.
func (o *Output) sweep(paced int) bool {
	n := o.node
	if n.now < o.sweepAt {
		n.wakeAt(o.sweepAt)
		return true
	}
	frames, eager := 0, o.Eager.Load()
	o.eachLane(func(l *lane) {
		// A lane that is filling chunks by itself needs no help.
		if (eager || !l.fresh) && o.harvest(l) {
			frames++
		}
		l.fresh = false
	})
	switch {
	case eager:
		o.sweepAt = 0
		return false
	case !o.finishing && o.written-o.swept >= eagerBurst:
		o.swept = o.written
		o.sweepAt = n.now + max(soon, min(time.Duration(frames*paced)*sweepCost, 2*n.cfg.Latency))
	default:
		// A record published just now may have missed both the sweep and the
		// flag. One more sweep finds it.
		o.Eager.Store(true)
		o.sweepAt = n.now + soon
	}
	n.wakeAt(o.sweepAt)
	return true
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

// batch lets the data of this critical section wait for more.
func (o *Output) batch() {
	n := o.node
	high, _ := n.cfg.Gate.Marks()
	n.batching = min(batchBytes, high/2, o.share.Limit()*n.bufferSize/4)
}

// room returns how many records the lane may take, or the backlog that is full.
func (o *Output) room(l *lane) (room int, full *backlog) {
	room = 1 << 30
	try := func(q *backlog) {
		records, bytes := o.budget(q)
		if q.records > records*3/4 || q.bytes >= bytes {
			full = q
		}
		room = min(room, records-q.records)
	}
	switch {
	case l.ch != nil:
		try(&l.ch.queue)
	case l == &o.anyLane:
		try(&o.shared)
	default:
		for _, ch := range o.channels {
			try(&ch.queue)
		}
	}
	return room, full
}

func (o *Output) backlogTime() time.Duration { return o.node.cfg.Latency * 2 / 5 }

// budget returns the most that a backlog should hold.
func (o *Output) budget(q *backlog) (records, bytes int) {
	n := o.node
	least := minBacklog
	if q != &o.shared {
		least = min(max(least, len(o.channels)), 4*minBacklog)
	}
	records = max(int(min(q.rate.In(o.backlogTime()), 1<<30)), n.scaled(least))
	return records, min(max(n.scaled(backlogBytes), n.bufferSize), o.share.Limit()*n.bufferSize/2)
}

// scaled adjusts a size that suits the default latency to the node's.
func (n *Node) scaled(size int) int {
	return int(max(1, min(float64(size)*float64(n.cfg.Latency)/float64(defaultLatency), 1<<30)))
}

// block makes the producer wait until q has room.
func (o *Output) block(q *backlog) error {
	q.awaited, o.stalledOn = true, q
	o.stall.set(o.causeOf(q), o.node.now)
	o.node.hurry(false)
	return ErrWouldBlock
}

func (o *Output) causeOf(q *backlog) Cause {
	if q != &o.shared {
		return q.owner.stall.causeOr(NoCredit)
	}
	for _, ch := range o.channels {
		if ch.gatedOn != nil {
			return Watermark
		}
	}
	return NoCredit
}

// drained wakes the producer if it waits for q and q is half empty.
func (o *Output) drained(q *backlog) {
	if !q.awaited {
		return
	}
	if records, bytes := o.budget(q); q.records <= records/2 && q.bytes <= bytes/2 && q.events <= maxQueuedEvents/2 {
		q.awaited = false
		o.wake()
	}
}

func (o *Output) blockOnMemory() error {
	o.awaitsMemory = true
	o.stall.set(NoMemory, o.node.now)
	o.node.hurry(true)
	return ErrWouldBlock
}

func (o *Output) freed(b *block) {
	if b.buf == nil {
		o.larges--
		o.awaitsLarge = false
	}
	if o.awaitsMemory {
		o.awaitsMemory = false
		o.wake()
	}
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

// seal takes a lane's chunk away, so only the producer's goroutine may cause it.
func (o *Output) seal(l *lane) {
	if l.block == nil {
		return
	}
	o.harvest(l)
	l.chunk.Reset(nil)
	b := l.block
	l.data, l.block, l.taken = nil, nil, 0
	b.release()
}

func (o *Output) sealAll() {
	o.eachLane(o.seal)
	o.stopCarving()
	o.pending.release()
	o.pending = nil
}

func (o *Output) stopCarving() {
	o.carving.release()
	o.carving = nil
}

// carve gives a lane a new chunk with room for at least need bytes. Chunks are
// whole buffers when there are several for each lane, and slices otherwise.
func (o *Output) carve(l *lane, need int) bool {
	n := o.node
	size := o.share.Limit() * n.bufferSize / 2
	if l.ch != nil {
		size /= len(o.channels)
	}
	size = min(max(size, minChunk), n.bufferSize)
	if size < n.bufferSize {
		size = max(size/need, 1) * need // no waste if the records are alike
	}
	if o.carving == nil || n.bufferSize-o.carved < max(need, size/2) {
		o.stopCarving()
		if o.carving, o.carved = o.newBuffer(), 0; o.carving == nil {
			return false
		}
	}
	size = min(size, n.bufferSize-o.carved)
	l.data, l.block, l.serial = o.carving.bytes()[o.carved:], o.carving.retain(), o.serial
	l.chunk.Reset(l.data[:size])
	if o.carved += size; n.bufferSize-o.carved < minChunk {
		o.stopCarving()
	}
	return true
}

// newBuffer returns a buffer or nil. A quiet lane's chunk would pin its buffer
// for ever, so when there is none the lanes in the older half are sealed. Less than
// half stays pinned, since local consumers may hold on to the other half.
func (o *Output) newBuffer() *block {
	b := o.node.pooled(o.share)
	if b == nil {
		o.stopCarving()
		young := uint64((min(o.share.Held(), o.share.Limit()) - 1) / 2)
		o.eachLane(func(l *lane) {
			if l.serial+young <= o.serial {
				o.seal(l)
			}
		})
		if b = o.node.pooled(o.share); b == nil {
			return nil
		}
	}
	o.serial++
	b.out = o
	return b
}
