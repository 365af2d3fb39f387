// Package queue is what a producer has written and not yet sent: segments of its memory, in order.
// It keeps their totals. What a queue is for, and how long it may be, is left to its owner, whose
// lock guards it.
package queue

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Kind says what a [Segment] is.
type Kind uint8

// The kinds of segment.
const (
	Run    Kind = iota // whole records, each behind its length
	Bundle             // the same, each behind a head with its channel's slot
	Piece              // all or part of one record, without a length
	Event
	End
	OnDisk // stands for what the channel has in a log
)

// A Segment is something that waits to be sent. It holds a reference to its page.
type Segment struct {
	Data          []byte // its capacity reaches to the end of the page
	Page          *memory.Page
	Event         *wire.Event
	Target        any   // its one channel, in a queue for several; nil for every one
	Records       int32 // that begin in it
	Offset, Total int32 // a piece's place in its record, and the record's length
	Kind          Kind
	Rerouted      bool
	Lent          bool // it is sent on loan
	Full          bool // the producer made it by running out of room, and so is busy
}

// HasRecords reports whether the segment needs credit.
func (s *Segment) HasRecords() bool { return s.Kind < Event }

// MidRecord reports whether more of the segment's record is to come after it.
func (s *Segment) MidRecord() bool {
	return s.Kind == Piece && int(s.Offset)+len(s.Data) < int(s.Total)
}

// absorb merges next into s if nothing is lost by it.
func (s *Segment) absorb(next *Segment) bool {
	switch {
	case s.Kind != next.Kind || s.Target != next.Target || s.Kind >= End:
		return false
	case s.Kind == Event:
		if s.Event.Type != wire.EventTime || next.Event.Type != wire.EventTime {
			return false
		}
		if next.Event.Value > s.Event.Value {
			s.Event = next.Event
		}
		return true
	case !memory.Adjoin(s.Data, s.Page, next.Data, next.Page), s.Rerouted != next.Rerouted, s.Kind == Piece && next.Offset == 0:
		return false
	}
	s.Data, s.Records, s.Full = s.Data[:len(s.Data)+len(next.Data)], s.Records+next.Records, next.Full
	next.Page.Release()
	return true
}

// A Queue is segments in order. The zero value is empty. Whoever moves segments through the embedded
// queue keeps the counts.
type Queue struct {
	fifo.Queue[Segment]
	Records, Bytes int            // with those on disk
	Events         int            // in memory
	Away           int            // of the bytes, those on disk
	Total          *credit.Amount // of the queues that this one counts toward, if any
	Drain          credit.Rate

	sentAt time.Duration
	busy   bool // something was left after the last send

	mayOvertake bool
}

// Count adds to the totals.
func (q *Queue) Count(records, bytes int) {
	q.Records += records
	q.Bytes += bytes
	if q.Total != nil {
		q.Total.Records += uint64(records)
		q.Total.Bytes += uint64(bytes)
	}
}

// Amount returns the totals.
func (q *Queue) Amount() credit.Amount {
	return credit.Amount{Bytes: uint64(q.Bytes), Records: uint64(q.Records)}
}

// Add takes a segment over.
func (q *Queue) Add(s Segment) {
	q.Count(int(s.Records), len(s.Data))
	if q.Len() > 0 && q.Back().absorb(&s) {
		return
	}
	if s.Kind == Event {
		q.Events++
		q.mayOvertake = q.mayOvertake || s.Event.Overtakes
	}
	q.Push(s)
}

// MayOvertake reports whether a barrier that overtakes has been added since Due last found none.
func (q *Queue) MayOvertake() bool { return q.mayOvertake }

// Due returns the earliest time from which a barrier in the queue is to overtake.
func (q *Queue) Due() (at time.Duration, found bool) {
	for i := range q.Len() {
		if e := q.At(i).Event; e != nil && e.Overtakes && (!found || e.Due < at) {
			at, found = e.Due, true
		}
	}
	q.mayOvertake = found
	return at, found
}

// Cut removes the given size and number of records from the front segment.
func (q *Queue) Cut(size, records int) Segment {
	q.Count(-records, -size)
	s := q.Front()
	if size == len(s.Data) {
		if s.Kind == Event {
			q.Events--
		}
		return q.Pop()
	}
	head := *s
	head.Data, head.Records = s.Data[:size], int32(records)
	head.Page.Retain()
	s.Data, s.Records = s.Data[size:], s.Records-int32(records)
	if s.Kind == Piece {
		s.Offset += int32(size)
	}
	return head
}

// Take removes the whole front segment.
func (q *Queue) Take() Segment { return q.Cut(len(q.Front().Data), int(q.Front().Records)) }

// Frame returns the size of the next frame of a run or a piece, and the records that begin in it,
// within the given limits.
func (q *Queue) Frame(bufferSize int, mostRecords uint64) (size, records int) {
	switch s := q.Front(); {
	case s.Kind == Piece:
		return min(len(s.Data), bufferSize), int(s.Records)
	case uint64(s.Records) > mostRecords:
		return framing.Cut(s.Data, len(s.Data), int(mostRecords))
	default:
		return len(s.Data), int(s.Records)
	}
}

// Observe feeds the rate. A gap with nothing to send says little about how fast the queue could
// drain, so it counts for no more than the pacing would explain.
func (q *Queue) Observe(records int, now time.Duration) {
	gap := now - q.sentAt
	if !q.busy {
		gap = min(gap, work.Soon)
	}
	q.Drain.Observe(uint64(records), gap)
	q.sentAt, q.busy = now, q.Records > 0
}

// StartClock has the time from now on count in full toward the next observation.
func (q *Queue) StartClock(now time.Duration) { q.sentAt, q.busy = now, true }

// Thin keeps only the last event of each type, in a queue that has nothing else.
func (q *Queue) Thin() {
	last := map[wire.EventType]int{}
	for i := range q.Len() {
		last[q.At(i).Event.Type] = i
	}
	for i := range q.Len() {
		s := q.Take()
		if last[s.Event.Type] == i {
			q.Add(s)
		}
	}
}

// MergeTimes leaves out the events of time and idleness that a later one for the same channels makes
// needless, unless another kind of event lies between them. The queue has nothing on disk.
func (q *Queue) MergeTimes() {
	type later struct {
		time *Segment
		any  bool
	}
	seen := map[any]later{}
	for i := q.Len() - 1; i >= 0; i-- {
		s := q.At(i)
		if s.Kind != Event {
			continue
		}
		switch l := seen[s.Target]; {
		case s.Event.Type == wire.EventIdle && l.any:
			s.Event = nil
		case s.Event.Type == wire.EventIdle:
			seen[s.Target] = later{any: true}
		case s.Event.Type != wire.EventTime:
			clear(seen)
		case l.time == nil:
			seen[s.Target] = later{time: s, any: true}
		default:
			l.time.absorb(s)
			s.Event = nil
		}
	}
	kept := Queue{}
	for q.Len() > 0 {
		s := q.Pop()
		if s.Kind != Event || s.Event != nil {
			kept.Add(s)
		}
	}
	q.Queue, q.Events = kept.Queue, kept.Events
}

// Drop releases all that is in memory.
func (q *Queue) Drop() {
	for q.Len() > 0 {
		q.Take().Page.Release()
	}
}
