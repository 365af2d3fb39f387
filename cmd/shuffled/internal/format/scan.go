package format

import "bytes"

// A scanner finds the end of one record. It remembers how far it has looked,
// so a record that arrives in many pieces is still scanned once.
type scanner struct {
	syntax
	table  bool // newlines between quotes do not end a record
	strict bool // cut a record short when its quote proves to be unclosed
	bareCR bool // a carriage return ends a line too
	// counting has it count a row's delimiters, which slows a quoted one a little.
	counting bool
	scanState
}

// scanState is what is known of the current record. Offsets count from its start.
type scanState struct {
	size      int  // the record's length, once its end is found
	pos       int  // everything before this has been examined
	opened    int  // the last opening quote
	inQuotes  bool // pos lies in a quoted field
	inField   bool // pos is past the start of a field; kept only under Backslash
	quoted    bool // the record has a quoted field, or an escape
	multiline bool // it may have several lines
	oddities  oddities

	delimiters int // outside quotes, if it is counting

	depth, lines int // of a JSON value, up to pos

	// These are a Reader's.
	judged  bool
	padding bool // it is no record
	emptyTo int  // everything before this is empty rows
}

// oddities are what a table's own quoting does not explain.
type oddities uint8

const (
	stray    oddities = 1 << iota // text follows a closing quote
	padded                        // a space precedes what may be meant as an opening quote
	slashed                       // a backslash precedes a quote within quotes
	unclosed                      // the record was cut at the end of the line of its last opening quote
)

func (s *scanState) has(o oddities) bool { return s.oddities&o != 0 }

// scan returns the length of the record that starts b, or 0 if b ends first.
// Until scanState is cleared, each call must pass the same bytes or more.
func (s *scanner) scan(b []byte) int {
	switch {
	case s.size > 0:
	case !s.table || s.quoting >= None:
		if i := s.lineEnd(b[s.pos:]); i >= 0 {
			s.size = s.pos + i + 1
			s.tally(b[:s.size])
		} else {
			s.pos = len(b)
		}
	case s.quoting == Backslash:
		s.size = s.scanEscaped(b)
	default:
		s.size = s.scanRow(b)
	}
	return s.size
}

// lineEnd returns the index of the byte that ends the first line, or -1.
func (s *scanner) lineEnd(b []byte) int {
	if s.bareCR {
		return bytes.IndexAny(b, "\r\n")
	}
	return bytes.IndexByte(b, '\n')
}

// linesIn counts the line endings in b.
func (s *scanner) linesIn(b []byte) int64 {
	n := countLines(b)
	if s.bareCR {
		n += bytes.Count(b, []byte{'\r'}) - bytes.Count(b, []byte("\r\n"))
	}
	return int64(n)
}

func (s *scanner) scanRow(b []byte) int {
	lineEnd := -1
	for {
		if s.inQuotes {
			if !s.closeQuote(b) {
				return 0
			}
			s.multiline = s.multiline || lineEnd < s.pos
			if s.has(unclosed) {
				return s.cutUnclosed(b)
			}
		}
		if lineEnd < s.pos {
			lineEnd = len(b)
			if i := s.lineEnd(b[s.pos:]); i >= 0 {
				lineEnd = s.pos + i
			}
		}
		i := bytes.IndexByte(b[s.pos:lineEnd], '"')
		if i < 0 {
			s.tally(b[s.pos:lineEnd])
			s.pos = lineEnd
			if lineEnd == len(b) {
				return 0
			}
			return lineEnd + 1
		}
		// A quote inside a field, as in 5" nail, is an ordinary character.
		quote := s.pos + i
		s.tally(b[s.pos:quote])
		s.pos = quote + 1
		switch {
		case quote == 0 || s.separates(b[quote-1]):
			s.inQuotes, s.quoted, s.opened = true, true, quote
		case b[quote-1] != ' ':
		case s.spaced:
			if before := bytes.TrimRight(b[:quote], " "); len(before) == 0 || s.separates(before[len(before)-1]) {
				s.inQuotes, s.quoted, s.opened = true, true, quote
			}
		case quote > 1 && s.separates(b[quote-2]):
			s.oddities |= padded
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
		if b[s.pos-1] == '\\' && s.quoting == Unsettled {
			s.oddities |= slashed
		}
		s.pos++
		next := b[s.pos]
		if next == '"' {
			s.pos++
			continue
		}
		s.inQuotes = false
		if next != s.delimiter && next != '\n' {
			s.examineQuotes(b)
		}
		return true
	}
}

// examineQuotes looks at the quotes that have closed just before pos.
func (s *scanner) examineQuotes(b []byte) {
	if next := b[s.pos]; !s.separates(next) && next != '\n' && next != '\r' {
		s.oddities |= stray
		// On a later line, this is what a forgotten quote looks like: it
		// pairs with the opening quote of another row. To accept that
		// would silently merge the rows between.
		if s.strict && s.lineEnd(b[s.opened:s.pos]) >= 0 {
			s.oddities |= unclosed
		}
	}
}

// tally counts the delimiters in text that is outside quotes.
func (s *scanner) tally(text []byte) {
	if s.counting {
		s.delimiters += countByte(text, s.delimiter)
	}
}

func countByte(text []byte, c byte) (n int) {
	if len(text) >= 16 {
		return bytes.Count(text, []byte{c})
	}
	for _, b := range text {
		if b == c {
			n++
		}
	}
	return n
}

// scanEscaped is scanRow under Backslash.
func (s *scanner) scanEscaped(b []byte) int {
	for s.pos < len(b) {
		c := b[s.pos]
		if s.pos+1 == len(b) && (c == '\\' || c == '"' && s.inQuotes) {
			return 0 // its meaning depends on the next byte
		}
		s.pos++
		switch {
		case c == '\\', c == '"' && s.inQuotes && b[s.pos] == '"':
			if !s.inQuotes {
				s.opened = s.pos // an escaped newline leaves the row open, as a quote does
			}
			s.quoted, s.multiline, s.inField = true, true, true
			s.pos++
		case c == '"' && s.inQuotes:
			s.inQuotes = false
			s.examineQuotes(b)
			if s.has(unclosed) {
				return s.cutUnclosed(b)
			}
		case s.inQuotes:
		case c == '\n' || c == '\r' && s.bareCR:
			return s.pos
		case c == '"' && !s.inField:
			s.inQuotes, s.inField, s.quoted, s.multiline, s.opened = true, true, true, true, s.pos-1
		case c != ' ' || !s.spaced:
			s.inField = !s.separates(c)
			if !s.inField {
				s.delimiters++
			}
		}
	}
	return 0
}

// cutUnclosed ends the record with the line on which its quote opened, so that
// the rows after it are not lost with it. That line's end must be in b.
func (s *scanner) cutUnclosed(b []byte) int {
	s.oddities |= unclosed
	s.size = s.opened + s.lineEnd(b[s.opened:]) + 1
	return s.size
}
