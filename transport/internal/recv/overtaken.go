package recv

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

var errMiscounted = errors.New("a frame does not hold the records that it claims")

// Overtaken is a copy of what a barrier has overtaken. It never changes.
type Overtaken struct{ parts []part }

// A part is an event, or else one producer's records as a run.
type part struct {
	origin  *Origin
	event   *wire.Event
	records []byte
}

// An Entry is a record or else an event.
type Entry struct {
	From   fault.Endpoint
	Record []byte
	Event  *wire.Event
}

// All yields the entries in order. A nil list has none.
func (o *Overtaken) All(yield func(Entry) bool) {
	for i := 0; o != nil && i < len(o.parts); i++ {
		p := &o.parts[i]
		if p.event != nil && !yield(Entry{From: p.origin.From, Event: p.event}) {
			return
		}
		for run := p.records; len(run) > 0; {
			record, rest, _ := framing.Next(run) // it was checked when it was copied
			if !yield(Entry{From: p.origin.From, Record: record}) {
				return
			}
			run = rest
		}
	}
}

// listOvertaken returns nil if it has met a malformed frame, and dealt with its sender.
func (in *Input) listOvertaken(w *work.List) *Overtaken {
	l := lister{Overtaken: new(Overtaken), begun: map[*channel][]byte{}}
	var culprit *account
	var cause error
	in.ahead(func(it *item) {
		if err := l.add(it); err != nil {
			culprit, cause = it.account, err
		}
	})
	if cause != nil {
		in.violated(w, culprit, cause)
		return nil
	}
	return l.Overtaken
}

type lister struct {
	*Overtaken
	begun map[*channel][]byte // runs of one record, of which more fragments follow
}

func (l *lister) add(it *item) error {
	switch it.kind {
	case aList:
		l.addList(it)
	case aRun:
		if it.total > 0 {
			return l.addFragment(it)
		}
		return l.addRun(it)
	case anEvent:
		if t := it.event.Type; t == wire.EventTime || t == wire.EventIdle || t == wire.EventCustom {
			l.parts = append(l.parts, part{origin: it.ch.origin, event: it.event})
		}
	}
	return nil
}

func appendRecord(run, record []byte) []byte {
	return append(binary.AppendUvarint(run, uint64(len(record))), record...)
}

func (l *lister) addRecords(ch *channel, run []byte) {
	l.parts = append(l.parts, part{origin: ch.origin, records: run})
}

func (l *lister) addList(it *item) {
	run := make([]byte, 0, it.list.bytes)
	for _, p := range it.list.places {
		if ch := it.account.channels[p.Tag()]; ch.arrival != broken {
			run = appendRecord(run[len(run):], p.In(it.list.memory))
			l.addRecords(ch, run)
		}
	}
}

// addRun keeps its copy with the item, since a slow consumer's next barrier lists much the same.
func (l *lister) addRun(it *item) error {
	if it.listed == nil {
		run, err := it.appendTo(nil)
		if err != nil {
			return err
		}
		if size, records := framing.Cut(run, len(run), int(it.records)); size != len(run) || records != int(it.records) {
			return errMiscounted
		}
		it.listed = &run
	}
	l.addRecords(it.ch, *it.listed)
	return nil
}

func (l *lister) addFragment(it *item) error {
	ch := it.ch
	if it.partial() && it.page.Large() { // a local producer has lent the whole record
		if it.records > 0 {
			l.addRecords(ch, appendRecord(nil, it.page.Bytes()[:it.total]))
		}
		return nil
	}
	record := l.begun[ch]
	if record == nil {
		record = binary.AppendUvarint(make([]byte, 0, framing.Size(int(it.total))), uint64(it.total))
		if !it.first {
			record = append(record, ch.siding.assembly.Bytes()[:ch.siding.assembled]...)
		}
	}
	record, err := it.appendTo(record)
	l.begun[ch] = record
	if it.records > 0 {
		l.addRecords(ch, record)
		delete(l.begun, ch)
	}
	return err
}

// appendTo appends a run's data, unpacked.
func (it *item) appendTo(b []byte) ([]byte, error) {
	if it.codec == codec.None {
		return append(b, it.data...), nil
	}
	start := len(b)
	b = slices.Grow(b, len(it.data))[:start+len(it.data)]
	return b, codec.Decompress(it.codec, b[start:len(b):len(b)], it.data[:it.packed])
}
