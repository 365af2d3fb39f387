package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// cutter returns segments of one page, which holds records of three bytes with their lengths.
func cutter() (func(kind Kind, from, to int) Segment, *memory.Page) {
	data, page := memory.Copy(slices.Repeat([]byte{2, 'h', 'i'}, 10))
	return func(kind Kind, from, to int) Segment {
		return Segment{Kind: kind, Data: data[from:to], Page: page.Retain(), Records: int32(to-from) / 3}
	}, page
}

func event(kind wire.EventType, value int64) Segment {
	return Segment{Kind: Event, Event: &wire.Event{Type: kind, Value: value}}
}

func TestSegmentsMergeOnlyIfNothingIsLost(t *testing.T) {
	cut, page := cutter()
	other, _ := cutter()
	with := func(s Segment, change func(*Segment)) Segment {
		change(&s)
		return s
	}
	for name, c := range map[string]struct {
		first, next Segment
		merge       bool
	}{
		"runs":               {cut(Run, 0, 6), cut(Run, 6, 9), true},
		"with a gap":         {cut(Run, 0, 6), cut(Run, 9, 12), false},
		"of two pages":       {cut(Run, 0, 6), other(Run, 6, 9), false},
		"of two kinds":       {cut(Run, 0, 6), cut(Bundle, 6, 9), false},
		"for two channels":   {cut(Run, 0, 6), with(cut(Run, 6, 9), func(s *Segment) { s.Target = 1 }), false},
		"one rerouted":       {cut(Run, 0, 6), with(cut(Run, 6, 9), func(s *Segment) { s.Rerouted = true }), false},
		"pieces of a record": {cut(Piece, 0, 6), with(cut(Piece, 6, 8), func(s *Segment) { s.Offset = 6 }), true},
		"pieces of two":      {cut(Piece, 0, 6), cut(Piece, 6, 9), false},
		"times":              {event(wire.EventTime, 1), event(wire.EventTime, 2), true},
		"barriers":           {event(wire.EventBarrier, 1), event(wire.EventBarrier, 2), false},
		"ends":               {Segment{Kind: End}, Segment{Kind: End}, false},
	} {
		q := Queue{Total: new(credit.Amount)}
		q.Add(c.first)
		q.Add(c.next)
		want := credit.Amount{Bytes: uint64(len(c.first.Data) + len(c.next.Data)), Records: uint64(c.first.Records + c.next.Records)}
		if merged := q.Len() == 1; merged != c.merge || q.Amount() != want || *q.Total != want {
			t.Errorf("%s: merged: %v, with the totals %v and %v", name, merged, q.Amount(), *q.Total)
		}
		q.Drop()
		if q.Events != 0 || *q.Total != (credit.Amount{}) {
			t.Errorf("%s: %d events and %v are left", name, q.Events, *q.Total)
		}
	}
	if !page.Sole() {
		t.Error("a reference to the page is left")
	}
}

func TestAFrameIsCutBetweenRecordsOrWithinAPiece(t *testing.T) {
	cut, _ := cutter()
	piece := cut(Piece, 0, 30)
	piece.Records, piece.Total = 1, 30
	for name, c := range map[string]struct {
		segment Segment
		want    [][2]int // sizes and records
	}{"a run": {cut(Run, 0, 30), [][2]int{{12, 4}, {12, 4}, {6, 2}}}, "a piece": {piece, [][2]int{{16, 1}, {14, 0}}}} {
		var q Queue
		var got [][2]int
		for q.Add(c.segment); q.Len() > 0; {
			s := q.Cut(q.Frame(16, 4))
			got = append(got, [2]int{len(s.Data), int(s.Records)})
			if s.MidRecord() != (s.Kind == Piece && q.Len() > 0) {
				t.Errorf("%s: frame %d is within a record: %v", name, len(got), s.MidRecord())
			}
		}
		if !slices.Equal(got, c.want) || q.Amount() != (credit.Amount{}) {
			t.Errorf("%s: the frames are %v, and %v is left", name, got, q.Amount())
		}
	}
}

func TestThinningKeepsTheLastEventOfEachTypeAndTheLatestTime(t *testing.T) {
	var q Queue
	for _, s := range []Segment{event(wire.EventBarrier, 1), event(wire.EventTime, 7), event(wire.EventTime, 5), event(wire.EventBarrier, 2)} {
		q.Add(s)
	}
	q.Thin()
	if q.Events != 2 || q.Len() != 2 || q.At(0).Event.Value != 7 || q.At(1).Event.Value != 2 {
		t.Errorf("%d events are left, from %+v to %+v", q.Events, q.Front().Event, q.Back().Event)
	}
}

func TestAGapWithNothingToSendHardlyLowersTheRate(t *testing.T) {
	for waiting, want := range map[bool]uint64{true: 10_000, false: 100_000} {
		var q Queue
		if waiting {
			q.StartClock(0)
		}
		q.Observe(100, 10*time.Millisecond)
		if got := q.Drain.In(time.Second); got != want {
			t.Errorf("waiting: %v; the rate is %d", waiting, got)
		}
	}
}
