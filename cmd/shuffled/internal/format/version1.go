package format

import (
	"bytes"
	"fmt"
)

// A journal of version 1 knows records only by their numbers, which came from a reader that
// guessed. It has no offset or digest to check them by. So under Options.Version1 a table is
// read only as far as it left that reader nothing to guess. Such a job has no key.

// version1State is what tells whether a later row of a table was guessed at.
type version1State struct {
	emptyTop   bool // more than blank lines has been dropped from its top
	oddTop     bool // so have quotes or a carriage return alone
	hasQuoting bool // quotes may have shown that TSV has quoting
	rowNames   bool // rows may have been expected to be longer than the header
}

func (r *Reader) disputed(line int64, cause string) error {
	return fmt.Errorf("%s:%d: cannot go on from a journal of version 1: %s, so the release that wrote it may have numbered the records otherwise; "+
		"finish the job with that release, or remove the journal to start again", r.name, line, cause)
}

func (v *version1State) noteDropped(line []byte) {
	v.emptyTop = v.emptyTop || len(bytes.TrimSpace(line)) > 0
	v.oddTop = v.oddTop || bytes.IndexByte(line, '"') >= 0 || hasBareCR(line)
}

// findUndisputed is find under Options.Version1.
func (s search) findUndisputed() (proposal, error) {
	r := s.r
	lines := s.lines(0, 1)
	if len(bytes.Trim(s.text, " \r\n")) == 0 && !r.oddTop {
		return proposal{}, nil
	}
	if len(lines) == 0 || lines[0].start > 0 || r.oddTop {
		return proposal{}, r.disputed(r.nextLine, "the table starts with an odd line that has no values")
	}
	head, known := s.belowComments(lines)
	if !known {
		return proposal{}, r.disputed(r.nextLine, "this line may be a comment or the header")
	}
	text := s.rowAt(head)
	p := s.under(s.delimiters(text)[0], head.start, 2)
	if cause := s.disputeFirstRow(p, text); cause != "" {
		return p, r.disputed(s.line(head), cause)
	}
	r.hasQuoting = bytes.IndexByte(text, '"') >= 0 && !r.options.NoHeader
	r.rowNames = p.allQuoted(text) && (len(p.below) == 0 || p.below[0].unclosed || countWith(p.below, p.head.fields+1) > 0)
	return p, nil
}

// belowComments returns the line of the first row, if those that start with # are plainly
// comments, being too short for a header, or the first is plainly the header.
func (s search) belowComments(lines []row) (head row, known bool) {
	last, below := s.comments(lines)
	if o := &s.r.options; last.text == nil || below.text == nil || o.SkipRows > 0 || o.NoHeader {
		return lines[0], true
	}
	x, first := s.r.with(s.delimiters(below.text)[0]), lines[0].text
	isComment := func(line []byte) bool {
		return x.count(line) < x.cells(below.text).reach && (x.cells(line).reach == 1 || x.hasPhrase(line) && bytes.IndexByte(line, '"') < 0)
	}
	switch {
	case x.hasBareQuote(below.text), bytes.IndexByte(below.text, '\\') >= 0:
		return head, false
	case isComment(first) && isComment(last.text):
		return below, !s.r.emptyTop && len(bytes.Trim(s.text[last.end:below.start], "\r\n")) == 0
	}
	return lines[0], x.count(first) == x.count(below.text) && x.cells(first).areNames() && bytes.IndexByte(first, ' ') < 0
}

// disputeFirstRow says why the first row is in doubt, if it is. Text is that row before the delimiter is known.
func (s search) disputeFirstRow(p proposal, text []byte) (cause string) {
	r, top := s.r, s.text[:p.head.end]
	switch {
	case r.bareCR && bytes.IndexByte(chomp(top), '\n') >= 0, !r.bareCR && hasBareCR(top):
		return "lines end in more than one way"
	case !r.options.NoHeader && len(bytes.Trim(s.lines(p.head.start, 1)[0].text, emptyRow)) == 0:
		return "the header starts with a line that has no values"
	case p.head.unclosed, p.quoting == bare, r.bareCR && bytes.IndexByte(s.text[:p.head.start], '"') >= 0,
		r.delimiter == 0 && (p.hasBareQuote(text) || !bytes.Equal(p.head.text, text)):
		return "the top of the table has a stray quote"
	case r.delimiter == 0 && p.quoting == Backslash && bytes.IndexByte(text, '\\') >= 0:
		return "the first row has an escape"
	}
	return ""
}

// judgeUndisputed is judgeRow under Options.Version1, for the row that text starts with.
func (r *Reader) judgeUndisputed(own trial, text []byte, mayGoOn bool) int {
	whole, width := text[:own.size], r.layout.width
	if r.mayBeBare {
		fitsQuoted := own.fields == width && !own.has(unclosed)
		fitsBare := r.eachLineFits(whole)
		switch {
		case fitsQuoted:
			r.hasQuoting = r.hasQuoting || !fitsBare
		case fitsBare && !r.hasQuoting && (own.has(unclosed) || r.linesIn(whole) > 1):
			return r.dropQuoting()
		case fitsBare:
			r.failed = r.disputed(r.nextLine, "this row's quotes may be ordinary characters")
			return 0
		}
	}
	mayEndElsewhere := own.has(unclosed) && (len(r.unread()) >= r.limit || r.quoting == Backslash && r.bareCR)
	if mayEndElsewhere || mayGoOn && !r.fitsOrEnds(text, own.size) || r.rowNames && own.has(stray|padded|slashed) {
		r.failed = r.disputed(r.nextLine, "this row has a stray quote")
		return 0
	}
	r.flaw = r.flawOf(own, own.size, "")
	return own.size
}

// eachLineFits reports whether every line that is not blank has the header's columns without quoting.
func (r *Reader) eachLineFits(text []byte) bool {
	for len(text) > 0 {
		line := text[:r.lineEnd(text)+1]
		text = text[len(line):]
		if len(bytes.TrimSpace(line)) > 0 && countByte(line, r.delimiter)+1 != r.layout.width {
			return false
		}
	}
	return true
}

// fitsOrEnds reports whether the line from an offset on has the header's columns, or there is none.
func (r *Reader) fitsOrEnds(text []byte, from int) bool {
	rest := survey{text: text, bareCR: r.bareCR}
	if below := rest.lines(from, 0); len(below) > 0 {
		return r.count(below[0].text) == r.layout.width
	}
	return r.err != nil && len(text) == len(r.unread())
}
