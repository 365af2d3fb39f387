package format

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// columns returns a selector's parts with the indexes that they have in a table.
// A column whose name only looks like a list, or like an order, is that column.
func (l *layout) columns(s selector) ([]part, error) {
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
		if err := l.place(s.flag, &parts[i]); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// place finds a part's column.
func (l *layout) place(flag string, p *part) error {
	number, numeric := keyNumber(p.text)
	found := columnsNamed(l.names, p.text)
	if l.header == nil || p.text == "" {
		found = nil
	}
	within := numeric && number >= 1 && number <= l.width
	switch {
	case within && len(found) > 0 && !slices.Contains(found, number-1):
		return usagef(`%s:%d: %s %d may be a position or the name of column %d; give a column's name in quotes, as in %[3]s '"%[4]d"'`,
			l.file, l.line, flag, number, found[0]+1)
	case within:
		p.index = number - 1
	case numeric && len(found) == 0:
		return usagef("%s:%d: no column %d: the first row has %d, counted from 1: %s; if it should have more, see --skip-rows and --delimiter",
			l.file, l.line, number, len(l.names), listNames(l.names))
	case len(found) == 0 && !utf8.Valid(l.header):
		return usagef("%s:%d: no column %q; the header is not UTF-8, so give %s a number, or convert the file; the columns are %s",
			l.file, l.line, p.text, flag, listNames(l.names))
	case len(found) == 0:
		return usagef("%s:%d: no column %q; the columns are %s; if that is not the header, see --skip-rows, --no-header and --delimiter",
			l.file, l.line, p.text, listNames(l.names))
	case len(found) > 1:
		return usagef("%s:%d: columns %d and %d are both named %q; give %s a number", l.file, l.line, found[0]+1, found[1]+1, p.text, flag)
	default:
		p.index, p.named = found[0], true
	}
	return nil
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
func sameName(a, b string) bool {
	return a == b || utf8.ValidString(a+b) && strings.EqualFold(bareName(a), bareName(b))
}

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
