package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// maxColumns bounds the memory that a header's names take.
const maxColumns = 1 << 16

// A layout is what the first row of a table says about the rest. It never changes.
type layout struct {
	file       string
	line       int64
	header     []byte   // as typed; nil with Options.NoHeader
	names      []string // the first row's values
	width      int      // of a sound row
	delimiter  byte
	key, order []part
}

// withRowNames returns the layout for rows that have a column before the header's first.
func (l layout) withRowNames() *layout {
	l.width++
	for _, parts := range []*[]part{&l.key, &l.order} {
		*parts = slices.Clone(*parts)
		for i, p := range *parts {
			if p.named {
				(*parts)[i].index++
			}
		}
	}
	return &l
}

// Header returns a table's header as it was typed, with its line ending. It is
// nil for other formats, with Options.NoHeader, and when the input is empty.
func (r *Reader) Header() []byte {
	if r.first == nil {
		return nil
	}
	return r.first.header
}

// Empty reports whether the input is a table without a first row.
func (r *Reader) Empty() bool { return r.table && r.first == nil }

// SameHeader returns an error unless the records of other may follow the
// header of r. It is for files that are read side by side, each by its own
// Reader. An empty input agrees with any.
func (r *Reader) SameHeader(other *Reader) error {
	if r.first == nil || other.first == nil {
		return nil
	}
	return r.first.admit(other.first)
}

func (l *layout) admit(next *layout) error {
	switch {
	case l.delimiter != next.delimiter:
		return fmt.Errorf("%s:%d: columns are separated by %q, but in %s by %q; the files of a job must be alike",
			next.file, next.line, next.delimiter, l.file, l.delimiter)
	case l.header != nil && (!slices.Equal(l.key, next.key) || !slices.EqualFunc(l.names, next.names, sameName)):
		return fmt.Errorf("%s:%d: the header differs from that of %s: it has %s instead of %s",
			next.file, next.line, l.file, listNames(next.names), listNames(l.names))
	}
	return nil
}

// readHeader reads the top of a table, and settles its delimiter and columns.
func (r *Reader) readHeader() error {
	if r.options.NoHeader && r.first != nil {
		r.delimiter = r.first.delimiter // a row of data is poor evidence against the first file
	}
	r.wary = r.Dialect().MayBeUnquoted()
	raw, err := r.firstRow()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	row := chompRow(raw)
	if r.delimiter == 0 {
		if r.delimiter, err = r.chooseDelimiter(row); err != nil {
			return err
		}
	}
	l := &layout{file: r.name, line: r.nextLine, delimiter: r.delimiter, width: r.count(row)}
	if l.width > maxColumns {
		return fmt.Errorf("%s:%d: the first row has over %d columns", l.file, l.line, maxColumns)
	}
	l.names = r.values(row)
	if !r.options.NoHeader {
		r.noteQuotes(row)
		l.header = bytes.Clone(r.consume(len(raw)))
	}
	r.scanState = scanState{}

	var keyErr, orderErr error
	l.key, keyErr = r.columns(l, newSelector(keyFlag, r.options.Key))
	l.order, orderErr = r.columns(l, newSelector(sortFlag, r.options.SortBy))
	if r.first == nil {
		r.first = l
	} else if keyErr != nil {
		l.key = r.first.key // that the headers differ is the better explanation
	}
	if err := cmp.Or(r.first.admit(l), keyErr, orderErr); err != nil {
		return err
	}
	r.adopt(l)
	return nil
}

// adopt prepares for the rows of a table.
func (r *Reader) adopt(l *layout) {
	if l.header == nil {
		l.width = r.first.width
	}
	r.layout, r.headerLine, r.firstRecord = l, l.line, l.header != nil
	r.keys.use(l)
	if l.header != nil && !slices.ContainsFunc(l.key, func(p part) bool { return p.named }) {
		r.titleWatch = titleRows
	}
	spaced := !slices.ContainsFunc(l.names[1:], func(name string) bool { return !strings.HasPrefix(name, " ") })
	if spaced && !r.spaced && slices.ContainsFunc(l.key, func(p part) bool { return p.index > 0 }) {
		r.warnOfSpaces(l.line)
	}
	if l.header == nil && strings.HasPrefix(l.names[0], "# ") {
		r.warnf(l.line, "this line is taken for a record; if it is a comment, use --skip-rows")
	}
}

