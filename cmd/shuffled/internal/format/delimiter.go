package format

import (
	"bytes"
	"regexp"
	"slices"
)

// usualDelimiters are those that a table may have without saying so.
var usualDelimiters = []byte{',', ';', '\t', '|'}

// quotedText matches a quoted field, whichever of them stands before it.
var quotedText = regexp.MustCompile(`(^|[,;\t|]) *"([^"]|"")*"`)

// delimitersIn returns the usual delimiters that split row, the one that gives
// the most columns first.
func (x syntax) delimitersIn(row []byte) []byte {
	if x.quoting < None && bytes.IndexByte(row, '"') >= 0 {
		row = quotedText.ReplaceAll(row, []byte("$1"))
	}
	count := func(d byte) int { return bytes.Count(row, []byte{d}) }
	found := slices.DeleteFunc(slices.Clone(usualDelimiters), func(d byte) bool { return count(d) == 0 })
	slices.SortStableFunc(found, func(a, b byte) int { return count(b) - count(a) })
	return found
}

// delimiters returns those that a first row may have. One that is absent does not count, unless all are.
func (s search) delimiters(text []byte) []byte {
	r := s.r
	found := r.delimitersIn(text)
	switch {
	case r.delimiter != 0:
		return []byte{r.delimiter}
	case r.options.NoHeader && r.first != nil && (len(found) == 0 || slices.Contains(found, r.first.delimiter)):
		return []byte{r.first.delimiter} // a row of data is poor evidence against the first file
	case r.options.Format == TSV && (len(found) == 0 || bytes.IndexByte(text, '\t') >= 0):
		return []byte{'\t'}
	case len(found) == 0:
		return []byte{','}
	}
	return found
}

// naming returns the delimiters with which a row has the key's names. One name that looks
// like a list wins over that list.
func (s search) naming(text []byte) []byte {
	key, all := s.r.options.Key, s.delimiters(text)
	if s.r.options.Format == TSV && s.r.delimiter == 0 && s.r.with('\t').hasColumns(text, key) {
		return []byte{'\t'}
	}
	all = slices.DeleteFunc(all, func(d byte) bool { return !s.r.with(d).hasColumns(text, key) })
	if whole := slices.DeleteFunc(slices.Clone(all), func(d byte) bool { return !s.r.with(d).hasColumn(text, key) }); len(whole) > 0 {
		return whole
	}
	return all
}

// under reads a table from an offset on, with one delimiter.
func (s search) under(delimiter byte, from, enough int) (p proposal) {
	p.syntax = s.r.with(delimiter)
	rows := s.rows(p.syntax, from, enough)
	if len(rows) > 0 && rows[0].unclosed && s.r.Dialect().MayBeUnquoted() && bytes.IndexByte(rows[0].text, delimiter) >= 0 {
		p.quoting = bare
		rows = s.rows(p.syntax, from, enough)
	}
	o := &s.r.options
	if len(rows) > 0 && o.Format == CSV && o.Delimiter == 0 && !o.Version1 && isProse(rows[0].text, delimiter) {
		p.spaced = true
		rows = s.rows(p.syntax, from, enough)
	}
	if len(rows) > 0 {
		p.head = rows[0]
		p.below = slices.DeleteFunc(rows[1:], func(r row) bool { // padding is no evidence
			return len(bytes.Trim(r.text, string([]byte{delimiter, ' '}))) == 0 || !o.NoHeader && p.cells(r.text).areNames() && bytes.Equal(r.text, p.head.text)
		})
	}
	return p
}

// even reports whether every row has the header's columns.
func (p proposal) even() bool { return countWith(p.below, p.head.fields) == len(p.below) }

// propose returns the layout of a table that starts at an offset.
func (s search) propose(from int) (proposal, error) {
	enough := 2
	if s.r.options.NoHeader {
		enough = 1 // its first row is a record, and must not wait
	}
	var text []byte
	if lines := s.lines(from, 1); len(lines) > 0 {
		text = s.rowAt(lines[0])
	}
	delimiters, named := s.naming(text), true
	if len(delimiters) == 0 {
		delimiters, named = s.delimiters(text), false
	}
	var all []proposal
	for _, d := range delimiters {
		all = append(all, s.under(d, from, enough))
	}
	even := slices.DeleteFunc(slices.Clone(all), func(p proposal) bool { return !p.even() })
	switch {
	case !named && s.r.options.Format == TSV && s.r.delimiter == 0 && (len(even) == 0 || len(even[0].below) == 0):
		return s.under('\t', from, enough), nil
	case len(even) > 0:
		all = even
	}
	// Without a key, the delimiter only tells where quotes open.
	if len(all) > 1 && s.r.options.Key != "" && (named || !hasName(s.r.options.Key)) {
		return all[0], s.doubtf(all[0].head, "both %q and %q could separate the columns; choose with --delimiter", all[0].delimiter, all[1].delimiter)
	}
	return all[0], nil
}
