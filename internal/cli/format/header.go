package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// maxColumns bounds the memory that a header's names take.
	maxColumns = 1 << 16
	// titleRows is how far below a supposed header the real one is looked for.
	titleRows = 10
)

// usualDelimiters are those that a CSV file may have without saying so.
var usualDelimiters = []byte{',', ';', '\t', '|'}

// A layout is what the first row of a table says about the rest.
type layout struct {
	file      string
	line      int64
	header    []byte   // as typed; nil with Options.NoHeader
	names     []string // the first row's values
	delimiter byte
	column    int // the key's, from 0
}

// Header returns a table's header as it was typed, with its line ending. It is
// nil for other formats, with Options.NoHeader, and when the input is empty.
func (r *Reader) Header() []byte {
	if r.layout == nil {
		return nil
	}
	return r.layout.header
}

// SameHeader returns an error unless the records of other may follow the
// header of r. It is for files that are read side by side, each by its own
// Reader. An empty input agrees with any.
func (r *Reader) SameHeader(other *Reader) error {
	if r.layout == nil || other.layout == nil {
		return nil
	}
	return r.layout.admit(other.layout)
}

func (l *layout) admit(next *layout) error {
	switch {
	case l.delimiter != next.delimiter:
		return fmt.Errorf("%s:%d: columns are separated by %q, but in %s by %q; the files of a job must be alike",
			next.file, next.line, next.delimiter, l.file, l.delimiter)
	case l.header != nil && (l.column != next.column || !slices.EqualFunc(l.names, next.names, sameName)):
		return fmt.Errorf("%s:%d: the header differs from that of %s: it has %s instead of %s",
			next.file, next.line, l.file, listNames(next.names), listNames(l.names))
	}
	return nil
}

// readHeader reads the top of a table, and settles its delimiter and key column.
func (r *Reader) readHeader() error {
	r.delimiter, r.titleWatch = r.options.Delimiter, 0
	if r.options.NoHeader && r.layout != nil {
		r.delimiter = r.layout.delimiter // a row of data is poor evidence against the first file
	}
	row, err := r.firstRow()
	if errors.Is(err, io.EOF) {
		if r.layout != nil {
			r.delimiter = r.layout.delimiter
		}
		return nil
	}
	if err != nil {
		return err
	}
	l := &layout{file: r.name, line: r.nextLine}
	if l.delimiter = r.delimiter; l.delimiter == 0 {
		if l.delimiter, err = r.chooseDelimiter(chomp(row)); err != nil {
			return err
		}
	}
	if countFields(chomp(row), l.delimiter) > maxColumns {
		return fmt.Errorf("%s:%d: the first row has over %d columns", l.file, l.line, maxColumns)
	}
	l.names = fieldValues(chomp(row), l.delimiter)
	if !r.options.NoHeader {
		l.header = bytes.Clone(r.consume(len(row)))
	}
	r.delimiter, r.scanState = l.delimiter, scanState{}

	l.column, err = r.keyColumn(l)
	if r.layout != nil {
		if err != nil {
			l.column = r.layout.column // that the headers differ is the better explanation
		}
		return cmp.Or(r.layout.admit(l), err)
	}
	r.layout, r.keys.index = l, l.column
	if _, numeric := keyNumber(r.options.Key); l.header != nil && (numeric || r.options.Key == "") {
		r.titleWatch = titleRows
	}
	return err
}

// firstRow returns the first row that has content, and leaves it unread.
func (r *Reader) firstRow() ([]byte, error) {
	for {
		n, err := r.awaitInFile()
		if r.oversize {
			// No row can be read without the first, so this error must not look recoverable.
			return nil, cmp.Or(r.checkText(r.unread()[:r.limit]), errors.New(err.Error()))
		}
		if err != nil {
			return nil, err
		}
		row := r.unread()[:n]
		if err := r.checkText(row); err != nil {
			return nil, err
		}
		hint, isHint := bytes.CutPrefix(chomp(row), []byte("sep="))
		switch {
		case isHint && len(hint) == 1 && hint[0] != '"': // as spreadsheets write it
			r.delimiter = cmp.Or(r.options.Delimiter, hint[0])
		case r.options.NoHeader:
			return row, nil
		case r.unclosed:
			return nil, fmt.Errorf("%s:%d: unclosed quote in the header; if this line is a title, use --skip-rows %[2]d", r.name, r.nextLine)
		case len(bytes.Trim(row, ",;\t|\" \r\n")) > 0:
			return row, nil
		}
		r.consume(n)
	}
}

