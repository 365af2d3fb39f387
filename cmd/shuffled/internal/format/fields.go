package format

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
)

// A syntax splits a table's rows, given without their line endings, into fields.
// It agrees with the scanner on where quotes open and close.
type syntax struct {
	delimiter byte // 0 stands for any of usualDelimiters, but only to a scanner
	spaced    bool
	quoting   Quoting
}

func (x syntax) with(delimiter byte) syntax {
	x.delimiter = delimiter
	return x
}

func (x syntax) separates(c byte) bool {
	return c == x.delimiter || x.delimiter == 0 && bytes.IndexByte(usualDelimiters, c) >= 0
}

// cut splits a row after its first field.
func (x syntax) cut(row []byte) (field, rest []byte, more bool) {
	if x.spaced {
		row = bytes.TrimLeft(row, " ")
	}
	end := 0
	if x.quoting == Backslash {
		end = x.escapedLen(row)
	} else if len(row) > 0 && row[0] == '"' && x.quoting < None {
		end = quotedLen(row)
	}
	i := bytes.IndexByte(row[end:], x.delimiter)
	if i < 0 {
		return row, nil, false
	}
	return row[:end+i], row[end+i+1:], true
}

// quotedLen returns the length of the quoted text that starts b, with both quotes.
func quotedLen(b []byte) int {
	for pos := 1; ; pos++ {
		i := bytes.IndexByte(b[pos:], '"')
		if i < 0 {
			return len(b)
		}
		pos += i + 1
		if pos == len(b) || b[pos] != '"' {
			return pos
		}
	}
}

// escapedLen returns the length of the first field under Backslash.
func (x syntax) escapedLen(row []byte) int {
	for i, inQuotes := 0, false; i < len(row); i++ {
		switch c := row[i]; {
		case c == '\\', inQuotes && bytes.HasPrefix(row[i:], []byte(`""`)):
			i++
		case c == '"':
			inQuotes = i == 0
		case !inQuotes && x.separates(c):
			return i
		}
	}
	return len(row)
}

// fields yields a row's fields as they were typed.
func (x syntax) fields(row []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for {
			field, rest, more := x.cut(row)
			if !yield(field) || !more {
				return
			}
			row = rest
		}
	}
}

// count returns the number of a row's fields.
func (x syntax) count(row []byte) (n int) {
	for range x.fields(row) {
		n++
	}
	return n
}

// allQuoted reports whether every field of a row is in quotes.
func (x syntax) allQuoted(row []byte) bool {
	for field := range x.fields(row) {
		if _, quoted := withinQuotes(field); !quoted {
			return false
		}
	}
	return x.quoting < None
}

// field returns a field by its index, as it was typed. One that the row lacks is empty.
func (x syntax) field(row []byte, index int) (field []byte) {
	if x.spaced || x.quoting > Double {
		for range index + 1 {
			field, row, _ = x.cut(row)
		}
		return field
	}
	// This is the same for the common case, without a call for each field.
	for start := 0; start <= len(row); index-- {
		end := start
		if end < len(row) && row[end] == '"' {
			end += quotedLen(row[end:])
		}
		end = indexFrom(row, end, x.delimiter)
		if index == 0 {
			return row[start:end]
		}
		start = end + 1
	}
	return nil
}

// indexFrom returns the index of the first c in b from i on, or len(b). Over the
// length of a field, it is faster than the call of bytes.IndexByte.
func indexFrom(b []byte, i int, c byte) int {
	for ; i+8 <= len(b); i += 8 {
		word := binary.LittleEndian.Uint64(b[i:]) ^ uint64(c)*lowBits
		if found := (word - lowBits) &^ word & highBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(b) && b[i] != c {
		i++
	}
	return i
}

// value returns the value of a field, in place unless it must be built in *scratch.
func (x syntax) value(field []byte, scratch *[]byte) []byte {
	switch x.quoting {
	case None:
		return field
	case Backslash:
		return x.unescape(field, scratch)
	}
	inner, quoted := withinQuotes(field)
	if !quoted || bytes.IndexByte(inner, '"') < 0 {
		return inner
	}
	value := (*scratch)[:0]
	for {
		i := bytes.Index(inner, []byte(`""`))
		if i < 0 {
			break
		}
		value, inner = append(value, inner[:i+1]...), inner[i+2:]
	}
	if len(value) == 0 {
		return inner
	}
	value = append(value, inner...)
	*scratch = value
	return value
}

// withinQuotes strips a field's quotes. One that only starts with a quote, as
// "Big" Jim does, is its own value.
func withinQuotes(field []byte) (inner []byte, quoted bool) {
	if len(field) < 2 || field[0] != '"' {
		return field, false
	}
	last := len(field) - 1
	for field[last] == ' ' {
		last--
	}
	if last == 0 || field[last] != '"' {
		return field, false
	}
	return field[1:last], true
}

// unescape keeps a backslash before a character that needs none, as in C:\data,
// since many programs escape only quotes.
func (x syntax) unescape(field []byte, scratch *[]byte) []byte {
	field, quoted := withinQuotes(field)
	value := (*scratch)[:0]
	for i := 0; i < len(field); i++ {
		if i+1 < len(field) {
			c, next := field[i], field[i+1]
			special := next == '"' || next == '\\' || next == '\n' || next == '\r' || next == x.delimiter
			if c == '\\' && special || quoted && c == '"' && next == '"' {
				i++
			}
		}
		value = append(value, field[i])
	}
	*scratch = value
	return value
}

// values returns the values of a row.
func (x syntax) values(row []byte) (values []string) {
	var scratch []byte
	for field := range x.fields(row) {
		values = append(values, string(x.value(field, &scratch)))
	}
	return values
}
