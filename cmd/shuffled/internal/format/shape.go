package format

import (
	"bytes"
	"slices"
)

const (
	// titleRows is how far below a supposed header the real one is looked for.
	titleRows = 10
	// witnesses is how many more rows must be like one that contradicts the header.
	witnesses = 3
)

// lookForRowNames deals with a header that is one name short, as R writes it:
// every row starts with a name of its own, for which the header has no column.
// Like lookForTitle, it takes the length of the next row, and reports false if
// the rows after that must be read first.
func (r *Reader) lookForRowNames(n int) (known bool) {
	l, first := r.layout, chompRow(r.unread()[:n])
	if r.count(first) != len(l.names)+1 {
		return true
	}
	ahead := r.rowsAfter(n, r.syntax)
	rows, known := ahead.take(witnesses)
	if !known {
		return false
	}
	var names []string
	quoted, trailing := r.quotedHeader, true
	for _, row := range append(rows, first) {
		name := r.field(row, 0)
		if r.count(row) != len(l.names)+1 || slices.Contains(names, string(name)) {
			return true
		}
		_, inQuotes := withinQuotes(name)
		names, quoted = append(names, string(name)), quoted && inQuotes
		trailing = trailing && len(bytes.TrimSpace(r.field(row, len(l.names)))) == 0
	}
	named := slices.IndexFunc(r.keys.key.parts, func(p part) bool { return p.named })
	switch {
	case trailing: // the rows end in a delimiter
	case quoted:
		r.layout, r.titleWatch = l.withRowNames(), 0
		r.keys.use(r.layout)
	case named >= 0 && len(rows) > 0:
		p := r.keys.key.parts[named]
		r.warnf(r.nextLine, "the rows have one column more than the header, and %q is taken as column %d; "+
			"if each row starts with a row name, as R writes it, use --key %d", l.names[p.index], p.index+1, p.index+2)
	}
	return true
}

// lookForTitle checks a row against a header that no key's name has vouched
// for. Rows may be ragged, but a title is far narrower than its table.
func (r *Reader) lookForTitle(n int) (known bool) {
	l, row, x := r.layout, chompRow(r.unread()[:n]), r.syntax
	if len(l.names) == 1 && r.options.Delimiter == 0 {
		x.delimiter = append(x.delimitersIn(row), x.delimiter)[0]
	}
	above, here := r.filled(chompRow(l.header)), x.filled(row)
	title := here > 2*above || above == 1 && here > 1
	if title && len(l.names) == 1 {
		// This may be a table of one column, and the row a value with punctuation.
		ahead := r.rowsAfter(n, x)
		rows, known := ahead.take(witnesses)
		if !known {
			return false
		}
		if x == r.syntax {
			title = len(rows) == 0 || x.count(rows[0]) > 1
		} else {
			title = len(rows) > 0 && !isProse(row, x.delimiter) &&
				!slices.ContainsFunc(rows, func(next []byte) bool { return x.count(next) != x.count(row) })
		}
	}
	r.titleWatch--
	if title {
		r.failed = usagef("%s:%d: this row has %d columns, but the header on line %d has %d; "+
			"if that is a title and this the header, use --skip-rows %d; otherwise set --delimiter, --no-header or --format lines",
			r.name, r.nextLine, here, r.headerLine, above, r.nextLine-1)
	}
	if above > 1 && here == above {
		r.titleWatch = 0
	}
	return true
}

// isProse reports whether a line has the delimiter, and each time a space after it.
func isProse(line []byte, delimiter byte) bool {
	n := bytes.Count(line, []byte{delimiter})
	return n > 0 && n == bytes.Count(line, []byte{delimiter, ' '})
}
