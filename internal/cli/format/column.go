package format

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// keyColumn returns the index of the key's column. A number within the table
// is a position even if a column has it as its name, so that every column can
// be reached.
func (r *Reader) keyColumn(l *layout) (int, error) {
	key := r.options.Key
	number, numeric := keyNumber(key)
	switch {
	case key == "":
		return 0, nil
	case numeric && number >= 1 && number <= len(l.names):
		return number - 1, nil
	case l.header == nil && r.layout != nil:
		return r.layout.column, nil // a later file may start with a short row
	}
	switch found := columnsNamed(l.names, key); {
	case numeric && (len(found) == 0 || l.header == nil):
		return 0, usagef("%s:%d: no column %d: the first row has %d, counted from 1: %s; if it should have more, see --skip-rows and --delimiter",
			l.file, l.line, number, len(l.names), listNames(l.names))
	case len(found) == 0:
		return 0, usagef("%s:%d: no column %q; the columns are %s; %s", l.file, l.line, key, listNames(l.names), r.adviseOnColumn(l))
	case len(found) == 1:
		return found[0], nil
	default:
		return 0, usagef("%s:%d: columns %d and %d are both named %q; give --key a number", l.file, l.line, found[0]+1, found[1]+1, key)
	}
}

// adviseOnColumn looks for a missing column in the rows that have already arrived.
func (r *Reader) adviseOnColumn(l *layout) string {
	key := r.options.Key
	for _, d := range delimitersIn(chomp(l.header)) {
		if hasColumn(chomp(l.header), d, key) {
			return fmt.Sprintf("it is there with --delimiter %q", d)
		}
	}
	rest := r.unread()
	for line := r.nextLine; line < r.nextLine+titleRows; line++ {
		n := Dialect{Format: Lines}.RecordLen(rest)
		row := chomp(rest[:n])
		for _, d := range append(delimitersIn(row), l.delimiter) {
			if hasColumn(row, d, key) {
				return fmt.Sprintf("line %d has it, so if that is the header, use --skip-rows %d", line, line-1)
			}
		}
		rest = rest[n:]
	}
	return "if that is not the header, see --skip-rows, --no-header and --delimiter"
}

func hasColumn(row []byte, delimiter byte, name string) bool {
	return countFields(row, delimiter) <= maxColumns && len(columnsNamed(fieldValues(row, delimiter), name)) > 0
}

// columnsNamed returns the columns that have exactly this name or, failing that, nearly.
func columnsNamed(names []string, name string) []int {
	var exact, near []int
	for i, n := range names {
		if n == name {
			exact = append(exact, i)
		} else if sameName(n, name) {
			near = append(near, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return near
}

// sameName holds "User ID", " user_id" and "user-id" to be one name.
func sameName(a, b string) bool { return strings.EqualFold(bareName(a), bareName(b)) }

func bareName(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsSpace(c) || unicode.Is(unicode.Cf, c) || c == '_' || c == '-' || c == '"' {
			return -1
		}
		return c
	}, norm.NFC.String(name))
}

// listNames quotes names, which keeps a file's control characters off the terminal.
func listNames(names []string) string {
	const most = 100
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.80q", name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}
