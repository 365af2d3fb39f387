package disk

import (
	"math"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const (
	// keptBatches is how many batches share an output's memory: one fills while one is written.
	keptBatches = 2
	// maxKeptBatch gives each of 256 consumers about a buffer to read from every region.
	maxKeptBatch = 8 << 20
	// chunksPerChannel cuts a batch so finely that chunks which are barely begun waste at most
	// a quarter of it.
	chunksPerChannel = 4
	// minKeptBlocks is the least bound on the blocks of a batch, whose list is outside the pool.
	minKeptBlocks = 4096
)

// A filler is the part of a Keep that hands out chunks, and collects them into the open batch.
// Only the producer changes it.
type filler struct {
	channels []keptChannel
	active   int // of those, are not ended
	batch    *keptBatch
	free     []byte // of the batch's last buffer

	// lanes[i] has the table's chunk i+1. Those beyond the table's end are spare.
	lanes []*keptLane
	// broadcasting tells whether the lane for All may take records, or the others may. If both
	// did, their order would be lost.
	broadcasting bool
	pending      *memory.Page // lies between Prepare and Commit
}

type keptChannel struct {
	tally
	ended bool
}

// A keptLane is a chunk that the producer appends to, for one channel or for All.
type keptLane struct {
	table   *framing.Table
	index   int // in its Chunks
	channel int
	data    []byte
	taken   framing.Mark // what lies before it is among the batch's blocks
}

func (l *keptLane) chunk() *framing.Chunk { return &l.table.Chunks[l.index] }

// rest returns the records that have not been taken, and where they end.
func (l *keptLane) rest() (store.Block, framing.Mark) {
	to := l.chunk().Committed()
	return store.Block{Kind: store.Run, Records: to.Records() - l.taken.Records(), Data: l.data[l.taken.Offset():to.Offset()]}, to
}

// Prepare makes room for a record of the given size. If it returns no memory, the table now
// leads to a chunk that has room. Otherwise no chunk can hold the record, and Commit or
// Discard must be the producer's next call.
func (k *Keep) Prepare(channel, size int) ([]byte, error) {
	if framing.Size(size) <= k.cfg.BufferSize {
		return nil, k.prepareChunk(channel, size)
	}
	err := k.prepareLarge(channel, func(beyond bool) *memory.Page { return k.large.Large(size, beyond) })
	if err != nil {
		return nil, err
	}
	return k.pending.Bytes(), nil
}

// Give takes a record that is larger than a buffer, and calls back when it is free again. One
// that would have to wait for its batch to fill is copied, since the producer may be waiting
// for the call before it writes more.
func (k *Keep) Give(channel int, record []byte, back func()) error {
	if len(record) < k.batchSize() {
		bytes, err := k.Prepare(channel, len(record))
		if err == nil {
			err = k.Commit(channel, copy(bytes, record))
		}
		if err == nil {
			back()
		}
		return err
	}
	err := k.prepareLarge(channel, func(beyond bool) *memory.Page { return k.large.Given(record, beyond, back) })
	if err != nil {
		return err
	}
	// From here on it calls back, so a failure is for the next call to report.
	k.mu.Lock()
	defer k.mu.Unlock()
	k.addPending(channel, len(record))
	k.handOver()
	return nil
}

func (k *Keep) prepareChunk(channel, size int) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.admit(channel); err != nil {
		return err
	}
	l := k.lane(channel)
	if l == nil || !l.chunk().Fits(size) {
		data := k.cut(framing.Size(size))
		if data == nil {
			k.handOver()
			data = k.cut(framing.Size(size))
		}
		if data == nil {
			return k.block()
		}
		l = k.openLane(channel)
		l.data, l.taken = data, 0
		l.chunk().Reset(data)
	}
	l.chunk().Allow(math.MaxInt32)
	return nil
}

func (k *Keep) prepareLarge(channel int, get func(beyond bool) *memory.Page) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.admit(channel); err != nil {
		return err
	}
	k.pending = get(k.large.Overdrawn() == 0)
	if k.pending == nil { // its own record is beyond the node's budget, and has to be written first
		k.handOver()
		return k.block()
	}
	return nil
}

