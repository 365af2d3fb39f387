package outbound

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A tail is the segments of a channel's queue, from one place up to another, that are to be
// written: those after its placeholder, short of its end.
type tail struct {
	ch       *channel
	from, to int
	amount
}

// An amount is what some segments hold.
type amount struct{ records, bytes, events int }

func (a *amount) add(s *segment, sign int) {
	a.records, a.bytes, a.events = a.records+sign*int(s.records), a.bytes+sign*len(s.data), a.events+sign*btoi(s.kind == anEvent)
}

// units measures a channel's stream, in which an event has a length of one.
func (a *amount) units() int { return a.bytes + a.events }

// A region is tails on their way to the log.
type region struct {
	tails    []tail
	parts    []store.Part
	blocks   []store.Block // of all the parts
	segments []segment
	bytes    int
}

// forget drops the region's references, which would keep large records alive.
func (r *region) forget() {
	clear(r.segments)
	clear(r.parts)
	clear(r.blocks)
	r.segments = r.segments[:0]
}

// flushToDisk starts a write if one is due.
func (o *Output) flushToDisk(w *work.List) {
	d, keep := o.disk, o.cfg.Use == Keep
	enough := o.diskMemory() * 3 / 4
	if keep {
		enough = min(o.diskMemory()/2, keepRegion)
	}
	q := o.stalledOn
	last := keep && o.ended && !slices.ContainsFunc(o.trunks, func(t *trunk) bool { return t.queue.Len() > 0 })
	urgent := last || q == &o.shared || o.stall.cause == noMemory || q != nil && q.events >= maxQueuedEvents
	if o.Over() || d.writing || !urgent && o.resident() < enough || d.refusedAt != 0 && !w.Overdue(d.refusedAt, work.Soon) {
		return
	}
	r := &d.region
	r.tails, r.bytes = o.tails(r.tails[:0]), 0
	for _, t := range r.tails {
		r.bytes += t.bytes
	}
	switch {
	case len(r.tails) == 0 && last:
		d.writing = true
		w.Go(work.Func(o.sealLog))
	case len(r.tails) == 0 || !urgent && r.bytes < enough/4:
	case d.log.Reserve(r.layOut(o.env.BufferSize)):
		d.writing, d.refusedAt, d.stuckAt = true, 0, 0
		o.take(w, r)
		w.Go(work.Func(func(w *work.List) { o.write(w, r) }))
	case keep:
		o.fail(w, d.log.OverQuota(), "")
	default:
		r.forget()
		if d.refusedAt = w.Now; urgent && d.stuckAt == 0 {
			d.stuckAt = w.Now
		}
	}
}

// tails picks what to write, in order of the channels' numbers in the log.
func (o *Output) tails(tails []tail) []tail {
	total, keep := 0, o.cfg.Use == Keep
	for _, t := range o.trunks {
		for ch := range t.sided {
			if q := &ch.side.queue; q.slack() > 0 {
				if t := ch.tail(); t.to > t.from {
					tails, total = append(tails, t), total+t.bytes
				}
			}
		}
	}
	if !keep && len(tails) > 0 {
		// A short queue is likely to be sent soon.
		least := total / len(tails) / 2
		tails = slices.DeleteFunc(tails, func(t tail) bool { return t.bytes < least && t.events < maxQueuedEvents/2 })
		slices.SortStableFunc(tails, func(a, b tail) int { return cmp.Compare(b.events/(maxQueuedEvents/2), a.events/(maxQueuedEvents/2)) })
		tails = trim(tails, int(o.disk.log.Stride()))
	}
	for _, t := range tails {
		if s := t.ch.side; s.parking == nil {
			id := int(t.ch.index)
			if !keep {
				id = o.disk.ids
				o.disk.ids++
			}
			s.parking = &parking{ch: t.ch, id: id, from: store.Start(id, 0)}
		}
	}
	slices.SortFunc(tails, func(a, b tail) int { return cmp.Compare(a.ch.side.parking.id, b.ch.side.parking.id) })
	return tails
}

func (ch *channel) tail() tail {
	q, t := &ch.side.queue, tail{ch: ch}
	if p := ch.side.parking; p != nil && p.placed {
		t.from = p.head() + 1
	}
	for t.to = t.from; t.to < q.Len() && q.At(t.to).kind != anEnd; t.to++ {
		t.add(q.At(t.to), 1)
	}
	return t
}

