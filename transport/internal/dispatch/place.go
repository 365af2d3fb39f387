package dispatch

import (
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A placing is a large record whose fragments are copied straight to its own memory, which
// saves the consumer from copying them again. An inlet has one at a time, as producers send
// them. Any other record's fragments go to ordinary pages.
type placing struct {
	page *memory.Page
	at   int
	tag  uint16
}

func (p *placing) of(tag uint16) bool { return p.page != nil && p.tag == tag }

func (p *placing) drop() {
	p.page.Release()
	*p = placing{}
}

// place gives a fragment its memory within its record, if the input has room for all of that.
func (r *Receiver) place(w *work.List, in *Inlet, tag uint16, it *Item) bool {
	p := &in.placing
	if p.page == nil && it.Total > it.Size && int(it.Total) > r.env.BufferSize {
		r.handOver(w, in) // so that the input knows whether a record has begun
		*p = placing{page: in.Sink.Large(tag, int(it.Total)), tag: tag}
	}
	if !p.of(tag) {
		return false
	}
	record, end := p.page.Bytes(), p.at+int(it.Size)
	if int(it.Total) != len(record) || end > len(record) {
		return false // and the input cuts the peer off
	}
	it.Data, it.Page = record[p.at:end], p.page.Retain()
	if p.at = end; end == len(record) {
		p.drop()
	}
	return true
}
