package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxColumns bounds the memory that a header's names take.
const maxColumns = 1 << 16

// emptyRow has the characters of a row without values.
const emptyRow = ",;\t|\" \r\n"

// A layout is what the start of a table says about the rest. It never changes.
type layout struct {
	syntax
	file       string
	line       int64
	header     []byte   // as typed; nil with Options.NoHeader
	names      []string // the first row's values
	width      int      // of a sound row
	key, order []part
	// groupsDigits says that a point in a number may stand between thousands.
	groupsDigits bool
}

// Header returns a table's header as it was typed, with its line ending. It is
// nil for other formats, with Options.NoHeader, and when the input is empty.
func (r *Reader) Header() []byte {
	if r.first == nil {
		return nil
	}
	return r.first.header
}

// Empty reports whether the input is a table without a first row.
func (r *Reader) Empty() bool { return r.table && r.first == nil }

// SameLayout returns an error unless the records of other may follow the header of r. It is
// for files that are read side by side, each by its own Reader. An empty input agrees with any.
func (r *Reader) SameLayout(other *Reader) error {
	if r.first == nil || other.first == nil {
		return nil
	}
	return r.first.admit(other.first)
}

func (l *layout) admit(next *layout) error {
	switch {
	case l.delimiter != next.delimiter:
		return fmt.Errorf("%s:%d: columns are separated by %q, but in %s by %q; the files of a job must be alike",
			next.file, next.line, next.delimiter, l.file, l.delimiter)
	case l.header != nil && !slices.EqualFunc(l.names, next.names, sameName):
		return fmt.Errorf("%s:%d: the header differs from that of %s: it has %s instead of %s",
			next.file, next.line, l.file, listNames(next.names), listNames(l.names))
	}
	return nil
}

// readLayout reads the top of a table, up to its first record.
func (r *Reader) readLayout() error {
	r.openText()
	for r.failed == nil {
		r.skipEmptyTop()
		s := search{r.survey(), r}
		p, err := s.find()
		var l *layout
		if err == nil && p.head.end > 0 {
			l, err = s.settle(p)
		}
		switch {
		case s.starved:
			r.fillLines()
		case r.err != nil && !errors.Is(r.err, io.EOF) && (l == nil || err != nil):
			return r.readError()
		case err != nil:
			return err
		case l != nil:
			r.adopt(l, p)
			return nil
		case len(r.unread()) > r.limit:
			// No row can be read without the first, so this error must not look recoverable.
			return errors.New(r.refuseOversize().Error())
		default:
			r.take(len(r.unread()))
			return nil
		}
	}
	return r.failed
}

// skipEmptyTop drops the empty rows above a table, and a spreadsheet's hint of its delimiter.
func (r *Reader) skipEmptyTop() {
	empty := emptyRow
	if r.options.NoHeader {
		empty = " \r\n"
	}
	for {
		line := r.inSight()[:r.lineEnd(r.inSight())+1]
		hint, isHint := bytes.CutPrefix(chompRow(line), []byte("sep="))
		switch {
		case isHint && len(hint) == 1 && hint[0] != '"':
			r.delimiter = cmp.Or(r.options.Delimiter, hint[0])
		case len(line) == 0, len(bytes.Trim(line, empty)) > 0, bytes.Count(line, []byte{'"'})%2 == 1:
			return
		}
		r.noteDropped(line)
		r.consume(len(line))
	}
}

// settle finds the key's columns in a proposal, and stops at any doubt about it.
func (s search) settle(p proposal) (*layout, error) {
	r, o := s.r, &s.r.options
	l := &layout{syntax: p.syntax, file: r.name, line: s.line(p.head), width: p.head.fields}
	switch {
	case l.width > maxColumns:
		return nil, fmt.Errorf("%s:%d: the first row has over %d columns", l.file, l.line, maxColumns)
	case p.head.unclosed && !o.NoHeader:
		return nil, s.doubtf(p.head, "unclosed quote in the header; if this line is a title, use --skip-rows %d, and if the file has no quoting, --quoting none", l.line)
	case o.NoHeader && bytes.HasPrefix(p.head.text, []byte("# ")) && !o.Version1:
		return nil, s.doubtf(p.head, "this line may be a comment or a record; use --skip-rows %d to drop it, or --format lines", l.line)
	}
	l.names = p.values(p.head.text)
	if !o.NoHeader {
		l.header = append(bytes.Clone(s.text[p.head.start:p.head.end-1]), '\n')
	}
	if r.first != nil {
		if err := r.first.admit(l); err != nil {
			return nil, err
		}
	}
	longer := !o.NoHeader && o.Key != "" && s.oneLonger(p)
	if longer {
		l.width++
	} else if o.NoHeader && r.first != nil {
		l.width = r.first.width // a later file may start with a short row
	}
	var keyErr, orderErr error
	l.key, keyErr = l.columns(newSelector(keyFlag, o.Key))
	l.order, orderErr = l.columns(newSelector(sortFlag, o.SortBy))
	byName := slices.ContainsFunc(l.key, func(p part) bool { return p.named }) || keyErr != nil && hasName(o.Key)
	if !o.NoHeader && r.first == nil && !byName {
		keyErr = cmp.Or(s.checkFirstRow(p), keyErr)
	}
	if err := cmp.Or(keyErr, orderErr); err != nil {
		return nil, err
	}
	l.groupsDigits = len(l.order) > 0 && p.groupsDigits()
	if longer {
		return l, s.placeExtraColumn(l, p)
	}
	return l, nil
}

// oneLonger reports whether nearly every row has one column more than the header.
func (s search) oneLonger(p proposal) bool {
	if len(p.below) == 0 || 10*countWith(p.below, p.head.fields+1) < 9*len(p.below) {
		return false
	}
	s.rows(p.syntax, p.head.start, 4) // one row shows little
	first := p.below[0].text
	return !bytes.ContainsAny(first, "\r\n") && len(p.field(first, p.head.fields)) == 0 || len(p.below) > 1 || p.allQuoted(p.head.text)
}

// placeExtraColumn settles which column the header has no name for. R's write.table starts
// each row with a name of its own, and some programs end each with a delimiter.
func (s search) placeExtraColumn(l *layout, p proposal) error {
	names := map[string]bool{}
	quoted, trailing := p.allQuoted(p.head.text), true
	for _, r := range p.below {
		name := p.field(r.text, 0)
		names[string(name)] = true
		quoted = quoted && p.allQuoted(name)
		trailing = trailing && len(bytes.TrimSpace(p.field(r.text, p.head.fields))) == 0
	}
	distinct := len(names) == len(p.below)
	for _, parts := range [][]part{l.key, l.order} {
		for i, part := range parts {
			switch {
			case !part.named || trailing || !distinct && part.index == 0:
			case quoted && distinct:
				parts[i].index++
			default:
				return s.doubtf(p.head, "the rows have one column more than the header, so give %q by its number: %d, or %d if each row starts with a row name",
					part.text, part.index+1, part.index+2)
			}
		}
	}
	return nil
}

// adopt prepares for the rows of a table.
func (r *Reader) adopt(l *layout, p proposal) {
	skipped := p.head.end
	if l.header == nil {
		skipped = p.head.start
	}
	r.nextLine += r.linesIn(r.take(skipped))
	r.layout, r.syntax, r.first = l, l.syntax, cmp.Or(r.first, l)
	r.keys.key.parts, r.keys.order.parts = l.key, l.order
	r.counting = slices.ContainsFunc(slices.Concat(l.key, l.order), func(p part) bool { return p.index > 0 })
	r.guarded = r.counting
	r.markSuspects()
	r.listRivals(p.head.text)
}