// Commit adds the first size bytes of what Prepare returned.
func (k *Keep) Commit(channel, size int) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.addPending(channel, size)
	if k.batchIsFull() {
		k.handOver()
	}
	return k.failure()
}

func (k *Keep) addPending(channel, size int) {
	if size == 0 { // a piece cannot be empty
		k.add(channel, store.Block{Kind: store.Run, Records: 1, Data: []byte{0}})
	}
	piece := store.Block{Kind: store.Piece, Records: 1, Total: size}
	for piece.Data = range slices.Chunk(k.pending.Bytes()[:size], k.cfg.BufferSize) {
		k.add(channel, piece)
		piece.Records, piece.Offset = 0, piece.Offset+len(piece.Data)
	}
	k.batch.pages = append(k.batch.pages, k.pending)
	k.pending = nil
}

// Discard gives up what Prepare returned.
func (k *Keep) Discard() {
	k.pending.Release()
	k.pending = nil
}

// Emit adds an event behind the records written so far.
func (k *Keep) Emit(channel int, e *wire.Event) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.admit(channel); err != nil {
		return err
	}
	if err := k.order.Check(e, channel, channel == send.All); err != nil {
		return err
	}
	k.order.Note(e, channel, channel == send.All)
	kept := *e
	kept.Overtakes = false // all that lies before it is on disk, and its time is that of this process
	k.add(channel, store.Block{Kind: store.Event, Data: encodeEvent(&kept)})
	return nil
}

// End ends one channel ahead of the others.
func (k *Keep) End(channel int) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.usable(); err != nil {
		return err
	}
	if err := k.checkChannel(channel); err != nil {
		return err
	}
	k.turnTo(channel)
	*k.way(channel) = framing.Way{}
	k.channels[channel].ended = true
	k.active--
	return nil
}

func (k *Keep) checkChannel(channel int) error {
	switch {
	case channel < 0 || channel >= len(k.channels):
		return fault.Errorf(fault.ErrInvalid, "channel %d is out of range: the output has %d", channel, len(k.channels))
	case k.channels[channel].ended:
		return fault.Errorf(fault.ErrInvalid, "channel %d has been ended", channel)
	}
	return nil
}

// admit sees that the open batch can take something for a channel or for All, and that this
// will lie behind all that they have been given.
func (k *Keep) admit(channel int) error {
	err := k.usable()
	switch {
	case err != nil, channel == send.All:
	case channel == send.Any:
		err = fault.Errorf(fault.ErrInvalid, "a record for any consumer needs a policy to choose one")
	default:
		err = k.checkChannel(channel)
	}
	if err != nil {
		return err
	}
	k.turnTo(channel)
	if k.batchIsFull() {
		k.handOver()
	}
	if k.unwritten.Len() == keptBatches {
		return k.block()
	}
	return nil
}

// turnTo takes the records that lie ahead of whatever is next given to a channel, or to All.
func (k *Keep) turnTo(channel int) {
	if all := channel == send.All; all != k.broadcasting {
		k.broadcasting = all
		for _, l := range k.openLanes() {
			k.take(l)
			l.chunk().Allow(0)
		}
	}
	if l := k.lane(channel); l != nil {
		k.take(l)
	}
}

func (k *Keep) take(l *keptLane) {
	b, end := l.rest()
	l.taken = end
	if b.Records > 0 {
		k.add(l.channel, b)
	}
}

// add puts a block in the open batch, once for each channel that it is for.
func (k *Keep) add(channel int, b store.Block) {
	t := tallyOf(&b)
	k.each(channel, func(i int) {
		k.batch.blocks = append(k.batch.blocks, keptBlock{i, b})
		k.batch.size += len(b.Data)
		k.batch.add(t)
		k.channels[i].add(t)
		k.total.add(t)
	})
}

func tallyOf(b *store.Block) tally {
	if b.Kind == store.Event {
		return tally{}
	}
	return tally{uint64(b.Records), uint64(len(b.Data))}
}

