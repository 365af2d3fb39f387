package format

import (
	"bytes"
	"cmp"
	"slices"
)

// titleRows is how far below a supposed header the real one is looked for.
const titleRows = 10

// A search finds the header and the delimiter of a table.
type search struct {
	*survey
	r *Reader
}

// A proposal is a layout that the start of a file may have.
type proposal struct {
	syntax
	head  row
	below []row
}

func (s search) line(r row) int64 { return s.r.nextLine + s.r.linesIn(s.text[:r.start]) }

func (s search) doubtf(r row, format string, args ...any) error {
	return usagef("%s:%d: "+format, append([]any{s.r.name, s.line(r)}, args...)...)
}

// find returns the one layout that the flags and the start of the file leave.
func (s search) find() (proposal, error) {
	o := &s.r.options
	if o.Version1 {
		return s.findUndisputed()
	}
	lines := s.lines(0, 1)
	if o.SkipRows > 0 || o.NoHeader || len(lines) == 0 {
		return s.propose(0)
	}
	last, below := s.comments(lines)
	if head, found := s.named(lines[0], last); found {
		p, err := s.propose(head.start)
		return p, cmp.Or(err, s.checkAbove(p))
	}
	if last.text == nil || below.text == nil {
		return s.propose(0)
	}
	p, _ := s.propose(below.start) // the header's own delimiters may settle a doubt
	head := lines[0]
	if s.isComment(head, p) {
		head = last
		if s.isComment(last, p) {
			head = below
		}
	}
	if head.start != below.start && p.cells(p.head.text).areNames() && !o.Header {
		return p, s.doubtf(head, "this line may be a comment or the header; use --skip-rows %d to drop it, or --header to keep it", s.line(below)-1)
	}
	return s.propose(head.start)
}

// comments returns the last of the lines at the top that start with #, and the line below it.
func (s search) comments(lines []row) (last, below row) {
	for ; len(lines) > 0; lines = s.lines(last.end, 1) {
		for _, line := range lines {
			if !bytes.HasPrefix(line.text, []byte{'#'}) {
				return last, line
			}
			last = line
		}
	}
	return last, row{}
}

// isComment reports whether a line that starts with # cannot be the header of the table below
// it. Some headers start so too, as in BED and from NumPy.
func (s search) isComment(line row, p proposal) bool {
	this, first, width := p.cells(line.text), p.cells(p.head.text), p.count(line.text)
	if this.reach == 1 && first.reach > 1 {
		return true
	}
	// Names are seldom phrases or numbers, and words above numbers are names.
	wordy, words := p.hasPhrase(line.text) || this.hasNumber(), !first.hasNumber()
	headed := words && len(p.below) > 0 && p.cells(p.below[0].text).hasNumber()
	switch {
	case width < first.reach:
		return (wordy || headed) && 2*countWith(p.below, width) <= len(p.below)
	case words && isProse(line.text, p.delimiter) && !isProse(p.head.text, p.delimiter):
		return wordy || headed
	}
	return wordy && words && width > p.head.fields && countWith(p.below, width) == 0
}

// named returns the line that has the key's names. A title or a comment may have them too,
// and gives way to a fuller row of names just below.
func (s search) named(first, lastComment row) (head row, found bool) {
	if !hasName(s.r.options.Key) {
		return head, false
	}
	lines := s.lines(lastComment.start, 1)
	if lastComment.start > first.start {
		lines = slices.Insert(lines, 0, first)
	}
	most, reach, begun := 0, 0, false
	for i, line := range lines {
		text := s.rowAt(line)
		x := s.r.with(s.delimiters(text)[0])
		c := x.cells(text)
		begun, reach = c.reach > 1 && c.reach == reach, c.reach
		if found && i > titleRows {
			break
		}
		if len(s.naming(text)) == 0 {
			continue
		}
		p, _ := s.propose(line.start)
		c = p.cells(text)
		heads := 2*countWith(p.below, p.head.fields) >= len(p.below)
		if !found && (i == 0 || heads || c.areNames()) || found && c.filled >= most && heads && c.areNames() {
			head, found, most = line, true, c.filled+1
			if text[0] == '#' {
				most--
			} else if c.areNames() && c.filled > 1 {
				break
			}
		}
	}
	if !found && !begun {
		s.lines(lastComment.start, titleRows) // a pipe may have brought only a title
	}
	return head, found
}

