package disk

import (
	"slices"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A keptBatch is what will be one region of the log, and the memory that it lies in. It belongs
// to the producer, and once it has been handed over to the writer.
type keptBatch struct {
	blocks []keptBlock // each channel's are in order
	size   int         // of their data
	tally
	buffers []*buffer.Buffer
	pages   []*memory.Page
}

type keptBlock struct {
	channel int
	store.Block
}

func (b *keptBatch) release() {
	for _, buf := range b.buffers {
		buf.Release()
	}
	for _, p := range b.pages {
		p.Release()
	}
	clear(b.blocks)
	clear(b.pages)
	*b = keptBatch{blocks: b.blocks[:0], buffers: b.buffers[:0], pages: b.pages[:0]}
}

// A grouper is the memory in which the writer sorts one batch after another.
type grouper struct {
	next   []int // by channel: first its count of blocks, and then the place of its next
	sorted []store.Block
	parts  []store.Part
}

// group sorts blocks by channel, and joins runs into blocks of up to a buffer, which is what a
// replay sends at a time.
func (g *grouper) group(blocks []keptBlock, bufferSize int) []store.Part {
	clear(g.next)
	for i := range blocks {
		g.next[blocks[i].channel]++
	}
	g.sorted, g.parts = slices.Grow(g.sorted[:0], len(blocks))[:len(blocks)], g.parts[:0]
	at := 0
	for channel, n := range g.next {
		if n > 0 {
			g.parts = append(g.parts, store.Part{Channel: channel, Blocks: g.sorted[at : at+n]})
		}
		g.next[channel] = at
		at += n
	}
	for _, b := range blocks {
		g.sorted[g.next[b.channel]] = b.Block
		g.next[b.channel]++
	}
	for _, p := range g.parts {
		join(p.Blocks, bufferSize)
	}
	return g.parts
}

func join(blocks []store.Block, limit int) {
	room := 0
	for i := range blocks {
		switch b := &blocks[i]; {
		case b.Kind != store.Run:
			room = 0
		case len(b.Data) <= room:
			b.Joined = true
			room -= len(b.Data)
		default:
			room = limit - len(b.Data)
		}
	}
}

// startWriter starts the writer, which alone touches the files, unless it is at work.
func (k *Keep) startWriter() {
	if !k.writing {
		k.writing = true
		w := k.clock.Begin()
		w.Go(work.Func(k.run))
		w.Finish()
	}
}

// run writes the batches that wait, and ends the log if no more can come.
func (k *Keep) run(w *work.List) {
	k.mu.Lock()
	for k.unwritten.Len() > 0 {
		b := *k.unwritten.Front()
		k.mu.Unlock()
		k.write(b)
		k.mu.Lock()
	}
	last := k.state != filling
	k.writing = last
	k.mu.Unlock()
	if last {
		k.conclude(w)
	}
}

func (k *Keep) conclude(w *work.List) {
	if !k.Over() {
		k.publish(k.cfg.Log.Seal(k.declared)) // which cannot change any more
	}
	w.Do(k.gone)
	w.Drain()
	if err := k.cfg.Log.Close(); err != nil {
		k.cfg.Logger.Warn("files of an output were left behind", "exchange", k.cfg.Exchange, "producer", k.cfg.Subtask, "cause", err)
	}
}

func (k *Keep) write(b *keptBatch) {
	if !k.Over() {
		if err := k.append(b); err != nil {
			k.Abort(err)
		}
	}
	written := b.tally
	b.release()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unwritten.Pop()
	k.spare = append(k.spare, b)
	if !k.Over() {
		k.written.add(written)
		k.wake()
	}
}

func (k *Keep) append(b *keptBatch) error {
	parts := k.grouper.group(b.blocks, k.cfg.BufferSize)
	defer clear(k.grouper.sorted) // which would keep large records alive
	if !k.cfg.Log.Reserve(store.Size(parts)) {
		return k.cfg.Log.OverQuota()
	}
	return k.cfg.Log.Append(parts)
}

// publish follows the sealing of the log. An output that has failed meanwhile is not kept.
func (k *Keep) publish(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case err != nil:
		k.fail(err)
	case k.state == sealing:
		k.cfg.Log.Publish()
		k.end(published)
	}
}
