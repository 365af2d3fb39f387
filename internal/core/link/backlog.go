package link

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/core/fifo"
	"github.com/shuffled/shuffled/internal/core/framing"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// maxQueuedEvents bounds the unsent events in one backlog.
const maxQueuedEvents = 64

// A segment is a run of whole records, one record without a length, or an event.
// It holds a reference to its block.
type segment struct {
	data     []byte // its capacity reaches to the end of the block
	block    *block
	records  int
	bare     bool // one record without a length, to be sent in fragments
	offset   int  // how much of a bare record has been sent
	rerouted bool

	event  *wire.Event
	target *outChan // of an event among unbound records; nil for every channel
}

// A backlog is what waits for one channel, or for whichever will take it.
type backlog struct {
	fifo.Queue[segment]
	records, bytes, events int
	owner                  *outChan // nil for the unbound records

	rate    credit.Rate
	sentAt  time.Duration
	busy    bool // something was left after the last send
	awaited bool // the producer waits for room in it
}

func (q *backlog) push(s segment) {
	q.records += s.records
	q.bytes += len(s.data)
	if q.Len() > 0 && q.Back().absorb(&s) {
		return
	}
	if s.event != nil {
		q.events++
	}
	q.Push(s)
}

// absorb merges next into s if nothing is lost by it.
func (s *segment) absorb(next *segment) bool {
	if s.event != nil && next.event != nil {
		if s.event.Type != wire.EventTime || next.event.Type != wire.EventTime || s.target != next.target {
			return false
		}
		if next.event.Value > s.event.Value {
			s.event = next.event
		}
		return true
	}
	if s.block == nil || s.block != next.block || s.bare || next.bare || s.rerouted != next.rerouted ||
		cap(s.data)-len(s.data) != cap(next.data) {
		return false
	}
	s.data = s.data[:len(s.data)+len(next.data)]
	s.records += next.records
	next.block.release()
	return true
}

// cut removes the given size and number of records from the front segment.
func (q *backlog) cut(size, records int) segment {
	q.records -= records
	q.bytes -= size
	s := q.Front()
	if size == len(s.data) {
		if s.event != nil {
			q.events--
		}
		return q.Pop()
	}
	head := segment{data: s.data[:size], block: s.block.retain(), records: records, rerouted: s.rerouted}
	s.data, s.records = s.data[size:], s.records-records
	return head
}

// pop removes the whole front segment.
func (q *backlog) pop() segment { return q.cut(len(q.Front().data), q.Front().records) }

// observe feeds the rate. A gap with nothing to send says little about how fast
// the queue could drain, so it counts for no more than the pacing would explain.
func (q *backlog) observe(records int, now time.Duration) {
	gap := now - q.sentAt
	if !q.busy {
		gap = min(gap, soon)
	}
	q.rate.Observe(uint64(records), gap)
	q.sentAt, q.busy = now, q.records > 0
}

// thin keeps only the last event of each type, in a backlog that has no records.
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
		q.pop().block.release()
	}
}

// dropFirst removes n records, fewer than all, from the front of the segment.
func (s *segment) dropFirst(n int) {
	size, _ := framing.Cut(s.data, len(s.data), n)
	s.data, s.records = s.data[size:], s.records-n
}
