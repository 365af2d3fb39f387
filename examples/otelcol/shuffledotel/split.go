package shuffledotel

import (
	"slices"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shuffled/shuffled/router"
)

// The fields of OTLP's protobuf that lead from a request to a trace ID.
const (
	resourceSpansField = 1
	scopeSpansField    = 2
	spansField         = 2
	traceIDField       = 1
)

// lengthSize is the room for a message's length, which is known only at its end.
// Protobuf allows a varint more bytes than it needs.
const lengthSize = 5

var splitters = sync.Pool{New: func() any { return new(splitter) }}

// A splitter turns an encoded request into one for each owner of traces. Copying bytes
// costs a fraction of what copying decoded spans does. It is given only what pdata has
// just encoded, and keeps its memory from one request to the next.
type splitter struct {
	parts                    []part
	resources, scopes, spans message
	id                       pcommon.TraceID
}

// split returns a part for each subtask of the table, empty if that owns none of the
// traces. Each span stays under its resource and scope.
func (s *splitter) split(body []byte, table *router.Table) ([]part, error) {
	s.parts = slices.Grow(s.parts[:0], table.Subtasks())[:table.Subtasks()]
	for i := range s.parts {
		s.parts[i] = part{body: s.parts[i].body[:0]}
	}
	hash := router.XXHash()
	for _, resource := range s.resources.parse(body, resourceSpansField) {
		for _, scope := range s.scopes.parse(resource, scopeSpansField) {
			for _, span := range s.spans.parse(scope, spansField) {
				s.id = traceIDOf(span)
				group, err := hash.Group(s.id[:], table.Groups())
				if err != nil {
					return nil, err
				}
				p := &s.parts[table.Owner(group)]
				p.open(&p.resource, resourceSpansField, s.scopes.head)
				p.open(&p.scope, scopeSpansField, s.spans.head)
				p.body = protowire.AppendBytes(protowire.AppendTag(p.body, spansField, protowire.BytesType), span)
			}
			for i := range s.parts {
				s.parts[i].close(&s.parts[i].scope)
			}
		}
		for i := range s.parts {
			s.parts[i].close(&s.parts[i].resource)
		}
	}
	return s.parts, nil
}

// A message is the values of one repeated field, and a head of all its other fields.
type message struct {
	children [][]byte
	head     []byte
}

func (m *message) parse(b []byte, repeated protowire.Number) (children [][]byte) {
	m.children, m.head = m.children[:0], m.head[:0]
	for len(b) > 0 {
		number, _, n := protowire.ConsumeField(b)
		if number == repeated {
			child, _ := protowire.ConsumeBytes(b[1:]) // these tags have one byte
			m.children = append(m.children, child)
		} else {
			m.head = append(m.head, b[:n]...)
		}
		b = b[n:]
	}
	return m.children
}

func traceIDOf(span []byte) (id pcommon.TraceID) {
	for len(span) > 0 {
		// Most fields have a tag and a length of one byte each.
		number, n := protowire.Number(span[0]>>3), 2+int(span[1])
		if span[0]&0x87 != byte(protowire.BytesType) || span[1] >= 0x80 {
			number, _, n = protowire.ConsumeField(span)
		}
		if number == traceIDField {
			copy(id[:], span[2:n])
			break
		}
		span = span[n:]
	}
	return id
}

// A part is one owner's request.
type part struct {
	body            []byte
	resource, scope int // where the open messages begin, or zero
}

func (p *part) open(start *int, field protowire.Number, head []byte) {
	if *start == 0 {
		p.body = append(protowire.AppendTag(p.body, field, protowire.BytesType), make([]byte, lengthSize)...)
		*start = len(p.body)
		p.body = append(p.body, head...)
	}
}

func (p *part) close(start *int) {
	if *start == 0 {
		return
	}
	length := p.body[*start-lengthSize : *start]
	for i := range length {
		length[i] = byte((len(p.body)-*start)>>(7*i)) | 0x80
	}
	length[lengthSize-1] &^= 0x80
	*start = 0
}
