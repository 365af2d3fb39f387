package disk

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A lane is a channel's part of the log. While it has anything there, its queue is
//
//	head: what has been read back | a placeholder for the log | tail: what was written since
//
// A head can be given up and read again, so those of stopped consumers keep no other channel from its
// memory.
type lane struct {
	disk    *Spill
	channel send.Channel
	queue   *queue.Queue
	id      int  // in the log; negative until it has written there
	replays bool // the log is finished, and the queue does not count what it has

	// The head lies between from and to, less the units that have been sent already.
	from, to   store.Cursor
	skip, span int // units from `from` to the first that is not sent, and to `to`
	weight     int
	usedAt     time.Duration

	stored    amount // in the log and not in the head
	unwritten int    // units of that, which cannot be read yet

	placed, hasHead, wanted, closed bool
	listed, inHeads                 bool // it is in Spill.wanting, and in Spill.heads
	atEnd                           bool // of a replay
}

// An amount is what some segments hold.
type amount struct{ records, bytes, events int }

func (a *amount) add(s *queue.Segment, sign int) {
	a.records, a.bytes = a.records+sign*int(s.Records), a.bytes+sign*len(s.Data)
	if s.Kind == queue.Event {
		a.events += sign
	}
}

// units measures a channel's stream, in which an event has a length of one.
func (a *amount) units() int { return a.bytes + a.events }

// Lane implements [send.Disk].
func (d *Spill) Lane(ch send.Channel) send.Lane {
	return &lane{disk: d, channel: ch, queue: ch.Queue(), id: -1}
}

// Replay returns a lane that feeds an empty channel what the cursor has yet to read of a finished log.
func (d *Spill) Replay(ch send.Channel, from store.Cursor) send.Lane {
	l := &lane{disk: d, channel: ch, queue: ch.Queue(), replays: true, from: from, placed: true}
	l.queue.Push(queue.Segment{Kind: queue.OnDisk})
	return l
}

// head returns how many segments lie before the placeholder.
func (l *lane) head() (n int) {
	for l.placed && l.queue.At(n).Kind != queue.OnDisk {
		n++
	}
	return n
}

// Pumped implements [send.Lane]. It notes how much memory the head has.
func (l *lane) Pumped(now time.Duration, sent bool) {
	weight := 0
	for i := range l.head() {
		s := l.queue.At(i)
		weight += len(s.Data)
		if s.Event != nil {
			weight += 1 + len(s.Event.Data)
		}
	}
	l.disk.loaded += weight - l.weight
	l.weight = weight
	if sent {
		l.usedAt = now
	}
}

// Reach implements [send.Lane]. It asks for a head if the channel could send one.
func (l *lane) Reach(ready bool) (gone bool) {
	if l.hasHead {
		l.from, l.skip, l.hasHead = l.to, 0, false
	}
	switch {
	case l.atEnd || !l.replays && l.stored.units() == 0:
		l.placed = false
		l.queue.Pop()
		l.list()
	case ready && (l.replays || l.stored.units() > l.unwritten):
		l.wanted = true
		l.list()
	}
	return !l.placed
}

// list has the reader look at the lane, which also frees what that has passed.
func (l *lane) list() {
	if d := l.disk; !l.listed {
		l.listed, d.wanting = true, append(d.wanting, l)
	}
}

// Close implements [send.Lane].
func (l *lane) Close() {
	l.closed = true
	if !l.placed {
		return
	}
	l.queue.Count(-l.stored.records, -l.stored.bytes)
	l.store(l.stored, -1)
	l.disk.loaded -= l.weight
	*l = lane{disk: l.disk, channel: l.channel, queue: l.queue, id: l.id, from: store.End(l.id), listed: l.listed, closed: true}
	l.list()
}

// store accounts for segments that leave the queue's memory for the log, or with -1 come back.
func (l *lane) store(a amount, sign int) {
	if l.replays {
		l.queue.Count(-sign*a.records, -sign*a.bytes)
		l.disk.stats.Fed -= uint64(sign * a.records)
		return
	}
	l.stored = amount{l.stored.records + sign*a.records, l.stored.bytes + sign*a.bytes, l.stored.events + sign*a.events}
	l.queue.Away += sign * a.bytes
	l.disk.stats.Away += sign * a.bytes
}

// evict gives up the head, and has the channel ask for it again when it can send.
func (l *lane) evict(w *work.List) {
	var left amount
	for range l.head() {
		s := l.queue.Pop()
		left.add(&s, 1)
		s.Page.Release()
	}
	l.queue.Events -= left.events
	l.store(left, 1)
	l.skip, l.hasHead, l.atEnd = l.span-left.units(), false, false
	l.Pumped(w.Now, false)
	l.channel.Attend(w)
}

// receive makes the head of blocks that end at the cursor.
func (l *lane) receive(w *work.List, to store.Cursor, blocks []store.Block, end bool) error {
	head, span, ok := segmentsOf(blocks, l.skip, l.disk.cfg.BufferSize)
	l.atEnd = end && l.replays
	if !ok || len(head) == 0 && end && !l.atEnd {
		return l.disk.cfg.Log.Damaged(&to)
	}
	var back amount
	for _, s := range slices.Backward(head) {
		if s.Kind != queue.Event {
			s.Page = l.disk.host.Arena.Must(len(s.Data))
			s.Data = append(s.Page.Bytes()[:0], s.Data...)
		}
		l.queue.PushFront(s)
		back.add(&s, 1)
	}
	l.queue.Events += back.events
	l.store(back, -1)
	l.to, l.span, l.hasHead, l.wanted = to, span, len(head) > 0, false
	if !l.hasHead {
		l.from, l.skip = to, l.skip-span
	} else if !l.inHeads {
		l.inHeads, l.disk.heads = true, append(l.disk.heads, l)
	}
	l.Pumped(w.Now, true)
	l.channel.Attend(w)
	return nil
}

// segmentsOf returns the blocks as segments, without their first skip units, and the units of them all.
func segmentsOf(blocks []store.Block, skip, bufferSize int) (segments []queue.Segment, span int, ok bool) {
	for _, b := range blocks {
		s := queue.Segment{Data: b.Data, Records: int32(b.Records), Offset: int32(b.Offset), Total: int32(b.Total)}
		switch b.Kind {
		case store.Event:
			s = queue.Segment{Kind: queue.Event, Event: decodeEvent(b.Data)}
		case store.Piece:
			s.Kind = queue.Piece
		}
		if len(s.Data) > bufferSize || s.Kind == queue.Event && s.Event == nil {
			return nil, 0, false
		}
		sent, units := max(skip-span, 0), max(len(s.Data), 1)
		span += units
		switch {
		case sent >= units:
			continue
		case sent > 0 && s.Kind == queue.Piece:
			s.Records, s.Offset = 0, s.Offset+int32(sent)
		case sent > 0:
			_, records := framing.Cut(s.Data, sent, b.Records)
			s.Records -= int32(records)
		}
		s.Data = s.Data[sent:]
		segments = append(segments, s)
	}
	return segments, span, true
}
