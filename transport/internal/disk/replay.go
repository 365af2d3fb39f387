package disk

import (
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Replay is a kept output as a [send.Disk]. It has neither memory nor open files: its channels get
// their heads from a [Library]. The output's lock guards it.
type Replay struct {
	library *Library
	log     *store.Log
	host    send.Host
	over    work.Task // nil once it has been run
	fed     uint64
	left    bool // a reader has, since the last Tend
	readers int  // that are not closed
}

// Replay returns a disk for an output that sends a finished log. The task is run once that is over.
func (lib *Library) Replay(log *store.Log, over work.Task) *Replay {
	return &Replay{library: lib, log: log, over: over}
}

// Start implements [send.Disk].
func (d *Replay) Start(host send.Host) { d.host = host }

// Stats implements [send.Disk].
func (d *Replay) Stats() send.DiskStats { return send.DiskStats{Fed: d.fed} }

// Tend implements [send.Disk].
func (d *Replay) Tend(w *work.List, p send.Pressure) {
	if d.left {
		d.left = false
		d.library.resume(w)
	}
	if p.Over && d.over != nil {
		w.Do(d.over)
		d.over = nil
	}
}

// A reader is one channel of a replay. Its queue counts only its head.
type reader struct {
	head
	disk    *Replay
	channel send.Channel
	wanted  bool // it has asked the library for a head
	atEnd   bool // its head is the last
	begun   bool // what follows its head is the rest of a record
	closed  bool

	ticket // the library's
}

// Serve returns a lane that feeds an empty channel what the cursor has yet to read.
func (d *Replay) Serve(ch send.Channel, to fault.Endpoint, from store.Cursor) send.Lane {
	r := &reader{head: head{queue: ch.Queue(), from: from, placed: true}, disk: d, channel: ch}
	r.queue.Push(queue.Segment{Kind: queue.OnDisk})
	d.readers++
	d.log.SetReaders(d.readers)
	d.library.enter(r, to)
	return r
}

// Reach implements [send.Lane].
func (r *reader) Reach(w *work.List, ready bool) (gone bool) {
	r.pass()
	switch {
	case r.atEnd:
		r.placed = false
		r.queue.Pop()
	case ready && !r.wanted:
		r.wanted = true
		// Other channels, and the input, may be waiting for the rest of a record.
		r.disk.library.ask(w, r, r.begun)
	}
	return !r.placed
}

// Pumped implements [send.Lane]. A channel keeps its turn while it waits for credit, which its
// consumer's other channels need too, but not while that consumer wants those first.
func (r *reader) Pumped(w *work.List, sent bool) {
	if sent {
		r.usedAt = w.Now
	}
	lib := r.disk.library
	if !r.placed || !r.channel.Welcome() {
		passedOn := lib.yield(w, r)
		if passedOn {
			r.evict(w)
		}
	}
	lib.weigh(w, r, r.weigh())
}

// Close implements [send.Lane].
func (r *reader) Close() {
	d := r.disk
	r.closed, d.left = true, true
	d.readers--
	d.log.SetReaders(d.readers)
	d.library.leave(r)
	r.placed, r.weight = false, 0
}

// evict gives up the head, and has the channel ask for it again when it can send.
func (r *reader) evict(w *work.List) {
	if r.length() == 0 {
		return
	}
	r.begun, r.atEnd = r.queue.Front().Offset > 0, false
	r.count(r.drop(), -1)
	r.channel.Attend(w)
}

// evictIdle is evict for a head of which nothing has been sent lately.
func (r *reader) evictIdle(w *work.List) {
	r.disk.host.Lock()
	defer r.disk.host.Unlock()
	if w.Overdue(r.usedAt, send.Patience) {
		r.evict(w)
		r.disk.library.weigh(w, r, r.weigh())
	}
}

func (r *reader) count(a amount, sign int) {
	r.queue.Count(sign*a.records, sign*a.bytes)
	r.disk.fed += uint64(sign * a.records)
}

// read fetches the head that was asked for, of about so many bytes. The caller holds no lock.
func (r *reader) read(w *work.List, into *store.Reading, limit int) {
	d, lib := r.disk, r.disk.library
	d.host.Lock()
	read, skip := load{to: r.from}, r.skip
	r.wanted = !r.closed && r.channel.Welcome()
	wanted := r.wanted
	if !wanted {
		lib.yield(w, r)
	}
	d.host.Unlock()
	if !wanted {
		return
	}
	end, err := d.log.Read(&read.to, into, limit)
	if err == nil && !read.decode(into.Blocks, skip, lib.bufferSize) {
		err = d.log.Damaged(&read.to)
	}
	if err == nil {
		read.copyTo(lib.page)
	}
	w.Refresh()
	d.host.Lock()
	defer d.host.Unlock()
	switch {
	case r.closed:
		read.release()
	case err != nil:
		r.channel.Fail(w, err)
		d.host.Changed(w)
	default:
		r.receive(w, read, end)
	}
}

func (r *reader) receive(w *work.List, read load, end bool) {
	r.count(r.fill(read, w.Now), 1)
	r.wanted, r.atEnd = false, end
	if n := len(read.segments); n > 0 {
		r.begun = read.segments[n-1].MidRecord()
	}
	r.disk.library.weigh(w, r, r.weigh())
	r.channel.Attend(w)
}
