package format

import (
	"bytes"
	"io"
)

// bufferSize spreads a system call over thousands of records, yet leaves the
// bytes in the processor's cache until the caller has copied them.
const bufferSize = 256 << 10

// A scanner finds the end of one record. It remembers how far it has looked,
// so a record that arrives in many pieces is still scanned once.
type scanner struct {
	table     bool // newlines between quotes do not end a record
	delimiter byte // 0 stands for any of usualDelimiters
	strict    bool // cut a record short when its quote proves to be unclosed
	scanState
}

// scanState is what is known of the current record. Offsets count from its start.
type scanState struct {
	size     int  // the record's length, once its end is found
	pos      int  // everything before this has been examined
	opened   int  // the last opening quote
	inQuotes bool // pos lies in a quoted field
	quoted   bool // the record has a quoted field
	stray    bool // text follows a closing quote, or a space precedes what may be meant as an opening one
	unclosed bool // the record was cut at the end of the line of its last opening quote
}

// scan returns the length of the record that starts b, or 0 if b ends first.
// Until scanState is cleared, each call must pass the same bytes or more.
func (s *scanner) scan(b []byte) int {
	if s.size == 0 {
		if s.table {
			s.size = s.scanRow(b)
		} else if i := bytes.IndexByte(b[s.pos:], '\n'); i >= 0 {
			s.size = s.pos + i + 1
		} else {
			s.pos = len(b)
		}
	}
	return s.size
}

func (s *scanner) scanRow(b []byte) int {
	lineEnd := -1
	for {
		if s.inQuotes && !s.closeQuote(b) {
			return 0
		}
		if s.unclosed {
			return s.cutUnclosed(b)
		}
		if lineEnd < s.pos {
			lineEnd = len(b)
			if i := bytes.IndexByte(b[s.pos:], '\n'); i >= 0 {
				lineEnd = s.pos + i
			}
		}
		i := bytes.IndexByte(b[s.pos:lineEnd], '"')
		if i < 0 {
			s.pos = lineEnd
			if lineEnd == len(b) {
				return 0
			}
			return lineEnd + 1
		}
		// A quote inside a field, as in 5" nail, is an ordinary character.
		quote := s.pos + i
		s.pos = quote + 1
		if quote == 0 || s.separates(b[quote-1]) {
			s.inQuotes, s.quoted, s.opened = true, true, quote
		} else if quote > 1 && b[quote-1] == ' ' && s.separates(b[quote-2]) {
			s.stray = true
		}
	}
}

// closeQuote moves past the end of the quoted field, if b holds it.
func (s *scanner) closeQuote(b []byte) bool {
	for {
		i := bytes.IndexByte(b[s.pos:], '"')
		if i < 0 {
			s.pos = len(b)
			return false
		}
		s.pos += i
		if s.pos+1 == len(b) {
			return false // the next byte may double this quote
		}
		s.pos++
		next := b[s.pos]
		if next == '"' {
			s.pos++
			continue
		}
		s.inQuotes = false
		if !s.separates(next) && next != '\n' && next != '\r' {
			// On a later line, this is what a forgotten quote looks like: it
			// pairs with the opening quote of another row. To accept that
			// would silently merge the rows between.
			s.stray = true
			s.unclosed = s.strict && bytes.IndexByte(b[s.opened:s.pos], '\n') >= 0
		}
		return true
	}
}

// cutUnclosed ends the record with the line on which its quote opened, so that
// the rows after it are not lost with it. That line's end must be in b.
func (s *scanner) cutUnclosed(b []byte) int {
	s.unclosed = true
	s.size = s.opened + bytes.IndexByte(b[s.opened:], '\n') + 1
	return s.size
}

func (s *scanner) separates(c byte) bool {
	return c == s.delimiter || s.delimiter == 0 && bytes.IndexByte(usualDelimiters, c) >= 0
}

// A window holds the unread part of a stream, for records to be scanned in place.
type window struct {
	scanner
	src        io.Reader
	err        error // from src; it takes effect once the bytes before it are used
	buf        []byte
	start, end int // buf[start:end] is unread
	plainEnd   int // up to here, it is whole lines within the limit, and in a table without quotes
	limit      int // the size of the largest record
}

func (w *window) unread() []byte { return w.buf[w.start:w.end] }

// peek returns the length of the next record, or 0 if its end is not in sight.
// It looks no further than the limit, so that what it finds does not depend on
// how much one read happened to bring.
func (w *window) peek() int { return w.scan(w.buf[w.start:min(w.end, w.start+w.limit)]) }

// take consumes n bytes, which end a record. They stay valid until fill.
func (w *window) take(n int) []byte {
	b := w.buf[w.start : w.start+n : w.start+n]
	w.start += n
	w.scanState = scanState{}
	return b
}

// wholeLines returns the length of as many unread lines as fit in size bytes.
func (w *window) wholeLines(size int) int {
	b := w.unread()
	return bytes.LastIndexByte(b[:max(0, min(len(b), size, w.limit))], '\n') + 1
}

// fill reads once, and so never waits for more than the source has. Callers
// stop filling when over limit bytes are unread, which bounds the buffer.
func (w *window) fill() {
	w.makeRoom()
	for range 100 {
		n, err := w.src.Read(w.buf[w.end:])
		w.end += n
		if w.err = err; n > 0 || err != nil {
			return
		}
	}
	w.err = io.ErrNoProgress
}

// makeRoom leaves at least one free byte after the unread ones.
func (w *window) makeRoom() {
	w.plainEnd = 0
	if w.start > 0 {
		w.start, w.end = 0, copy(w.buf, w.unread())
	}
	if w.end == len(w.buf) {
		size := 2 * w.end
		if size >= w.limit {
			size = max(w.limit, w.end) + 2 // a byte to show excess, and one for a missing newline
		}
		w.buf = append(make([]byte, 0, size), w.buf...)[:size]
	}
}

func countLines(b []byte) int { return bytes.Count(b, []byte{'\n'}) }

// chomp returns a record without its line ending.
func chomp(b []byte) []byte {
	if n := len(b); n > 0 && b[n-1] == '\n' {
		b = b[:n-1]
	}
	if n := len(b); n > 0 && b[n-1] == '\r' {
		b = b[:n-1]
	}
	return b
}
