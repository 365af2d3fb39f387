package format

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A selector is the value of --key or --sort-by: what to take from each record.
type selector struct {
	flag, text string
	parts      []part
	// member, in JSON, is all of text as one path. It wins in a record that has it.
	member *part
}

// A part is one column, field or JSON path of a selector.
type part struct {
	text             string
	index            int  // of the column or field, from 0
	named            bool // the header gave the index
	path, otherPath  string
	numeric, reverse bool // how it sorts
}

const (
	keyFlag  = "--key"
	sortFlag = "--sort-by"
)

func newSelector(flag, text string) selector {
	s := selector{flag: flag, text: text}
	for _, text := range splitList(text) {
		s.parts = append(s.parts, s.newPart(text))
	}
	if len(s.parts) > 1 {
		whole := s.newPart(text)
		s.member = &whole
	}
	return s
}

func (s selector) newPart(text string) part {
	p := part{text: text}
	if i := strings.LastIndexByte(text, ':'); i > 0 && s.flag == sortFlag {
		switch how := text[i+1:]; how {
		case "n", "r", "nr", "rn":
			p = part{text: text[:i], numeric: how != "r", reverse: how != "n"}
		}
	}
	number, _ := keyNumber(p.text)
	p.index = number - 1
	p.path, p.otherPath = jsonPaths(p.text)
	return p
}

// splitList splits at commas outside brackets and quotes, and not after a backslash.
func splitList(text string) (items []string) {
	if text == "" {
		return nil
	}
	start, depth, inQuotes := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inQuotes = !inQuotes
		case inQuotes:
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth = max(depth-1, 0)
		case c == ',' && depth == 0:
			items, start = append(items, text[start:i]), i+1
		}
	}
	items = append(items, text[start:])
	if len(items) > 1 {
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
	}
	return items
}

func keyNumber(key string) (number int, ok bool) {
	number, err := strconv.Atoi(key)
	return number, err == nil
}

func isName(text string) bool {
	_, numeric := keyNumber(text)
	return !numeric
}

func hasName(key string) bool { return slices.ContainsFunc(splitList(key), isName) }

// check reports a selector that no input could satisfy.
func (s selector) check(o Options) error {
	for _, p := range s.parts {
		switch number, numeric := keyNumber(p.text); {
		case o.Format == Lines && !numeric:
			return usagef("the key of a line is the number of a field, not %q; for a column or a JSON path, set --format csv, tsv or jsonl", p.text)
		case o.NoHeader && !numeric:
			return usagef("with --no-header columns have no names, so %s must be a number, not %q", s.flag, p.text)
		case (o.Format == Lines || o.NoHeader) && number < 1:
			return usagef("%s %s: fields and columns are numbered from 1", s.flag, s.text)
		}
	}
	return nil
}

// hasMember reports whether a record has all of a list as one path.
func (s *selector) hasMember(record []byte) bool {
	var v gjson.Result
	if name := s.member.path[strings.LastIndexByte(s.member.path, '.')+1:]; bytes.Contains(record, []byte(name+`"`)) {
		lookUp(record, s.member, &v)
	}
	return v.Exists()
}
