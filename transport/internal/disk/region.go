package disk

import (
	"cmp"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A tail is the segments of a channel's queue, from one place up to another, that are to be written:
// those after its placeholder, short of its end.
type tail struct {
	*lane
	first, end int
	amount
}

// A region is tails on their way to the log.
type region struct {
	tails    []tail
	parts    []store.Part
	blocks   []store.Block // of all the parts
	segments []queue.Segment
	bytes    int
}

// forget drops the region's references, which would keep large records alive.
func (r *region) forget() {
	clear(r.segments)
	clear(r.parts)
	clear(r.blocks)
	r.segments = r.segments[:0]
}

// stow starts a write if one is due.
func (d *Spill) stow(w *work.List) {
	p, r := d.pressure, &d.region
	enough := p.Memory * 3 / 4
	if d.writing || !p.Urgent && p.Resident < enough || d.refusedAt != 0 && !w.Overdue(d.refusedAt, work.Soon) {
		return
	}
	r.tails, r.bytes = d.tails(r.tails[:0]), 0
	for _, t := range r.tails {
		r.bytes += t.bytes
	}
	if len(r.tails) == 0 || !p.Urgent && r.bytes < enough/4 {
		return
	}
	if !d.cfg.Log.Reserve(r.layOut(d.cfg.BufferSize)) {
		r.forget()
		d.refusedAt = w.Now
		if p.Urgent && d.stuckAt == 0 {
			d.stuckAt = w.Now
		}
		return
	}
	d.writing, d.refusedAt, d.stuckAt = true, 0, 0
	for _, t := range r.tails {
		r.take(w, t)
	}
	d.stats.Away -= r.bytes // until they have been written
	d.stats.Spilled += uint64(r.bytes)
	w.Go(work.Func(d.write))
}

// tails picks what to write, in order of the channels' numbers in the log.
func (d *Spill) tails(tails []tail) []tail {
	for l := range d.host.Behind {
		if t := l.(*lane).tail(); t.end > t.first {
			tails = append(tails, t)
		}
	}
	tails = trim(worthWriting(tails), int(d.cfg.Log.Stride()))
	for _, t := range tails {
		if t.id < 0 {
			t.id, t.from = d.ids, store.Start(d.ids, 0)
			d.ids++
		}
	}
	slices.SortFunc(tails, func(a, b tail) int { return cmp.Compare(a.id, b.id) })
	return tails
}

// worthWriting leaves out the short tails, which are likely to be sent soon. Those with many events come
// first, however short, since the producer may be waiting for them.
func worthWriting(tails []tail) []tail {
	total := 0
	for _, t := range tails {
		total += t.bytes
	}
	least := total / max(len(tails), 1) / 2
	eventful := func(t tail) int { return min(t.events/store.MaxEvents, 1) }
	tails = slices.DeleteFunc(tails, func(t tail) bool { return t.bytes < least && eventful(t) == 0 })
	slices.SortStableFunc(tails, func(a, b tail) int { return cmp.Compare(eventful(b), eventful(a)) })
	return tails
}

func (l *lane) tail() tail {
	t := tail{lane: l}
	if l.placed {
		t.first = l.length() + 1
	}
	for t.end = t.first; t.end < l.queue.Len() && l.queue.At(t.end).Kind != queue.End; t.end++ {
		t.add(l.queue.At(t.end), 1)
	}
	return t
}

// trim shortens tails to about room bytes in all.
func trim(tails []tail, room int) []tail {
	for i := range tails {
		t := &tails[i]
		for t.bytes > room && t.end > t.first+1 {
			t.end--
			t.add(t.queue.At(t.end), -1)
		}
		room -= t.bytes
		if room <= 0 {
			return tails[:i+1]
		}
	}
	return tails
}

// layOut makes blocks of the tails, and returns the size of the region.
func (r *region) layOut(bufferSize int) int64 {
	r.parts, r.blocks = r.parts[:0], r.blocks[:0]
	for _, t := range r.tails {
		first := len(r.blocks)
		for i := t.first; i < t.end; i++ {
			r.blocks = appendBlocks(r.blocks, t.queue.At(i), bufferSize)
		}
		r.parts = append(r.parts, store.Part{Channel: t.id, Blocks: r.blocks[first:]})
	}
	return store.Size(r.parts)
}

func appendBlocks(blocks []store.Block, s *queue.Segment, bufferSize int) []store.Block {
	switch s.Kind {
	case queue.Event:
		return append(blocks, store.Block{Kind: store.Event, Data: encodeEvent(s.Event)})
	case queue.Run:
		return append(blocks, store.Block{Kind: store.Run, Records: int(s.Records), Data: s.Data})
	}
	b := store.Block{Kind: store.Piece, Records: int(s.Records), Offset: int(s.Offset), Total: int(s.Total)}
	for b.Data = range slices.Chunk(s.Data, bufferSize) {
		blocks = append(blocks, b)
		b.Records, b.Offset = 0, b.Offset+len(b.Data)
	}
	return blocks
}

// take moves a tail out of its queue, where it goes on counting behind a placeholder.
func (r *region) take(w *work.List, t tail) {
	q := t.queue
	var rest []queue.Segment
	for ; q.Len() > t.end; q.PopBack() {
		rest = append(rest, *q.Back())
	}
	for ; q.Len() > t.first; q.PopBack() {
		r.segments = append(r.segments, *q.Back())
	}
	if !t.placed {
		t.placed = true
		q.Push(queue.Segment{Kind: queue.OnDisk})
	}
	for _, s := range slices.Backward(rest) {
		q.Push(s)
	}
	q.Events -= t.events
	t.store(t.amount, 1)
	t.unwritten = t.units()
	t.channel.Stowed(w)
}

func (d *Spill) write(w *work.List) {
	r := &d.region
	err := d.cfg.Log.Append(r.parts)
	for i := range r.segments {
		r.segments[i].Page.Release()
	}
	r.forget()
	w.Refresh()
	d.host.Lock()
	defer d.host.Unlock()
	d.writing = false
	d.stats.Away += r.bytes
	if err != nil {
		d.host.Fail(w, err)
	}
	for _, t := range r.tails {
		if t.closed {
			t.list()
		} else {
			t.unwritten = 0
			t.channel.Attend(w)
		}
	}
	d.host.Changed(w)
}
