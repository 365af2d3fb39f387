package outbound

import (
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// maxLoad is the most that is read for a channel at a time.
const maxLoad = 256 << 10

// A parking is a channel's part of the log. While it has anything there, its queue is
//
//	head: what has been read back | a placeholder for the log | tail: what was written since
//
// A head can be given up and read again, so those of stopped consumers keep no other channel
// from its memory.
type parking struct {
	ch *channel
	id int

	// The head lies between from and to, less the units that have been sent already.
	from, to   store.Cursor
	skip, span int // units from `from` to the first that is not sent, and to `to`
	weight     int
	usedAt     time.Duration

	stored    amount // in the log and not in the head; not known in a replay
	unwritten int    // units of that, which cannot be read yet

	placed, hasHead, wanted, listed bool
	atEnd                           bool // of a replay
}

// head returns how many segments lie before the placeholder.
func (p *parking) head() (n int) {
	for q := &p.ch.side.queue; p.placed && q.At(n).kind != onDisk; {
		n++
	}
	return n
}

// weigh notes how much memory the head has.
func (p *parking) weigh(now time.Duration, used bool) {
	weight, q := 0, &p.ch.side.queue
	for i := range p.head() {
		if weight += len(q.At(i).data); q.At(i).event != nil {
			weight += 1 + len(q.At(i).event.Data)
		}
	}
	p.ch.trunk.out.disk.loaded += weight - p.weight
	if p.weight = weight; used {
		p.usedAt = now
	}
}

// reached is called when the placeholder is first in the queue. It reports whether that has
// gone, and otherwise asks for a head if the channel could send one.
func (p *parking) reached() bool {
	ch, replay := p.ch, p.ch.trunk.out.cfg.Use == Replay
	if p.hasHead {
		p.from, p.skip, p.hasHead = p.to, 0, false
	}
	switch {
	case p.atEnd || !replay && p.stored.units() == 0:
		p.placed = false
		ch.side.queue.Pop()
		p.list()
	case ch.maySend() && !ch.is(waiting) && (replay || p.stored.units() > p.unwritten):
		p.wanted = true
		p.list()
	}
	return !p.placed
}

// list has the reader look at the channel, which also frees what that has passed.
func (p *parking) list() {
	if d := p.ch.trunk.out.disk; !p.listed {
		p.listed, d.wanting = true, append(d.wanting, p)
	}
}

// giveUp follows the closing of the channel.
func (p *parking) giveUp() {
	if p == nil || !p.placed {
		return
	}
	d := p.ch.trunk.out.disk
	p.ch.side.queue.count(-p.stored.records, -p.stored.bytes)
	d.stored, d.loaded = d.stored-p.stored.bytes, d.loaded-p.weight
	*p = parking{ch: p.ch, id: p.id, from: store.End(p.id), listed: p.listed}
	p.list()
}

// move accounts for a segment that joins the head, or with -1 leaves it unsent.
func (p *parking) move(s *segment, sign int) {
	o, q := p.ch.trunk.out, &p.ch.side.queue
	if q.events += sign * btoi(s.kind == anEvent); o.cfg.Use == Replay {
		q.count(sign*int(s.records), sign*len(s.data))
		o.written += uint64(sign * int(s.records))
	} else {
		p.stored.add(s, -sign)
		o.disk.stored -= sign * len(s.data)
	}
}

// evict gives up the head, and has the channel ask for it again when it can send.
func (p *parking) evict(w *work.List) {
	var left amount
	for range p.head() {
		s := p.ch.side.queue.Pop()
		left.add(&s, 1)
		p.move(&s, -1)
		s.page.Release()
	}
	p.skip, p.hasHead, p.atEnd = p.span-left.units(), false, false
	p.weigh(w.Now, false)
	p.ch.attend(w)
}

func (o *Output) mayLoad() bool { return o.disk.loaded < o.diskMemory()/2 }

// load starts the reader if it has work, and memory for it.
func (o *Output) load(w *work.List) {
	d := o.disk
	if d.reading || len(d.wanting) == 0 {
		return
	}
	if !o.mayLoad() && w.Now >= d.evictAt {
		d.evictAt = w.Now + patience
		for _, t := range o.trunks {
			for ch := range t.sided {
				if p := ch.side.parking; p != nil && p.weight > 0 && w.Overdue(p.usedAt, patience) {
					p.evict(w)
				}
			}
		}
	}
	if d.reading = o.mayLoad(); d.reading {
		w.Go(work.Func(o.read))
	} else {
		d.alarm.Set(w, d.evictAt)
	}
}

var readings = sync.Pool{New: func() any { return new(store.Reading) }}

// read serves the channels that have asked, each round in the order of the log.
func (o *Output) read(w *work.List) {
	d, r := o.disk, readings.Get().(*store.Reading)
	defer readings.Put(r)
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.Over() && o.mayLoad() && len(d.wanting) > 0 {
		if d.round == 0 {
			d.round = len(d.wanting)
			slices.SortFunc(d.wanting, func(a, b *parking) int { return a.from.Compare(&b.from) })
		}
		p := d.wanting[0]
		d.wanting, p.listed = d.wanting[1:], false
		d.round--
		c, wanted := p.from, p.wanted
		d.log.SetReaders(o.live)
		limit := min(max(o.diskMemory()/2/max(o.live, 1), o.env.BufferSize), maxLoad) + 1<<10 // with the headers
		if o.cfg.Use == Spill {
			limit = min(max(limit, o.diskMemory()/2/d.ids), maxLoad+1<<10)
		}
		o.mu.Unlock()
		w.Drain()
		end, err := false, d.log.Free(c)
		if wanted && err == nil {
			end, err = d.log.Read(&c, r, limit)
		}
		w.Refresh()
		o.mu.Lock()
		if wanted && err == nil && p.placed {
			err = p.receive(w, c, r.Blocks, end)
		}
		switch d.refusedAt = 0; {
		case err == nil:
		case o.cfg.Use != Replay:
			o.fail(w, err, "")
		case p.ch.state != closed: // the other consumers' parts may be whole
			p.ch.cancel(w, fault.Message(err))
			p.ch.close(w)
		}
	}
	d.reading = false
	o.tend(w)
}

// receive makes the head of blocks that end at the cursor.
func (p *parking) receive(w *work.List, to store.Cursor, blocks []store.Block, end bool) error {
	o, q := p.ch.trunk.out, &p.ch.side.queue
	var head []segment
	span := 0
	for _, b := range blocks {
		s := segment{data: b.Data, records: int32(b.Records), offset: int32(b.Offset), total: int32(b.Total)}
		skip := max(p.skip-span, 0)
		switch b.Kind {
		case store.Event:
			s = segment{kind: anEvent, event: decodeEvent(b.Data)}
		case store.Piece:
			s.kind = aPiece
		}
		if len(s.data) > o.env.BufferSize || s.kind == anEvent && s.event == nil {
			return o.disk.log.Damaged(&to)
		}
		units := max(len(s.data), 1)
		if span += units; skip >= units {
			continue
		}
		if skip > 0 && s.kind == aPiece {
			s.records, s.offset = 0, s.offset+int32(skip)
		} else if skip > 0 {
			_, sent := framing.Cut(s.data, skip, b.Records)
			s.records -= int32(sent)
		}
		s.data = s.data[skip:]
		head = append(head, s)
	}
	if p.atEnd = end && o.cfg.Use == Replay; len(head) == 0 && end && !p.atEnd {
		return o.disk.log.Damaged(&to)
	}
	for _, s := range slices.Backward(head) {
		if data := s.data; s.kind != anEvent {
			s.page = o.arena.Must(len(data))
			s.data = s.page.Bytes()[:len(data)]
			copy(s.data, data)
		}
		q.PushFront(s)
		p.move(&s, 1)
	}
	if p.to, p.span, p.hasHead, p.wanted = to, span, len(head) > 0, false; !p.hasHead {
		p.from, p.skip = to, p.skip-span
	}
	p.weigh(w.Now, true)
	p.ch.attend(w)
	return nil
}
