package format

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

// This file finds what stands among a table's records and is none: blank lines, the empty
// rows that a spreadsheet saves below its data, and the header of a table that cat has added.

// markSuspects notes the bytes that such a row can start with.
func (r *Reader) markSuspects() {
	marks := " \t\r\n"
	if r.table {
		marks += string(r.delimiter)
	}
	if r.table && r.layout.header != nil {
		first := (r.layout.names[0] + "\n")[:1]
		marks += `"` + string(utf8Mark[:1]) + first + strings.ToLower(first) + strings.ToUpper(first)
	}
	for i := range len(marks) {
		r.suspects[marks[i]] = r.options.Format != Lines
	}
}

// mayBePadding is a quick test for a row whose first byte is a suspect.
func (r *Reader) mayBePadding(row []byte) bool {
	return r.isEmpty(row) || r.table && r.startsAsHeader(row)
}

// isEmpty reports whether a line has only white space and delimiters.
func (r *Reader) isEmpty(line []byte) bool {
	for _, c := range line {
		if c != ' ' && c != '\t' && c != '\r' && c != '\n' && (c != r.delimiter || !r.table) {
			return false
		}
	}
	return true
}

func (r *Reader) startsAsHeader(row []byte) bool {
	if row[0] == utf8Mark[0] {
		row = bytes.TrimPrefix(row, utf8Mark)
	}
	if row[0] == '"' {
		row = row[1:]
	}
	name := r.layout.names[0]
	if len(row) <= len(name) || r.layout.header == nil {
		return false
	}
	next := row[len(name)]
	return (next == r.delimiter || next == '"' || next < ' ') && strings.EqualFold(string(row[:len(name)]), name)
}

// repeatsHeader reports whether a row has the header's names, and whether it has them exactly.
func (r *Reader) repeatsHeader(row []byte) (alike, same bool) {
	if !r.startsAsHeader(row) || len(row) > 2*len(r.layout.header)+3*len(r.layout.names) {
		return false, false
	}
	values := r.values(bytes.TrimPrefix(chompRow(row), utf8Mark))
	return slices.EqualFunc(values, r.layout.names, sameName), slices.Equal(values, r.layout.names)
}

// judgePadding is judgeRow for a row that may be padding. It sets r.padding if it is.
func (r *Reader) judgePadding(n int) int {
	row := r.unread()[:n]
	blank := r.isEmpty(row) && (!r.table || bytes.IndexByte(row, r.delimiter) < 0)
	switch {
	case !r.table, r.options.Version1, blank && r.layout.width > 1:
		r.padding = blank
	case r.isEmpty(row):
		return r.judgeEmpty(n, blank)
	default:
		alike, same := r.repeatsHeader(row)
		// One word, or a row of numbers, may well be a record too.
		r.padding = same && len(r.layout.names) > 1 && slices.ContainsFunc(r.layout.names, func(name string) bool { return !isNumber([]byte(name)) })
		if alike && !r.padding && !r.options.Header {
			r.failed = usagef("%s:%d: this row may be a record or the header again; use --header if it is a record, and otherwise give each table as a file of its own", r.name, r.nextLine)
			return 0
		}
	}
	return n
}

// judgeEmpty looks past the empty rows that come next. They are records only if data follows.
func (r *Reader) judgeEmpty(n int, blank bool) int {
	text := r.inSight()
	for r.nextLine >= r.dataLine {
		line := text[r.emptyTo:]
		line = line[:r.lineEnd(line)+1]
		switch {
		case len(line) > 0 && r.isEmpty(line):
			r.emptyTo += len(line)
			continue
		case len(line) == 0 && !r.spent():
			return 0
		case len(line) == 0: // the file has ended, or more of them are in sight than any table has within it
			r.padding = errors.Is(r.err, io.EOF) || r.isEmpty(text[r.emptyTo:])
		default:
			_, r.padding = r.repeatsHeader(line)
		}
		if r.padding {
			r.multiline = true
			return r.emptyTo
		}
		r.dataLine = r.nextLine + r.linesIn(text[:r.emptyTo])
	}
	if blank {
		r.flaw = `a blank line in a table of one column may be an empty value; write that as "", or use --format lines`
	}
	return n
}
