package format

import (
	"bytes"
	"slices"
	"strings"
)

// sampleRows is how many rows are the start of a file, by which its layout is judged.
const sampleRows = 100

// A survey looks at the unread text without consuming it, and never reads. If it needs
// more than there is, it is starved, and whatever it has found must be found again.
type survey struct {
	text        []byte
	bareCR      bool
	live, final bool
	starved     bool
}

// A row is some text as one syntax reads it.
type row struct {
	text       []byte // without its ending
	start, end int
	fields     int
	unclosed   bool
}

func (r *Reader) survey() *survey {
	return &survey{text: r.inSight(), bareCR: r.bareCR, live: r.live, final: r.spent()}
}

// rows returns up to sampleRows rows that are not blank, from an offset on. Of a live
// pipe it takes those that have arrived, once there are enough.
func (s *survey) rows(x syntax, from, enough int) (rows []row) {
	for len(rows) < sampleRows {
		scan := scanner{syntax: x, table: true, strict: true, bareCR: s.bareCR}
		rest := s.text[from:]
		n := scan.scan(rest)
		if n == 0 && s.final && scan.lineEnd(rest[scan.opened:]) >= 0 {
			n = scan.cutUnclosed(rest)
		}
		if n == 0 {
			s.starved = s.starved || !s.final && (!s.live || len(rows) < enough)
			break
		}
		if text := chompRow(rest[:n]); len(bytes.TrimSpace(text)) > 0 {
			rows = append(rows, row{text, from, from + n, x.count(text), scan.has(unclosed)})
		}
		from += n
	}
	return rows
}

// lines is rows for plain lines.
func (s *survey) lines(from, enough int) []row { return s.rows(syntax{quoting: None}, from, enough) }

// countWith returns how many of the rows have so many fields.
func countWith(rows []row, fields int) (n int) {
	for _, r := range rows {
		if r.fields == fields {
			n++
		}
	}
	return n
}

// cells describes what a row holds.
type cells struct {
	filled  int    // fields with content
	reach   int    // fields up to the last of those: spreadsheets pad a title with empty ones
	numbers []bool // by column
}

func (x syntax) cells(text []byte) (c cells) {
	for field := range x.fields(text) {
		field = bytes.Trim(field, `" `)
		c.numbers = append(c.numbers, isNumber(field))
		if len(field) > 0 {
			c.filled++
			c.reach = len(c.numbers)
		}
		if len(c.numbers) > maxColumns {
			break
		}
	}
	return c
}

func (c cells) hasNumber() bool { return slices.Contains(c.numbers, true) }

// areNames reports whether the cells look like a header.
func (c cells) areNames() bool { return c.filled == len(c.numbers) && !c.hasNumber() }

// isNumber takes dates, times and any country's separators too.
func isNumber(field []byte) bool {
	return bytes.ContainsAny(field, "0123456789") &&
		(len(bytes.Trim(field, "0123456789+-.,:/%$ ")) == 0 || new(decimal).parse(field))
}

// isProse reports whether a line has the delimiter, and each time a space after it.
func isProse(line []byte, delimiter byte) bool {
	n := bytes.Count(line, []byte{delimiter})
	return n > 0 && n == bytes.Count(line, []byte{delimiter, ' '})
}

// hasPhrase reports whether some field of a comment has several words.
func (x syntax) hasPhrase(line []byte) bool {
	return slices.ContainsFunc(x.values(bytes.TrimLeft(line, "#")), func(v string) bool { return strings.Contains(strings.TrimSpace(v), " ") })
}
