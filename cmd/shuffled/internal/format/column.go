package format

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// columns returns a selector's parts with the indexes that they have in a table.
// A column whose name only looks like a list, or like an order, is that column.
func (r *Reader) columns(l *layout, s selector) ([]part, error) {
	inHeader := func(text string) bool { return l.header != nil && len(columnsNamed(l.names, text)) > 0 }
	parts := slices.Clone(s.parts)
	switch {
	case len(parts) == 0:
	case inHeader(s.text):
		parts = []part{{text: s.text}}
	case s.member != nil && inHeader(s.member.text):
		parts = []part{*s.member}
	}
	for i := range parts {
		if err := r.place(l, s.flag, &parts[i]); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// place finds a part's column. A number within the table is a position even if
// a column has it as its name, so that every column can be reached.
func (r *Reader) place(l *layout, flag string, p *part) error {
	number, numeric := keyNumber(p.text)
	found := columnsNamed(l.names, p.text)
	if l.header == nil || p.text == "" {
		found = nil
	}
	switch {
	case numeric && number >= 1 && (number <= len(l.names) || l.header == nil && r.first != nil): // a later file may start with a short row
		if p.index = number - 1; len(found) > 0 && !slices.Contains(found, p.index) {
			r.warnf(l.line, `%s %d is taken as a position, the column named %q, though column %d has that number as its name; for that one, use %[1]s '"%[2]d"'`,
				flag, number, l.names[p.index], found[0]+1)
		}
	case numeric && len(found) == 0:
		return usagef("%s:%d: no column %d: the first row has %d, counted from 1: %s; if it should have more, see --skip-rows and --delimiter",
			l.file, l.line, number, len(l.names), listNames(l.names))
	case len(found) == 0:
		return usagef("%s:%d: no column %q; the columns are %s; %s", l.file, l.line, p.text, listNames(l.names), r.adviseOnColumn(l, p.text))
	case len(found) > 1:
		return usagef("%s:%d: columns %d and %d are both named %q; give %s a number", l.file, l.line, found[0]+1, found[1]+1, p.text, flag)
	default:
		p.index, p.named = found[0], true
	}
	return nil
}

// adviseOnColumn looks for a missing column in the rows that have already arrived.
func (r *Reader) adviseOnColumn(l *layout, name string) string {
	header := chompRow(l.header)
	for _, d := range r.delimitersIn(header) {
		if r.with(d).hasColumn(header, name) {
			return fmt.Sprintf("it is there with --delimiter %q", d)
		}
	}
	ahead := r.linesAfter(0)
	for row := ahead.next(); row != nil && ahead.lines <= titleRows; row = ahead.next() {
		for _, d := range append(r.delimitersIn(row), l.delimiter) {
			if line := r.nextLine + ahead.lines - 1; r.with(d).hasColumn(row, name) {
				return fmt.Sprintf("line %d has it, so if that is the header, use --skip-rows %d", line, line-1)
			}
		}
	}
	return "if that is not the header, see --skip-rows, --no-header and --delimiter"
}

func (x syntax) hasColumn(row []byte, name string) bool {
	return x.count(row) <= maxColumns && len(columnsNamed(x.values(row), name)) > 0
}

// hasColumns reports whether a key has names, and the row has them all.
func (x syntax) hasColumns(row []byte, key string) bool {
	names := slices.DeleteFunc(splitList(key), func(text string) bool { return !isName(text) })
	return len(names) > 0 && (x.hasColumn(row, key) || !slices.ContainsFunc(names, func(name string) bool { return !x.hasColumn(row, name) }))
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
	if len(near) == 0 && strings.HasPrefix(names[0], "#") && sameName(names[0][1:], name) {
		return []int{0} // the header is written as a comment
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
