package format

import "bytes"

// cutField splits a row, without its line ending, after its first field. It
// agrees with the scanner on where quotes open and close.
func cutField(row []byte, delimiter byte) (field, rest []byte, more bool) {
	end := 0
	if len(row) > 0 && row[0] == '"' {
		end = quotedLen(row)
	}
	i := bytes.IndexByte(row[end:], delimiter)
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
		if pos += i + 1; pos == len(b) || b[pos] != '"' {
			return pos
		}
	}
}

func countFields(row []byte, delimiter byte) (n int) {
	for more := true; more; n++ {
		_, row, more = cutField(row, delimiter)
	}
	return n
}

// unquote returns the value of a field, in place unless it must be built in
// *scratch. A field that only starts with a quote, as "Big" Jim does, is its own value.
func unquote(field []byte, scratch *[]byte) []byte {
	if len(field) == 0 || field[0] != '"' {
		return field
	}
	inner, closed := bytes.CutSuffix(bytes.TrimRight(field[1:], " "), []byte{'"'})
	if !closed {
		return field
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

// fieldValues returns the values of a row in UTF-8.
func fieldValues(row []byte, delimiter byte) (values []string) {
	var field, unquoted, decoded []byte
	for more := true; more; {
		field, row, more = cutField(row, delimiter)
		values = append(values, string(toUTF8(unquote(field, &unquoted), &decoded)))
	}
	return values
}
