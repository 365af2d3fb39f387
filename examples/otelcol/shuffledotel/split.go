package shuffledotel

import (
	"slices"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shuffled/shuffled/router"
)

// The fields of OTLP's protobuf that lead from a request to its items, which are spans, log
// records or metrics, and from a span to its trace ID.
const (
	resourcesField = 1
	scopesField    = 2
	itemsField     = 2
	traceIDField   = 1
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
	for _, resource := range s.resources.parse(body, resourcesField) {
		for _, scope := range s.scopes.parse(resource, scopesField) {
			for _, span := range s.spans.parse(scope, itemsField) {
				s.id = traceIDOf(span)
				group, err := hash.Group(s.id[:], table.Groups())
				if err != nil {
					return nil, err
				}
				s.parts[table.Owner(group)].add(s.scopes.head, s.spans.head, span)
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

// cut divides an encoded request of any signal into requests of up to limit bytes. An item
// that is too large for one comes alone, so that it is refused without the others.
func cut(body []byte, limit int) (bodies [][]byte) {
	if len(body) <= limit {
		return [][]byte{body}
	}
	const framing = 3 * (1 + lengthSize) // of a resource, a scope and an item
	var resources, scopes, items message
	var p part
	for _, resource := range resources.parse(body, resourcesField) {
		for _, scope := range scopes.parse(resource, scopesField) {
			for _, item := range items.parse(scope, itemsField) {
				if len(p.body) > 0 && len(p.body)+framing+len(scopes.head)+len(items.head)+len(item) > limit {
					p.close(&p.scope)
					p.close(&p.resource)
					bodies = append(bodies, p.body)
					p.body = nil
				}
				p.add(scopes.head, items.head, item)
			}
			p.close(&p.scope)
		}
		p.close(&p.resource)
	}
	return append(bodies, p.body)
}

// resourceEnds returns where each of an encoded request's resources ends.
func resourceEnds(body []byte) (ends []int) {
	for end := 0; end < len(body); {
		_, _, n := protowire.ConsumeField(body[end:])
		end += n
		ends = append(ends, end)
	}
	return ends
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

// A part is a request that is being put together.
type part struct {
	body            []byte
	resource, scope int // where the open messages begin, or zero
}

func (p *part) add(resourceHead, scopeHead, item []byte) {
	p.open(&p.resource, resourcesField, resourceHead)
	p.open(&p.scope, scopesField, scopeHead)
	p.body = protowire.AppendBytes(protowire.AppendTag(p.body, itemsField, protowire.BytesType), item)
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
