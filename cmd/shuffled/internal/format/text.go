package format

import (
	"bytes"
	"fmt"
)

// openText deals with what precedes a file's first record or header.
func (r *Reader) openText() {
	r.unopened = false
	for !r.spent() && !r.startInSight() {
		r.fillLines()
	}
	start := r.inSight()
	if r.options.Delimiter != 0 { // which may be a control character
		start = bytes.ReplaceAll(start[:min(len(start), TextSample)], []byte{r.options.Delimiter}, []byte{' '})
	}
	isText := IsText(start)
	if !isText && (r.options.Format != Lines || r.unchosen) {
		r.failed = fmt.Errorf("%s: this is not text, or is UTF-16 without a byte-order mark; "+
			"--map can unpack or convert it, and --format lines takes any bytes", r.name)
		return
	}
	for known := !isText; !known; {
		r.bareCR, known = r.endsInCR()
		if !known {
			r.fillLines()
		}
	}
	if r.bareCR && r.err != nil && bytes.HasSuffix(r.unread(), []byte("\r\n")) {
		r.end-- // its last line had an ending after all
	}
	r.skipLines(r.options.SkipRows)
}

// startInSight reports whether there is enough to tell text by. Of a pipe, that is its first line.
func (r *Reader) startInSight() bool {
	return len(r.unread()) >= TextSample || r.live && bytes.ContainsAny(r.unread(), "\r\n")
}

// endsInCR reports whether a file's lines end in a carriage return alone.
func (r *Reader) endsInCR() (bare, known bool) {
	text := r.inSight()
	first, rest, whole := bytes.Cut(text, []byte{'\n'})
	switch {
	case r.options.Format == Lines:
		// A line may hold one, as a progress bar does, so only the lack of any newline tells.
		alone := !whole || len(rest) == 0 && (r.unended || !r.live && r.unchosen)
		return alone && hasBareCR(first) && !r.options.Version1, r.spent() || whole && (r.live || len(rest) > 0)
	case !hasBareCR(text[:min(len(text), len(first)+TextSample)]):
		return false, whole || r.spent()
	case !r.table && r.options.SkipRows == 0:
		// To JSON it is white space, so it ends a line only after a whole value.
		value, _, found := bytes.Cut(bytes.TrimSpace(first), []byte{'\r'})
		bare = found && isJSON(value)
		return bare, bare || whole || r.spent()
	}
	s := scanner{syntax: r.syntax, table: r.options.SkipRows == 0, strict: true, bareCR: true} // a title obeys no rules
	n := s.scan(text)
	if n == 0 {
		return hasBareCR(first), r.spent()
	}
	rest = bytes.TrimLeft(text[n-1:], "\r")
	return len(rest) > 0 && rest[0] != '\n', len(rest) > 0 || r.spent()
}

// hasBareCR reports whether some line has text after a carriage return.
func hasBareCR(text []byte) bool {
	for line := range bytes.Lines(text) {
		if bytes.IndexByte(chompRow(line), '\r') >= 0 {
			return true
		}
	}
	return false
}

// endWithLF makes the carriage returns in lines, which have no quotes, newlines.
func endWithLF(lines []byte) {
	for i := bytes.IndexByte(lines, '\r'); i >= 0; i = bytes.IndexByte(lines, '\r') {
		lines[i], lines = '\n', lines[i+1:]
	}
}

// skipLines drops plain lines of any length, because a title obeys no rules of quoting.
func (r *Reader) skipLines(count int) {
	for count > 0 {
		if i := r.lineEnd(r.unread()); i >= 0 {
			r.consume(i + 1)
			count--
			continue
		}
		r.start = r.end
		if r.err != nil {
			return
		}
		r.fillLines()
	}
}
