package disk

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/store"
)

const (
	// maxLoad is the most that is read for a channel at a time, and blockHeaders is room for what comes
	// with that.
	maxLoad      = 256 << 10
	blockHeaders = 1 << 10
)

// loadSize returns how much to read for each of so many channels, which share some memory.
func loadSize(memory, channels, bufferSize int) int {
	return min(max(memory/max(channels, 1), bufferSize), maxLoad) + blockHeaders
}

// A head is what has been read from a log for one channel, and not yet sent. While the log has anything
// for the channel, its queue is
//
//	head | a placeholder for the log | whatever comes after that
//
// A head can be given up and read again, so those of stopped consumers keep no other channel from its
// memory. The output's lock guards it.
type head struct {
	queue *queue.Queue

	// It lies between from and to, less the units that have been sent already.
	from, to   store.Cursor
	skip, span int // units from `from` to the first that is not sent, and to `to`
	weight     int
	usedAt     time.Duration

	placed, filled bool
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

// length returns how many segments lie before the placeholder.
func (h *head) length() (n int) {
	for h.placed && h.queue.At(n).Kind != queue.OnDisk {
		n++
	}
	return n
}

// weigh notes how much memory the head has, and returns the change.
func (h *head) weigh() int {
	was := h.weight
	h.weight = 0
	for i := range h.length() {
		s := h.queue.At(i)
		h.weight += len(s.Data)
		if s.Event != nil {
			h.weight += 1 + len(s.Event.Data)
		}
	}
	return h.weight - was
}

// pass follows the sending of all that lay before the placeholder.
func (h *head) pass() {
	if h.filled {
		h.from, h.skip, h.filled = h.to, 0, false
	}
}

// drop gives the head up, and returns what it had left.
func (h *head) drop() (left amount) {
	for range h.length() {
		s := h.queue.Pop()
		left.add(&s, 1)
		s.Page.Release()
	}
	h.queue.Events -= left.events
	h.skip, h.filled = h.span-left.units(), false
	return left
}

// A load is what has been read for a head.
type load struct {
	segments []queue.Segment
	span     int // units, with those that were skipped
	to       store.Cursor
}

// fill makes the head of a load, and returns what that holds.
func (h *head) fill(l load, now time.Duration) (got amount) {
	for _, s := range slices.Backward(l.segments) {
		h.queue.PushFront(s)
		got.add(&s, 1)
	}
	h.queue.Events += got.events
	h.to, h.span, h.filled, h.usedAt = l.to, l.span, len(l.segments) > 0, now
	if !h.filled {
		h.from, h.skip = l.to, h.skip-l.span
	}
	return got
}

// copyTo moves the load out of the memory that it was read into.
func (l *load) copyTo(page func(size int) *memory.Page) {
	for i := range l.segments {
		if s := &l.segments[i]; s.Kind != queue.Event {
			s.Page = page(len(s.Data))
			s.Data = append(s.Page.Bytes()[:0], s.Data...)
		}
	}
}

func (l *load) release() {
	for i := range l.segments {
		l.segments[i].Page.Release()
	}
}

// decode makes segments of the blocks, without their first skip units. It reports whether they make sense.
func (l *load) decode(blocks []store.Block, skip, bufferSize int) bool {
	l.segments = make([]queue.Segment, 0, len(blocks))
	for _, b := range blocks {
		s := queue.Segment{Data: b.Data, Records: int32(b.Records), Offset: int32(b.Offset), Total: int32(b.Total)}
		switch b.Kind {
		case store.Event:
			s = queue.Segment{Kind: queue.Event, Event: decodeEvent(b.Data)}
		case store.Piece:
			s.Kind = queue.Piece
		}
		if len(s.Data) > bufferSize || s.Kind == queue.Event && s.Event == nil {
			return false
		}
		sent, units := max(skip-l.span, 0), max(len(s.Data), 1)
		l.span += units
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
		l.segments = append(l.segments, s)
	}
	return true
}
