package format

import "bytes"

// Key returns the key of a record that has these values in the key's columns.
// It is what [Reader.Key] returns, and it is fixed for good.
func Key(values ...string) []byte {
	var k keyFinder
	return k.join(len(values), func(i int) []byte { return []byte(values[i]) })
}

// A keyFinder extracts keys. A key lies in its record unless it had to be
// unescaped or joined, and then in space that the next key reuses.
type keyFinder struct {
	format     Format
	key, order selector

	// The current record's.
	syntax    syntax
	plain     bool // it is a row with no quotes or escapes
	nonFinite bool // it is JSON with NaN or Infinity

	number                    decimal
	unescaped, joined, quoted []byte
}

func newKeyFinder(o Options) keyFinder {
	return keyFinder{format: o.Format, key: newSelector(keyFlag, o.Key), order: newSelector(sortFlag, o.SortBy)}
}

// find returns the key of a record.
func (k *keyFinder) find(record []byte) []byte {
	switch parts := k.key.parts; {
	case len(parts) == 0:
		return chomp(record)
	case len(parts) > 1:
	case k.plain: // a single part is spared two calls
		return plainColumn(chompRow(record), k.syntax.delimiter, parts[0].index)
	case k.syntax.delimiter != 0:
		return k.syntax.value(k.syntax.field(chompRow(record), parts[0].index), &k.unescaped)
	case k.format == Lines:
		return blankSeparated(chomp(record), parts[0].index)
	default:
		record, _ = k.prepare(record, &k.key)
		return k.jsonValue(record, &parts[0])
	}
	record, parts := k.prepare(record, &k.key)
	return k.join(len(parts), func(i int) []byte { return k.value(record, &parts[i]) })
}

// join makes one key of count values. A single value is its own key. Several have
// a zero byte between them, so that keys sort as their values do, column by column.
func (k *keyFinder) join(count int, value func(i int) []byte) []byte {
	if count == 1 {
		return value(0)
	}
	k.joined = k.joined[:0]
	for i := range count {
		k.joined = appendEnded(k.joined, value(i))
	}
	if len(k.joined) == count {
		return nil // nothing but empty values is the empty key
	}
	return k.joined[:len(k.joined)-1]
}

// appendEnded appends value and a zero byte. The bytes 0 and 1 within it become
// 1 1 and 1 2, which keeps their order.
func appendEnded(dst, value []byte) []byte {
	start := 0
	for i, c := range value {
		if c <= 1 {
			dst, start = append(append(dst, value[start:i]...), 1, c+1), i+1
		}
	}
	return append(append(dst, value[start:]...), 0)
}

// prepare returns a record as value takes it, and the parts that s selects in it.
func (k *keyFinder) prepare(record []byte, s *selector) ([]byte, []part) {
	switch {
	case k.syntax.delimiter != 0:
		return chompRow(record), s.parts
	case k.format == Lines:
		return chomp(record), s.parts
	}
	if k.nonFinite {
		k.quoted = quoteNonFinite(k.quoted[:0], record)
		record = k.quoted
	}
	if s.member != nil && s.hasMember(record) {
		return record, []part{*s.member}
	}
	return record, s.parts
}

// value returns one value of a prepared record, valid until the next call.
func (k *keyFinder) value(record []byte, p *part) []byte {
	switch {
	case k.plain:
		return plainColumn(record, k.syntax.delimiter, p.index)
	case k.syntax.delimiter != 0:
		return k.syntax.value(k.syntax.field(record, p.index), &k.unescaped)
	case k.format == Lines:
		return blankSeparated(record, p.index)
	}
	return k.jsonValue(record, p)
}

func plainColumn(row []byte, delimiter byte, index int) []byte {
	for {
		i := bytes.IndexByte(row, delimiter)
		switch {
		case i < 0 && index > 0:
			return nil
		case i < 0:
			return row
		case index == 0:
			return row[:i]
		}
		row = row[i+1:]
		index--
	}
}

// blankSeparated counts fields as awk does: runs of spaces and tabs separate them.
func blankSeparated(line []byte, index int) []byte {
	for i := 0; i < len(line); index-- {
		for i < len(line) && (line[i] == ' ' || line[i] == '\t') {
			i++
		}
		start := i
		for i < len(line) && (line[i] > ' ' || line[i] != ' ' && line[i] != '\t') {
			i++
		}
		if index == 0 {
			return line[start:i]
		}
	}
	return nil
}