// checkText catches files whose every row would be misread.
func (r *Reader) checkText(row []byte) error {
	switch {
	case bytes.IndexByte(row, 0) >= 0:
		return fmt.Errorf("%s:%d: not a table: %s", r.name, r.nextLine, nulAdvice)
	case countUnquoted(bytes.TrimRight(row, "\r\n"))['\r'] > 0:
		return fmt.Errorf(`%s:%d: lines end in a carriage return alone; convert them with tr '\r' '\n'`, r.name, r.nextLine)
	}
	return nil
}

// countUnquoted counts each byte outside quotes, in a row whose delimiter is not yet known.
func countUnquoted(row []byte) (counts [256]int) {
	for i, fieldStart := 0, true; i < len(row); i++ {
		if fieldStart && row[i] == '"' {
			i += quotedLen(row[i:]) - 1
		}
		counts[row[i]]++
		fieldStart = bytes.IndexByte(usualDelimiters, row[i]) >= 0
	}
	return counts
}

// delimitersIn returns the usual delimiters that split row, the one that gives
// the most columns first.
func delimitersIn(row []byte) []byte {
	counts := countUnquoted(row)
	found := slices.DeleteFunc(slices.Clone(usualDelimiters), func(d byte) bool { return counts[d] == 0 })
	slices.SortStableFunc(found, func(a, b byte) int { return counts[b] - counts[a] })
	return found
}

// chooseDelimiter goes by the first row alone, so that a pipe is read as a file is.
func (r *Reader) chooseDelimiter(row []byte) (byte, error) {
	found := delimitersIn(row)
	if len(found) == 0 {
		return ',', nil
	}
	if len(found) == 1 || r.options.Key == "" {
		return found[0], nil // without a key, it only tells where quotes open
	}
	if _, numeric := keyNumber(r.options.Key); !numeric {
		fits := slices.DeleteFunc(slices.Clone(found), func(d byte) bool { return !hasColumn(row, d, r.options.Key) })
		if len(fits) <= 1 {
			return append(fits, found...)[0], nil
		}
	}
	return 0, usagef("%s:%d: both %q and %q could separate the columns; choose with --delimiter", r.name, r.nextLine, found[0], found[1])
}

// watchForTitle checks the current row against a header that no key's name has
// vouched for. Rows may be ragged, but a title is far narrower than its table.
func (r *Reader) watchForTitle() error {
	r.titleWatch--
	l, row, delimiter := r.layout, chomp(r.record), r.delimiter
	if len(l.names) == 1 && r.options.Delimiter == 0 {
		delimiter = append(delimitersIn(row), delimiter)[0]
	}
	above, here := filledWidth(chomp(l.header), l.delimiter), filledWidth(row, delimiter)
	if here > 2*above || above == 1 && here > 1 {
		return usagef("%s:%d: this row has %d columns, but the header on line %d has %d; "+
			"if that is a title and this the header, use --skip-rows %d; otherwise set --delimiter, --no-header or --format lines",
			r.name, r.line, here, l.line, above, r.line-1)
	}
	if above > 1 && here == above {
		r.titleWatch = 0
	}
	return nil
}

// filledWidth counts columns up to the last one with content: spreadsheets pad a title with empty ones.
func filledWidth(row []byte, delimiter byte) (width int) {
	var field []byte
	for n, more := 1, true; more; n++ {
		if field, row, more = cutField(row, delimiter); len(bytes.Trim(field, `" `)) > 0 {
			width = n
		}
	}
	return width
}
