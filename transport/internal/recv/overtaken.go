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
type Overtaken struct {
	records []byte // one run
	parts   []part
}

// A part is an event, or else one producer's records, from the part before up to an offset.
type part struct {
	origin *Origin
	event  *wire.Event
	end    int
}

// An Entry is a record or else an event.
type Entry struct {
	From   fault.Endpoint
	Record []byte
	Event  *wire.Event
}

// All yields the entries in order. A nil list has none.
func (o *Overtaken) All(yield func(Entry) bool) {
	for i, start := 0, 0; o != nil && i < len(o.parts); i++ {
		p := &o.parts[i]
		if p.event != nil && !yield(Entry{From: p.origin.From, Event: p.event}) {
			return
		}
		for run := o.records[start:p.end]; len(run) > 0; {
			record, rest, _ := framing.Next(run) // it was checked when it was copied
			if !yield(Entry{From: p.origin.From, Record: record}) {
				return
			}
			run = rest
		}
		start = p.end
	}
}

// listOvertaken returns nil if it has met a malformed frame, and dealt with its sender.
func (in *Input) listOvertaken(w *work.List) *Overtaken {
	size := in.lent + in.asideBytes
	for _, a := range in.accounts {
		size += a.Ledger.Spent().Bytes - a.Released().Bytes
	}
	l := lister{Overtaken: &Overtaken{records: make([]byte, 0, size)}, begun: map[*channel][]byte{}}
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
	begun map[*channel][]byte // records of which more fragments follow
}

func (l *lister) add(it *item) error {
	switch it.kind {
	case aList:
		for _, p := range it.list.places {
			if ch := it.account.channels[p.Tag]; ch.arrival != broken {
				l.addRecord(ch, p.In(it.list.memory))
			}
		}
	case aRun:
		if it.total > 0 {
			return l.addFragment(it)
		}
		return l.addRun(it)
	case anEvent:
		if t := it.event.Type; t == wire.EventTime || t == wire.EventIdle || t == wire.EventCustom {
			l.parts = append(l.parts, part{it.ch.origin, it.event, len(l.records)})
		}
	}
	return nil
}

func (l *lister) addRecord(ch *channel, record []byte) {
	l.records = append(binary.AppendUvarint(l.records, uint64(len(record))), record...)
	l.extend(ch)
}

// extend says whose the last records are.
func (l *lister) extend(ch *channel) {
	if last := len(l.parts) - 1; last >= 0 && l.parts[last].origin == ch.origin {
		l.parts[last].end = len(l.records)
	} else {
		l.parts = append(l.parts, part{origin: ch.origin, end: len(l.records)})
	}
}

func (l *lister) addRun(it *item) (err error) {
	start := len(l.records)
	l.records, err = it.appendTo(l.records)
	if err != nil {
		return err
	}
	if size, records := framing.Cut(l.records[start:], len(it.data), int(it.records)); size != len(it.data) || records != int(it.records) {
		return errMiscounted
	}
	l.extend(it.ch)
	return nil
}

func (l *lister) addFragment(it *item) error {
	ch := it.ch
	if it.partial() && it.page.Large() { // a local producer has lent the whole record
		if it.records > 0 {
			l.addRecord(ch, it.page.Bytes()[:it.total])
		}
		return nil
	}
	record := l.begun[ch]
	if record == nil {
		record = make([]byte, 0, it.total)
		if !it.first {
			record = append(record, ch.siding.assembly.Bytes()[:ch.siding.assembled]...)
		}
	}
	record, err := it.appendTo(record)
	l.begun[ch] = record
	if it.records > 0 {
		l.addRecord(ch, record)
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
