package format

import (
	"bytes"
	"fmt"
)

// tornLines is how far below a row with a stray quote its other half is looked for.
const tornLines = 100

const backslashAdvice = `if \" stands for a quote in this file, use --quoting backslash`

// judgeQuotes deals with the oddities of the next row, of n bytes. It returns the
// row's true length, or 0 if that is not yet known, and sets r.flaw if it is bad.
func (r *Reader) judgeQuotes(n int) int {
	if r.wary && r.has(spanning|unclosed) && r.provesUnquoted(n) {
		return r.window.peek()
	}
	row, width := chompRow(r.unread()[:n]), r.layout.width
	r.backslashes = r.backslashes || r.has(slashed)
	if r.has(unclosed) {
		line := r.nextLine + r.linesIn(r.unread()[:n]) - 1
		r.flaw = fmt.Sprintf("unclosed quote: the field that opens on line %d has no proper closing quote%s", line, r.adviseOnQuotes(""))
		return n
	}
	if !r.has(stray | padded | slashed) {
		return n
	}
	count := r.count(row)
	if count <= width && (r.has(slashed) || r.has(stray) && r.mayGoOn(r.field(row, count-1))) {
		switch whole, known := r.otherHalf(n); {
		case !known:
			return 0
		case whole > 0:
			r.flaw = fmt.Sprintf("a stray quote ends a value that seems to go on to line %d%s",
				r.nextLine+r.linesIn(r.unread()[:whole])-1, r.adviseOnQuotes("double the quotes within a value"))
			r.multiline = true
			return whole
		}
	}
	// Misplaced quotes are harmless as long as the columns still line up.
	switch misplaced := r.has(stray|padded) || r.hasBareQuote(row); {
	case misplaced && count != width:
		r.flaw = fmt.Sprintf("a stray quote leaves %d columns instead of %d%s", count, width,
			r.adviseOnQuotes("put quotes right next to the delimiters, and double those between"))
	case misplaced && r.has(slashed):
		r.warnf(r.nextLine, "a backslash before a quote is taken as text; "+backslashAdvice)
	case r.has(padded):
		r.watchPadding(row)
	}
	return n
}

// adviseOnQuotes returns the end of a message: the flag that may fit, or else the fallback.
func (r *Reader) adviseOnQuotes(fallback string) string {
	switch {
	case r.has(slashed) || r.backslashes:
		return "; " + backslashAdvice
	case r.has(padded):
		return fmt.Sprintf("; if a space follows each delimiter, use --delimiter '%c '", r.delimiter)
	case fallback != "":
		return "; " + fallback + ", or if this file has no quoting, use --quoting none"
	}
	return "; if this file has no quoting, use --quoting none"
}

// hasBareQuote reports whether a field has a quote, and is not all within quotes.
func (x syntax) hasBareQuote(row []byte) bool {
	var field []byte
	for more := true; more; {
		field, row, more = x.cut(row)
		if i := bytes.IndexByte(field, '"'); i > 0 || i == 0 && quotedLen(field) < len(field) {
			return true
		}
	}
	return false
}

// mayGoOn reports whether the quote that closes a row's last field may not have been meant to.
func (x syntax) mayGoOn(field []byte) bool {
	field = bytes.TrimRight(field, " ")
	return len(field) > 0 && field[0] == '"' && x.quoting != Backslash && quotedLen(field) < len(field)
}

// otherHalf looks below a row of n bytes for a line with a quote that closes what
// it never opened, before any line that is a sound row. It returns where that
// line ends, or 0.
func (r *Reader) otherHalf(n int) (end int, known bool) {
	ahead := r.rowsAfter(n, r.syntax)
	ahead.strict = true
	switch row := ahead.next(); {
	case row == nil && !ahead.final:
		return 0, false
	case row != nil && !ahead.has(stray) && (ahead.quoted || r.count(row) == r.layout.width) && !r.hasBareQuote(row):
		return 0, true
	}
	ahead = r.linesAfter(n)
	for range tornLines {
		line := ahead.next()
		if line == nil {
			return 0, ahead.final
		}
		var field []byte
		closes := false
		for rest, more := line, true; more && !closes; {
			field, rest, more = r.cut(rest)
			closes = bytes.HasSuffix(field, []byte{'"'}) && (len(field) == 1 || field[0] != '"')
		}
		switch fits := r.count(line) == r.layout.width; {
		case closes && !fits:
			return ahead.end, true
		case closes && bytes.Count(line, []byte{'"'})%2 == 1 && !r.wary:
			r.warnf(r.nextLine, "a stray quote ends this row, though its last value may go on to line %d%s",
				r.nextLine+r.linesIn(r.unread()[:ahead.end])-1, r.adviseOnQuotes("double the quotes within a value"))
			return 0, true
		case fits:
			return 0, true
		}
	}
	return 0, true
}

// provesUnquoted weighs a TSV row of n bytes whose quotes change its shape. If
// it has the header's width only as plain lines, the file has no quoting, and the
// scanner starts again. If it has that width only as a quoted row, the file has.
func (r *Reader) provesUnquoted(n int) bool {
	text, width := r.unread()[:n], r.layout.width
	asRow := !r.has(unclosed) && r.count(chompRow(text)) == width
	asLines, ahead := true, r.linesAfter(0)
	ahead.text = text
	for line := ahead.next(); line != nil && asLines; line = ahead.next() {
		asLines = bytes.Count(line, []byte{r.delimiter})+1 == width
	}
	switch {
	case asLines && !asRow:
		if !r.has(unclosed | stray) { // it could be a ragged row
			r.warnf(r.nextLine, "this row has the header's %d columns only if its quotes are ordinary characters, so the file is read without quoting; "+
				"--quoting none or --quoting double settles that", width)
		}
		r.dropQuoting()
		return true
	case asRow && !asLines:
		r.wary = false
	case asRow:
		r.warnf(r.nextLine, "quotes make one row of %d lines, though each has the header's %d columns; "+
			"if a quote is an ordinary character in this file, use --quoting none, and otherwise --quoting double", r.linesIn(text), width)
	}
	return false
}

func (r *Reader) dropQuoting() {
	r.quoting, r.wary, r.scanState = provedNone, false, scanState{}
}

// watchPadding warns of a key that has quotes only because a space stands before them.
func (r *Reader) watchPadding(row []byte) {
	for _, p := range r.keys.key.parts {
		if bytes.HasPrefix(r.field(row, p.index), []byte(` "`)) {
			r.warnOfSpaces(r.nextLine)
		}
	}
}

func (r *Reader) warnOfSpaces(line int64) {
	r.warnf(line, "the space after a delimiter, and any quotes after that space, are part of the key; "+
		"if they should not be, use --delimiter '%c '", r.delimiter)
}