// trim shortens tails to about room bytes in all.
func trim(tails []tail, room int) []tail {
	for i := range tails {
		t := &tails[i]
		for t.bytes > room && t.to > t.from+1 {
			t.to--
			t.add(t.ch.side.queue.At(t.to), -1)
		}
		if room -= t.bytes; room <= 0 {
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
		for i := t.from; i < t.to; i++ {
			switch s := t.ch.side.queue.At(i); s.kind {
			case anEvent:
				r.blocks = append(r.blocks, store.Block{Kind: store.Event, Data: encodeEvent(s.event)})
			case aPiece:
				offset := int(s.offset)
				for data := range slices.Chunk(s.data, bufferSize) {
					r.blocks = append(r.blocks, store.Block{Kind: store.Piece, Records: btoi(offset == 0), Offset: offset, Total: int(s.total), Data: data})
					offset += len(data)
				}
			default:
				r.blocks = append(r.blocks, store.Block{Kind: store.Run, Records: int(s.records), Data: s.data})
			}
		}
		r.parts = append(r.parts, store.Part{Channel: t.ch.side.parking.id, Blocks: r.blocks[first:]})
	}
	return store.Size(r.parts)
}

// take moves the tails out of their queues. Those of Spill go on counting there, and leave a
// placeholder.
func (o *Output) take(w *work.List, r *region) {
	d := o.disk
	var rest []segment
	for _, t := range r.tails {
		q, p := &t.ch.side.queue, t.ch.side.parking
		for rest = rest[:0]; q.Len() > t.to; q.PopBack() {
			rest = append(rest, *q.Back())
		}
		for ; q.Len() > t.from; q.PopBack() {
			r.segments = append(r.segments, *q.Back())
		}
		if q.events -= t.events; o.cfg.Use == Keep {
			q.count(-t.records, -t.bytes)
		} else {
			if !p.placed {
				p.placed = true
				q.Push(segment{kind: onDisk})
			}
			p.stored = amount{p.stored.records + t.records, p.stored.bytes + t.bytes, p.stored.events + t.events}
			p.unwritten, d.stored = t.units(), d.stored+t.bytes
		}
		for _, s := range slices.Backward(rest) {
			q.Push(s)
		}
		o.drained(w, q)
		t.ch.tidy()
	}
	d.inFlight, d.spilled = r.bytes, d.spilled+uint64(r.bytes)
}

func (o *Output) write(w *work.List, r *region) {
	d := o.disk
	err := d.log.Append(r.parts)
	for i := range r.segments {
		r.segments[i].page.Release()
	}
	r.forget()
	w.Refresh()
	o.mu.Lock()
	defer o.mu.Unlock()
	if d.writing, d.inFlight = false, 0; err != nil {
		o.fail(w, err, "")
	}
	for _, t := range r.tails {
		switch p := t.ch.side.parking; {
		case o.cfg.Use == Keep:
		case t.ch.state == closed:
			p.list()
		default:
			p.unwritten = 0
			t.ch.attend(w)
		}
	}
	o.tend(w)
}

// sealLog finishes a kept output.
func (o *Output) sealLog(w *work.List) {
	err := o.disk.log.Seal(o.declared) // which cannot change any more
	w.Refresh()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.disk.writing = false; err != nil {
		o.fail(w, err, "")
	}
	if o.err == nil {
		o.disk.log.Publish()
		o.confirmed = o.written
		for _, ch := range o.channels {
			ch.close(w)
		}
		o.wrapUp(w)
	}
	o.tend(w)
}

// An event is stored as its type, whether it is gated, its value and its data.
const eventHeader = 10

func encodeEvent(e *wire.Event) []byte {
	data := append(make([]byte, 0, eventHeader+len(e.Data)), byte(e.Type), byte(btoi(e.Gated)))
	return append(binary.LittleEndian.AppendUint64(data, uint64(e.Value)), e.Data...)
}

func decodeEvent(data []byte) *wire.Event {
	if len(data) < eventHeader || len(data) > eventHeader+wire.MaxEvent {
		return nil
	}
	return &wire.Event{
		Type: wire.EventType(data[0]), Gated: data[1] != 0,
		Value: int64(binary.LittleEndian.Uint64(data[2:])), Data: slices.Clone(data[eventHeader:]),
	}
}
