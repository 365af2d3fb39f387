package disk

import (
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A lane is a channel's part of a spill's log. What follows its placeholder is its tail, which was
// written since.
type lane struct {
	head
	disk    *Spill
	channel send.Channel
	id      int // in the log; negative until it has written there

	stored    amount // in the log and not in the head
	unwritten int    // units of that, which cannot be read yet

	wanted, closed  bool
	listed, inHeads bool // it is in Spill.wanting, and in Spill.heads
}

// Lane implements [send.Spiller].
func (d *Spill) Lane(ch send.Channel) send.Lane {
	return &lane{head: head{queue: ch.Queue()}, disk: d, channel: ch, id: -1}
}

// Pumped implements [send.Lane].
func (l *lane) Pumped(w *work.List, sent bool) {
	l.disk.loaded += l.weigh()
	if sent {
		l.usedAt = w.Now
	}
}

// Reach implements [send.Lane]. It asks for a head if the channel could send one.
func (l *lane) Reach(_ *work.List, ready bool) (gone bool) {
	l.pass()
	switch {
	case l.stored.units() == 0:
		l.placed = false
		l.queue.Pop()
		l.list()
	case ready && l.stored.units() > l.unwritten:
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
	l.head, l.wanted = head{queue: l.queue, from: store.End(l.id)}, false
	l.list()
}

// store accounts for segments that leave the queue's memory for the log, or with -1 come back.
func (l *lane) store(a amount, sign int) {
	l.stored = amount{l.stored.records + sign*a.records, l.stored.bytes + sign*a.bytes, l.stored.events + sign*a.events}
	l.queue.Away += sign * a.bytes
	l.disk.stats.Away += sign * a.bytes
}

// evict gives up the head, and has the channel ask for it again when it can send.
func (l *lane) evict(w *work.List) {
	l.store(l.drop(), 1)
	l.Pumped(w, false)
	l.channel.Attend(w)
}

// receive makes the head of blocks that end at the cursor.
func (l *lane) receive(w *work.List, to store.Cursor, blocks []store.Block, end bool) error {
	d, read := l.disk, load{to: to}
	if !read.decode(blocks, l.skip, d.cfg.BufferSize) || len(read.segments) == 0 && end {
		return d.cfg.Log.Damaged(&to)
	}
	read.copyTo(d.host.Arena.Must)
	l.store(l.fill(read, w.Now), -1)
	l.wanted = false
	if l.filled && !l.inHeads {
		l.inHeads, d.heads = true, append(d.heads, l)
	}
	l.Pumped(w, false)
	l.channel.Attend(w)
	return nil
}