// each visits a channel, or for All those that are not ended.
func (k *Keep) each(channel int, visit func(int)) {
	if channel != send.All {
		visit(channel)
		return
	}
	for i := range k.channels {
		if !k.channels[i].ended {
			visit(i)
		}
	}
}

// count returns all that the producer has published, and fills in each channel's part unless
// that list is nil. It changes nothing, so any holder of the lock may call it.
func (k *Keep) count(each []tally) tally {
	for i := range each {
		each[i] = k.channels[i].tally
	}
	total := k.total
	for _, l := range k.openLanes() {
		b, _ := l.rest()
		k.each(l.channel, func(i int) {
			total.add(tallyOf(&b))
			if each != nil {
				each[i].add(tallyOf(&b))
			}
		})
	}
	return total
}

func (k *Keep) way(channel int) *framing.Way { return &k.cfg.Table.Ways[channel-send.All] }

func (k *Keep) openLanes() []*keptLane { return k.lanes[:len(k.cfg.Table.Chunks)-1] }

// lane returns nil for a channel that has had no record in this batch.
func (k *Keep) lane(channel int) *keptLane {
	if i := k.way(channel).Chunk; i > 0 {
		return k.lanes[i-1]
	}
	return nil
}

func (k *Keep) openLane(channel int) *keptLane {
	if l := k.lane(channel); l != nil {
		return l
	}
	table := k.cfg.Table
	index := len(table.Chunks)
	if index > len(k.lanes) {
		k.lanes = append(k.lanes, &keptLane{table: table, index: index})
	}
	l := k.lanes[index-1]
	l.channel = channel
	table.Chunks = append(table.Chunks, framing.Chunk{})
	*k.way(channel) = framing.Way{Chunk: uint16(index)}
	return l
}

// batchSize follows the output's share, which changes as other subtasks come and go.
func (k *Keep) batchSize() int {
	return min(k.share.Limit()/keptBatches*k.cfg.BufferSize, maxKeptBatch)
}

// batchIsFull looks at all but the buffers. Its bound on lanes keeps them within a [framing.Way].
func (k *Keep) batchIsFull() bool {
	most := min(max(minKeptBlocks, 2*chunksPerChannel*len(k.channels)), math.MaxUint16)
	return len(k.batch.blocks)+len(k.cfg.Table.Chunks) >= most || k.batch.size >= k.batchSize()
}

// cut returns memory for a chunk of at least need bytes, or nil if the open batch may have no
// more. Where channels are many and memory is short, that is a chunk for each record.
func (k *Keep) cut(need int) []byte {
	size, b := k.batchSize(), k.batch
	if need > len(k.free) {
		if k.unwritten.Len() == keptBatches || len(b.buffers)*k.cfg.BufferSize >= size {
			return nil
		}
		buf := k.share.TryGet()
		if buf == nil {
			return nil
		}
		b.buffers = append(b.buffers, buf)
		k.free = buf.Bytes()
	}
	n := min(max(size/chunksPerChannel/len(k.channels), need), len(k.free))
	data := k.free[:n:n]
	k.free = k.free[n:]
	return data
}

// handOver takes every chunk away from the producer, gives the open batch to the writer, and
// begins another.
func (k *Keep) handOver() {
	for _, l := range k.openLanes() {
		k.take(l)
		l.chunk().Reset(nil)
		l.data = nil
		*k.way(l.channel) = framing.Way{}
	}
	k.cfg.Table.Chunks, k.free = k.cfg.Table.Chunks[:1], nil
	switch b := k.batch; {
	case k.state == filling && len(b.blocks) > 0:
		k.unwritten.Push(b)
		k.batch = k.emptyBatch()
		k.startWriter()
	default:
		b.release()
	}
}

func (k *Keep) emptyBatch() *keptBatch {
	if len(k.spare) == 0 {
		return new(keptBatch)
	}
	last := len(k.spare) - 1
	b := k.spare[last]
	k.spare = k.spare[:last]
	return b
}