// noteQuotes learns from a header whether its table has quoting.
func (r *Reader) noteQuotes(row []byte) {
	r.quotedHeader = r.quoting < None
	var field []byte
	for more := true; more && r.quotedHeader; {
		field, row, more = r.cut(row)
		_, r.quotedHeader = withinQuotes(field)
	}
	r.wary = r.wary && !r.quotedHeader && !r.has(spanning)
}

// firstRow returns the first row that has content, and leaves it unread.
func (r *Reader) firstRow() ([]byte, error) {
	for {
		n, err := r.awaitInFile()
		row := r.unread()[:n]
		if r.oversize {
			row = r.inSight()
		} else if err != nil {
			return nil, err
		}
		hint, isHint := bytes.CutPrefix(chompRow(row), []byte("sep="))
		switch {
		case bytes.IndexByte(row, 0) >= 0:
			return nil, fmt.Errorf("%s:%d: not a table: %s", r.name, r.nextLine, nulAdvice)
		case !r.bareCR && r.endsInCR(chomp(row)): // an earlier newline has hidden it
			r.bareCR, r.oversize, r.scanState = true, false, scanState{}
			continue
		case r.oversize:
			// No row can be read without the first, so this error must not look recoverable.
			return nil, errors.New(err.Error())
		case isHint && len(hint) == 1 && hint[0] != '"': // as spreadsheets write it
			r.delimiter = cmp.Or(r.options.Delimiter, hint[0])
		case r.wary && r.has(unclosed) && r.headerIsUnquoted(n):
			continue
		case r.options.NoHeader:
			return row, nil
		case r.has(unclosed):
			return nil, fmt.Errorf("%s:%d: unclosed quote in the header; if this line is a title, use --skip-rows %[2]d%s", r.name, r.nextLine, r.adviseOnQuotes(""))
		case len(bytes.Trim(row, ",;\t|\" \r\n")) > 0:
			return row, nil
		}
		r.consume(n)
	}
}

// headerIsUnquoted is provesUnquoted for a first row with an unclosed quote.
// Without a delimiter, that is more likely a title.
func (r *Reader) headerIsUnquoted(n int) bool {
	if bytes.IndexByte(r.unread()[:n], r.delimiter) < 0 {
		return false
	}
	r.dropQuoting()
	return true
}

// delimitersIn returns the usual delimiters that split row, the one that gives
// the most columns first.
func (x syntax) delimitersIn(row []byte) []byte {
	counts := x.with(0).countUnquoted(row)
	found := slices.DeleteFunc(slices.Clone(usualDelimiters), func(d byte) bool { return counts[d] == 0 })
	slices.SortStableFunc(found, func(a, b byte) int { return counts[b] - counts[a] })
	return found
}

// chooseDelimiter goes by the first row alone, so that a pipe is read as a file is.
func (r *Reader) chooseDelimiter(row []byte) (byte, error) {
	found, key := r.delimitersIn(row), r.options.Key
	if len(found) == 0 {
		return ',', nil
	}
	if len(found) == 1 || key == "" {
		return found[0], nil // without a key, it only tells where quotes open
	}
	if slices.ContainsFunc(splitList(key), isName) {
		fits := slices.DeleteFunc(slices.Clone(found), func(d byte) bool { return !r.with(d).hasColumn(row, key) })
		if len(fits) == 0 {
			fits = slices.DeleteFunc(slices.Clone(found), func(d byte) bool { return !r.with(d).hasColumns(row, key) })
		}
		if len(fits) <= 1 {
			return append(fits, found...)[0], nil
		}
	}
	return 0, usagef("%s:%d: both %q and %q could separate the columns; choose with --delimiter", r.name, r.nextLine, found[0], found[1])
}