// rowAt returns the row that starts with a line, or just the line if a quote stays open.
func (s search) rowAt(line row) []byte {
	scan := scanner{syntax: s.r.syntax, table: true, strict: true, bareCR: s.bareCR}
	if n := scan.scan(s.text[line.start:]); n > 0 {
		return chompRow(s.text[line.start : line.start+n])
	}
	return line.text
}

// checkAbove sees that what stands above a named header is a title, and not a table
// in which the name is a value.
func (s search) checkAbove(p proposal) error {
	above, full := 0, false
	for _, line := range s.lines(0, 1) {
		if c := p.cells(line.text); line.start < p.head.start && line.text[0] != '#' && c.filled >= min(2, p.head.fields) {
			above++
			full = full || above == 1 && c.filled >= p.cells(p.head.text).filled
		}
	}
	if full && (above > 1 || s.r.options.Header || p.cells(p.head.text).hasNumber()) {
		return s.doubtf(p.head, "--key %q is not in the first row, and here it may be a value; if this line is the header, use --skip-rows %d",
			s.r.options.Key, s.line(p.head)-1)
	}
	return nil
}

// checkFirstRow stops at a header for which nothing vouches, if it may be something else.
func (s search) checkFirstRow(p proposal) error {
	head, below := p.cells(p.head.text), p.below[:min(len(p.below), titleRows)]
	if s.r.options.Header || s.r.options.Version1 {
		return nil
	}
	delimiters := []byte{p.delimiter}
	if s.r.delimiter == 0 && (p.head.fields == 1 || countWith(below, p.head.fields) < len(below)) {
		delimiters = append(delimiters, usualDelimiters...)
	}
	if p.leavesRowNamesOut() {
		delimiters = nil
	}
	for _, d := range delimiters {
		if other, found := s.widerRow(p, s.under(d, p.head.start, 2)); found {
			return s.doubtf(p.head, "this row may be a title, and line %d the header; use --skip-rows %d if so, and otherwise --header",
				s.line(other), s.line(other)-1)
		}
	}
	numbers := len(below) == 0 && head.hasNumber()
	for _, r := range below {
		for i, number := range p.cells(r.text).numbers {
			numbers = numbers || number && i < len(head.numbers) && head.numbers[i]
		}
	}
	if numbers {
		return s.doubtf(p.head, "the first row has numbers, and may be a record; say which with --header or --no-header")
	}
	return nil
}

// leavesRowNamesOut reports whether a header lacks only a name for the first column, as those
// of R and pandas do.
func (p proposal) leavesRowNamesOut() bool {
	c, quoted := p.cells(p.head.text), p.allQuoted(p.head.text)
	if c.filled == p.head.fields {
		return quoted && countWith(p.below, p.head.fields+1) == len(p.below)
	}
	return c.filled == p.head.fields-1 && p.values(p.head.text)[0] == "" && (quoted || c.filled > 1) && p.even()
}

// widerRow returns the first row under q that has more than the header of p, if that makes
// the header look like a title: it is a row of names or is far wider, and the next are like it.
func (s search) widerRow(p, q proposal) (wider row, found bool) {
	head := q.cells(q.head.text)
	i := slices.IndexFunc(q.below, func(r row) bool { return q.cells(r.text).filled > head.filled })
	if i < 0 || i >= titleRows {
		return wider, false
	}
	wider, rest := q.below[i], q.below[i+1:]
	c, alike := q.cells(wider.text), countWith(rest, wider.fields)
	if q.delimiter != p.delimiter || p.head.fields == 1 {
		// A value may have punctuation, but not all have the same.
		s.rows(q.syntax, wider.start, 2)
		if alike == 0 || 4*alike < 3*len(rest) || q.delimiter != p.delimiter && isProse(wider.text, q.delimiter) {
			return wider, false
		}
	}
	return wider, c.areNames() && 2*alike >= len(rest) && (i == 0 || alike > 0) || c.reach > 2*head.reach || head.reach == 1
}
