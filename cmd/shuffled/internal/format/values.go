package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/bits"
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

// nesting returns how many more brackets a whole line opens than it closes, outside strings.
// Of several lines, it returns the most. All of a job's JSON output passes through here, so it
// takes 64 bytes at a time, with a bit for each.
func nesting(lines []byte) (most int) {
	var (
		last              [64]byte
		depth             int
		inString, escaped uint64 // as the next block starts: all bits or none, and the first
	)
	for most = math.MinInt; len(lines) > 0; lines = lines[min(64, len(lines)):] {
		block := &last
		if len(lines) >= 64 {
			block = (*[64]byte)(lines)
		} else {
			copy(last[:], lines)
		}
		quotes, slashes := masks(block, '"'*lowBits, '\\'*lowBits)
		braces, brackets := masks(block, '{'*lowBits, '['*lowBits)
		opens := braces | brackets
		braces, brackets = masks(block, '}'*lowBits, ']'*lowBits)
		closes := braces | brackets
		ends, _ := masks(block, '\n'*lowBits, 0)

		quotes, slashes, escaped = quotes&^escaped, slashes&^escaped, 0
		for slashes != 0 {
			slash := slashes & -slashes
			quotes, slashes, escaped = quotes&^(slash<<1), slashes&^(slash|slash<<1), slash>>63
		}
		inString ^= oddUpTo(quotes)
		for ; ends != 0; ends &= ends - 1 {
			line := ends ^ (ends - 1)
			depth += bits.OnesCount64(opens&line&^inString) - bits.OnesCount64(closes&line&^inString)
			most, depth = max(most, depth), 0
			opens, closes = opens&^line, closes&^line
			if inString&line&ends != 0 {
				inString = ^inString // a string ends with its line
			}
		}
		depth += bits.OnesCount64(opens&^inString) - bits.OnesCount64(closes&^inString)
		inString = -(inString >> 63)
	}
	return most
}

// oddUpTo returns a bit for each place up to which mask has an odd number of them.
func oddUpTo(mask uint64) uint64 {
	mask ^= mask << 1
	mask ^= mask << 2
	mask ^= mask << 4
	mask ^= mask << 8
	mask ^= mask << 16
	return mask ^ mask<<32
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
