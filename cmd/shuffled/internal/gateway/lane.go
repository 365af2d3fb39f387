package gateway

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway/link"
)

// A parcel is a record for one lane. Tickets rise in the order of admission.
type parcel struct {
	ticket uint64
	entry  *entry
	given  bool // it has left before
	repeat bool // a consumer may have had it
}

// A lane is the records that wait for one place, or on the load route for any. Unless it is
// shut, it never has both records and takers.
type lane struct {
	waiting []parcel // by ticket
	parked  []*taker // the longest waiting first
	shut    bool     // the node is draining
}

// A taker is a consumer as a producer's node knows it.
type taker struct {
	session      *session
	consumer     uint64
	lane         *lane
	count, bytes int               // of its latest WANT
	out          map[uint64]parcel // by ticket
}

func (x *exchange) takers() iter.Seq[*taker] {
	return func(yield func(*taker) bool) {
		for _, s := range x.answers {
			for _, t := range s.takers {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// hearCaller acts on a note from a node with places.
func (x *exchange) hearCaller(s *session, note *link.Note) {
	switch t := s.takers[note.Consumer]; {
	case note.Kind == link.Note_WANT:
		x.hearWant(s, t, note)
	case note.Kind != link.Note_DONE && note.Kind != link.Note_BACK && note.Kind != link.Note_GONE:
		x.hangUp(s)
	case t == nil: // a consumer that never asked this node
	case note.Kind == link.Note_DONE:
		for _, p := range t.recall(note.Tickets) {
			p.entry.acknowledged()
		}
	case note.Kind == link.Note_BACK:
		t.lane.restore(t.recall(note.Tickets))
		t.lane.serve()
	default:
		t.dismiss()
		t.lane.serve()
	}
}

func (x *exchange) hearWant(s *session, t *taker, note *link.Note) {
	if t == nil {
		place := 0
		if x.plan.bound() {
			place = int(note.Place)
		}
		if place >= len(x.lanes) || len(s.takers) >= MaxClients {
			x.hangUp(s)
			return
		}
		t = &taker{session: s, consumer: note.Consumer, lane: &x.lanes[place], out: map[uint64]parcel{}}
		s.takers[note.Consumer] = t
	}
	t.count, t.bytes = min(max(int(note.Count), 1), MaxBatch), min(int(note.Bytes), BatchBytes)
	l := t.lane
	if len(l.waiting) > 0 && !l.shut {
		l.give(t, t.count)
		return
	}
	l.parked = append(l.parked, t)
	s.send(&link.Note{Kind: link.Note_PARKED, Consumer: t.consumer})
}

// serve shares the waiting records evenly among the takers that are parked.
func (l *lane) serve() {
	for len(l.waiting) > 0 && len(l.parked) > 0 && !l.shut {
		t, share := l.parked[0], (len(l.waiting)-1)/len(l.parked)+1
		l.parked[0] = nil
		l.parked = l.parked[1:]
		l.give(t, min(share, t.count))
	}
}

// give sends a taker at least one record, and at most count.
func (l *lane) give(t *taker, count int) {
	note := &link.Note{Kind: link.Note_GIVE, Consumer: t.consumer}
	now, room := time.Now(), t.bytes
	for _, p := range l.waiting[:min(count, len(l.waiting))] {
		room -= p.entry.record.Len() + RecordOverhead
		if room < 0 && len(note.Tickets) > 0 {
			break
		}
		if !p.given {
			p.given = true
			p.entry.given(now)
		}
		if p.repeat {
			p.entry.producer.x.totals.redelivered++
		}
		p.entry.producer.out++
		t.out[p.ticket] = p
		note.Tickets = append(note.Tickets, p.ticket)
	}
	leaving := l.waiting[:len(note.Tickets)]
	t.session.send(note, leaving...)
	clear(leaving)
	l.waiting = l.waiting[len(leaving):]
}

// restore puts parcels back in their order.
func (l *lane) restore(parcels []parcel) {
	if len(parcels) > 0 {
		l.waiting = append(parcels, l.waiting...)
		slices.SortFunc(l.waiting, func(a, b parcel) int { return cmp.Compare(a.ticket, b.ticket) })
	}
}

// recall returns the parcels with these tickets, which are no longer out. It passes over those
// of producers that have left.
func (t *taker) recall(tickets []uint64) []parcel {
	parcels := make([]parcel, 0, len(tickets))
	for _, ticket := range tickets {
		p, found := t.out[ticket]
		if !found {
			continue
		}
		delete(t.out, ticket)
		producer := p.entry.producer
		producer.out--
		if producer.out == 0 {
			producer.wake.signal() // a draining node waits for that
		}
		parcels = append(parcels, p)
	}
	return parcels
}

// dismiss forgets a taker, and puts back what it had, marked as a repeat.
func (t *taker) dismiss() {
	delete(t.session.takers, t.consumer)
	t.lane.parked = slices.DeleteFunc(t.lane.parked, func(other *taker) bool { return other == t })
	parcels := t.recall(slices.Collect(maps.Keys(t.out)))
	for i := range parcels {
		parcels[i].repeat = true
	}
	t.lane.restore(parcels)
}

// dismiss forgets the takers of a session that has ended.
func (x *exchange) dismiss(s *session) {
	for _, t := range s.takers {
		t.dismiss()
	}
	for i := range x.lanes {
		x.lanes[i].serve()
	}
}
