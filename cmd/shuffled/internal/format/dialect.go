package format

import (
	"bytes"
	"slices"
	"strings"
)

// Quoting says how a table writes a value that holds a delimiter, a quote or a newline.
type Quoting uint8

const (
	// Unsettled is Double for as long as that fits. A Reader stops at a row that
	// another fits better, but reads TSV that can only be None.
	Unsettled Quoting = iota
	// Double puts quotes around the value, and doubles those within.
	Double
	// Backslash puts a backslash before the character, within quotes or not.
	Backslash
	// None has no such values, and a quote is an ordinary character.
	None
	// bare is a TSV file that has turned out to be None. A value in quotes
	// still loses them, or its key would differ from that in earlier rows.
	bare
)

var quotingNames = []string{Unsettled: "", Double: "double", Backslash: "backslash", None: "none"}

// MarshalText implements encoding.TextMarshaler.
func (q Quoting) MarshalText() ([]byte, error) { return []byte(quotingNames[min(q, None)]), nil }

// UnmarshalText reads the value of --quoting. The empty string gives Unsettled.
func (q *Quoting) UnmarshalText(text []byte) error {
	i := slices.Index(quotingNames, string(text))
	if i < 0 {
		return usagef("unknown --quoting %.40q: use double, backslash or none", text)
	}
	*q = Quoting(i)
	return nil
}

// ParseDelimiter reads the value of --delimiter: one ASCII character, perhaps with a space
// after it, or `\t` or "tab". The empty string gives 0, which leaves the choice to the Reader.
func ParseDelimiter(s string) (delimiter byte, spaced bool, err error) {
	spaced = len(s) == 2 && s[0] != ' ' && s[1] == ' '
	switch {
	case s == "":
		return 0, false, nil
	case s == `\t` || s == "tab":
		return '\t', false, nil
	case (len(s) == 1 || spaced) && s[0] < 0x80 && !strings.ContainsAny(s, "\x00\"\r\n"):
		return s[0], spaced, nil
	}
	return 0, false, usagef(`%q cannot be a delimiter: give one ASCII character other than a quote or a line ending, perhaps with a space after it, or "tab"`, s)
}

// Dialect is all that is needed to tell where a record ends.
type Dialect struct {
	Format Format
	// Delimiter matters because a quote opens only at the start of a field.
	// When it is 0, any of the usual delimiters starts one.
	Delimiter byte
	// Spaced says that spaces at the start of a field are no part of it.
	Spaced  bool
	Quoting Quoting
}

// RecordLen returns the length of the first whole record in b, with its line
// ending, or 0 if b holds only part of one. It takes a run apart again.
func (d Dialect) RecordLen(b []byte) int {
	s := d.scanner()
	return d.split(&s, b)
}

func (d Dialect) scanner() scanner {
	return scanner{table: d.Format.Tabular(), syntax: syntax{d.Delimiter, d.Spaced, d.Quoting}}
}

// IsPlain reports whether it is plain to see that each of some whole lines is a record.
func (d Dialect) IsPlain(lines []byte) bool {
	if d.Format == JSONL {
		return nesting(lines) <= 0
	}
	return !d.Format.Tabular() || d.Quoting == None ||
		bytes.IndexByte(lines, '"') < 0 && (d.Quoting != Backslash || bytes.IndexByte(lines, '\\') < 0)
}

// MayBeUnquoted reports whether a Reader may yet find that the table has no
// quoting, and return rows in which a quote stays open.
func (d Dialect) MayBeUnquoted() bool { return d.Format == TSV && d.Quoting == Unsettled }

// Output returns the dialect of a worker's output, if its input has d and it prints f.
func (d Dialect) Output(f Format) Dialect {
	switch {
	case f == "" || f == d.Format:
		return d
	case f == TSV && !d.Format.Tabular():
		return Dialect{Format: TSV, Delimiter: '\t', Quoting: None} // as nearly all programs write it
	case f == TSV:
		return Dialect{Format: TSV, Delimiter: '\t'}
	}
	return Dialect{Format: f}
}

// Of returns the dialect that takes apart a run of count whole records.
func (d Dialect) Of(run []byte, count int) Dialect {
	if d.MayBeUnquoted() && countLines(run) == count {
		d.Quoting = None
	}
	return d
}
