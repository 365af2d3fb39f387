package format

import (
	"bytes"
	"encoding/json"
	"errors"
)

// scanValue finds the line on which a JSON value ends. A line that starts none is a record too.
func (s *scanner) scanValue(b []byte) int {
	for {
		line := b[s.pos:]
		line = line[:bytes.IndexByte(line, '\n')+1]
		if len(line) == 0 || s.pos == 0 && !startsValue(line) {
			return len(line)
		}
		s.pos, s.depth, s.lines = s.pos+len(line), s.depth+nesting(line), s.lines+1
		if s.depth <= 0 {
			return s.pos
		}
		// To check at lines 1, 2, 4 and so on finds a fault early, and takes linear time.
		s.multiline = s.lines > 1
		if s.lines&(s.lines-1) == 0 && s.pos > len("{\n") && !isJSONPrefix(b[:s.pos]) {
			if s.multiline {
				s.oddities |= unclosed
			}
			return s.pos
		}
	}
}

func startsValue(b []byte) bool {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t') {
		b = b[1:]
	}
	return len(b) > 0 && (b[0] == '{' || b[0] == '[')
}

// nesting returns how many more brackets a line opens than it closes, outside strings.
func nesting(line []byte) (depth int) {
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			i = stringEnd(line, i)
		}
	}
	return depth
}

// stringEnd returns the index of the quote that closes the one at line[i], or len(line).
func stringEnd(line []byte, i int) int {
	for {
		i = indexFrom(line, i+1, '"')
		before := i
		for line[before-1] == '\\' {
			before--
		}
		if i == len(line) || (i-before)%2 == 0 {
			return i
		}
	}
}

// isJSONPrefix reports whether text is JSON values, of which the last may be unfinished.
func isJSONPrefix(text []byte) bool {
	values := json.NewDecoder(bytes.NewReader(quoteNonFinite(nil, text)))
	for {
		if err := values.Decode(new(json.RawMessage)); err != nil {
			return !errors.As(err, new(*json.SyntaxError))
		}
	}
}
