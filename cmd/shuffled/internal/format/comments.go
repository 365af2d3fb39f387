package format

import (
	"bytes"
	"slices"
)

// skipComments drops the lines above a table's header that start with #. A header
// may start so too, as in BED and from NumPy, so the rows below decide.
func (r *Reader) skipComments() {
	for !r.countComments() {
		r.fillLines()
	}
	r.skipRows()
}

// countComments sets r.toSkip. It reports false if more must be read first.
func (r *Reader) countComments() (known bool) {
	ahead := r.linesAfter(0)
	first := ahead.next()
	if first == nil || first[0] != '#' || r.namesKey(first) {
		return first != nil || ahead.final
	}
	var last []byte
	var lastLine int64
	firstLine, below := ahead.lines, first
	for ; below != nil && below[0] == '#'; below = ahead.next() {
		last, lastLine = below, ahead.lines
	}
	if below == nil {
		return ahead.final
	}
	if r.namesKey(last) {
		r.toSkip = int(lastLine - 1)
		return true
	}
	if r.namesKey(below) {
		r.toSkip = int(lastLine)
		return true
	}

	x := r.syntax
	if x.delimiter == 0 {
		x.delimiter = append(x.delimitersIn(below), ',')[0]
	}
	// A row of words above one with numbers is a header.
	words, headed := !x.hasNumber(below), false
	if words {
		rows, known := ahead.take(1)
		if !known {
			return false
		}
		headed = len(rows) > 0 && x.hasNumber(rows[0])
	}
	isComment := func(line []byte) bool {
		// Names are seldom phrases or numbers.
		narrower, wordy := x.count(line) < x.filled(below), x.hasPhrase(line) || x.hasNumber(line)
		prose := isProse(line, x.delimiter) && !isProse(below, x.delimiter)
		return x.filled(line) == 1 && x.filled(below) > 1 ||
			wordy && (narrower || words && (headed || prose || x.count(line) > x.count(below))) ||
			headed && (narrower || prose)
	}
	switch {
	case !isComment(first):
		if words && bytes.HasPrefix(first, []byte("# ")) {
			r.warnf(firstLine, "this line is taken for the header; if it is a comment, use --skip-rows %d", lastLine)
		}
		return true
	case isComment(last):
		r.toSkip = int(lastLine)
	default:
		r.toSkip = int(lastLine - 1)
	}
	r.warnf(firstLine, "the comment above the header is skipped; --skip-rows %d does the same without this warning", r.toSkip)
	return true
}

// namesKey reports whether a line has the columns that the key names.
func (r *Reader) namesKey(line []byte) bool {
	delimiters := []byte{r.delimiter}
	if r.delimiter == 0 {
		delimiters = append(r.delimitersIn(line), ',')
	}
	return slices.ContainsFunc(delimiters, func(d byte) bool { return r.with(d).hasColumns(line, r.options.Key) })
}

// hasPhrase reports whether some field of a line has several words.
func (x syntax) hasPhrase(line []byte) bool {
	for field := range bytes.SplitSeq(bytes.TrimLeft(line, "#"), []byte{x.delimiter}) {
		if bytes.IndexByte(bytes.TrimSpace(field), ' ') >= 0 {
			return true
		}
	}
	return false
}

func (x syntax) hasNumber(row []byte) bool {
	var field []byte
	var d decimal
	for more := true; more; {
		if field, row, more = x.cut(row); d.parse(bytes.Trim(field, `" `)) {
			return true
		}
	}
	return false
}
