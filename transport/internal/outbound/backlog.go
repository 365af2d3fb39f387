package outbound

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

type kind uint8

const (
	aRun    kind = iota // whole records, each behind its length
	aBundle             // the same, each followed by its channel's slot
	aPiece              // all or part of one record, without a length
	anEvent
	anEnd
	onDisk // stands for what the channel has in the log
)

// A segment is something that waits to be sent. It holds a reference to its page.
type segment struct {
	data          []byte // its capacity reaches to the end of the page
	page          *memory.Page
	event         *wire.Event
	target        *channel // in a queue for several channels; nil for every one
	records       int32    // that begin in it
	offset, total int32    // a piece's place in its record, and the record's length
	kind          kind
	rerouted      bool
	full          bool // the producer made it by running out of room, and so is busy
}

func (s *segment) hasRecords() bool { return s.kind < anEvent }

// midRecord reports whether more of the record is to come after the first size bytes.
func (s *segment) midRecord(size int) bool {
	return s.kind == aPiece && int(s.offset)+size < int(s.total)
}

// A backlog is what waits for one channel, for one trunk, or for whichever channel will
// take it.
type backlog struct {
	fifo.Queue[segment]
	records, bytes, events int
	excess                 int            // bytes that it may hold beyond its budget, having been behind
	total                  *credit.Amount // of the output's backlogs
	channel                *channel
	trunk                  *trunk

	rate    credit.Rate
	sentAt  time.Duration
	busy    bool // something was left after the last send
	awaited bool // the producer waits for room in it
}

func (q *backlog) count(records, bytes int) {
	q.records += records
	q.bytes += bytes
	if q.total != nil {
		q.total.Records += uint64(records)
		q.total.Bytes += uint64(bytes)
	}
}

func (q *backlog) push(s segment) {
	q.count(int(s.records), len(s.data))
	if q.Len() > 0 && q.Back().absorb(&s) {
		return
	}
	if s.kind == anEvent {
		q.events++
	}
	q.Push(s)
}

// absorb merges next into s if nothing is lost by it.
func (s *segment) absorb(next *segment) bool {
	switch {
	case s.kind != next.kind || s.target != next.target || s.kind == anEnd:
		return false
	case s.kind == anEvent:
		if s.event.Type != wire.EventTime || next.event.Type != wire.EventTime {
			return false
		}
		if next.event.Value > s.event.Value {
			s.event = next.event
		}
		return true
	case s.page != next.page || s.rerouted != next.rerouted || cap(s.data)-len(s.data) != cap(next.data),
		s.kind == aPiece && next.offset == 0:
		return false
	}
	s.data, s.records, s.full = s.data[:len(s.data)+len(next.data)], s.records+next.records, next.full
	next.page.Release()
	return true
}

// cut removes the given size and number of records from the front segment.
func (q *backlog) cut(size, records int) segment {
	q.count(-records, -size)
	s := q.Front()
	if size == len(s.data) {
		if s.kind == anEvent {
			q.events--
		}
		return q.Pop()
	}
	head := *s
	head.data, head.records = s.data[:size], int32(records)
	head.page.Retain()
	if s.data, s.records = s.data[size:], s.records-int32(records); s.kind == aPiece {
		s.offset += int32(size)
	}
	return head
}

// pop removes the whole front segment.
func (q *backlog) pop() segment { return q.cut(len(q.Front().data), int(q.Front().records)) }

// frame returns the size of the front segment's next frame and the records that begin in
// it, within the given limits.
func (q *backlog) frame(bufferSize int, mostRecords uint64) (size, records int) {
	switch s := q.Front(); {
	case s.kind == aPiece:
		return min(len(s.data), bufferSize), int(s.records)
	case uint64(s.records) > mostRecords:
		return framing.Cut(s.data, len(s.data), int(mostRecords))
	default:
		return len(s.data), int(s.records)
	}
}

// observe feeds the rate. A gap with nothing to send says little about how fast the queue
// could drain, so it counts for no more than the pacing would explain.
func (q *backlog) observe(records int, now time.Duration) {
	gap := now - q.sentAt
	if !q.busy {
		gap = min(gap, work.Soon)
	}
	q.rate.Observe(uint64(records), gap)
	q.sentAt, q.busy = now, q.records > 0
}

// thin keeps only the last event of each type, in a backlog that has nothing else.
func (q *backlog) thin() {
	last := map[wire.EventType]int{}
	for i := range q.Len() {
		last[q.At(i).event.Type] = i
	}
	for i := range q.Len() {
		if s := q.pop(); last[s.event.Type] == i {
			q.push(s)
		}
	}
}

func (q *backlog) drop() {
	for q.Len() > 0 {
		q.pop().page.Release()
	}
}

func (q *backlog) amount() credit.Amount {
	return credit.Amount{Bytes: uint64(q.bytes), Records: uint64(q.records)}
}
