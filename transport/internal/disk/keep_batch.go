package disk

import (
	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/store"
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
	*b = keptBatch{}
}

// parts groups the blocks by channel, and joins runs into blocks of up to a buffer, which is
// what a replay sends at a time.
func (b *keptBatch) parts(channels, bufferSize int) (parts []store.Part) {
	next := make([]int, channels) // first their counts, and then their places
	for i := range b.blocks {
		next[b.blocks[i].channel]++
	}
	sorted, at := make([]store.Block, len(b.blocks)), 0
	for channel, n := range next {
		if n > 0 {
			parts = append(parts, store.Part{Channel: channel, Blocks: sorted[at : at+n]})
		}
		next[channel] = at
		at += n
	}
	for _, block := range b.blocks {
		sorted[next[block.channel]] = block.Block
		next[block.channel]++
	}
	for _, p := range parts {
		join(p.Blocks, bufferSize)
	}
	return parts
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

// run is the writer. It alone touches the files.
func (k *Keep) run(gone func()) {
	for b := range k.full {
		k.write(b)
	}
	if !k.Over() {
		k.publish(k.cfg.Log.Seal(k.declared)) // which cannot change any more
	}
	gone()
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
	k.unwritten--
	if !k.Over() {
		k.written.add(written)
		k.wake()
	}
}

func (k *Keep) append(b *keptBatch) error {
	parts := b.parts(len(k.cfg.To), k.cfg.BufferSize)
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
