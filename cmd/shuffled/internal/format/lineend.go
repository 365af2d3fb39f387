package format

import (
	"bytes"

	"github.com/tidwall/gjson"
)

const crAdvice = `lines that end in a carriage return (CR) alone are one record to --format lines; convert them with tr '\r' '\n'`

// settleLineEnds waits for the end of a file's first line, to see if that is a
// carriage return alone. Only plain lines may hold any byte, and never end so.
func (r *Reader) settleLineEnds() {
	for r.options.Format != Lines {
		first, _, whole := bytes.Cut(r.inSight(), []byte{'\n'})
		if r.bareCR = r.endsInCR(first); r.bareCR || whole || r.spent() {
			return
		}
		r.fillLines()
	}
}

// endsInCR reports whether text, which starts a record, goes on after a
// carriage return that ends that record.
func (r *Reader) endsInCR(text []byte) bool {
	text = bytes.TrimRight(text, "\r")
	switch {
	case bytes.IndexByte(text, '\r') < 0:
		return false
	case r.toSkip > 0: // a title obeys no rules
		return true
	case r.table:
		return r.countUnquoted(text)['\r'] > 0
	}
	// To JSON it is white space, so it ends a line only after a whole value.
	first, _, found := bytes.Cut(bytes.TrimSpace(text), []byte{'\r'})
	return found && isShallow(first) && gjson.ValidBytes(quoteNonFinite(nil, first))
}

// hasBareCR reports whether a carriage return stands within a line.
func hasBareCR(line []byte) bool { return bytes.IndexByte(bytes.TrimRight(line, "\r\n"), '\r') >= 0 }

// endWithLF makes the carriage returns in lines, which have no quotes, newlines.
func endWithLF(lines []byte) {
	for i := bytes.IndexByte(lines, '\r'); i >= 0; i = bytes.IndexByte(lines, '\r') {
		lines[i], lines = '\n', lines[i+1:]
	}
}

// linesIn counts the line endings in b.
func (s *scanner) linesIn(b []byte) int64 {
	n := countLines(b)
	if s.bareCR {
		n += bytes.Count(b, []byte{'\r'}) - bytes.Count(b, []byte("\r\n"))
	}
	return int64(n)
}
