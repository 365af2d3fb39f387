package format

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

// keylessRecords is how many records may all lack a part of the key. An event log may
// have many without it, and a typing error should still show within a second.
const keylessRecords = 100_000

// missingParts are the parts of --key and --sort-by that no record has had so far. A
// table has none, since its header vouches for them.
type missingParts struct {
	titles  []string
	records int
}

func (p *part) title(s *selector) string { return fmt.Sprintf("%s %q", s.flag, p.text) }

func (k *keyFinder) allMissing() *missingParts {
	m := new(missingParts)
	for _, s := range []*selector{&k.key, &k.order} {
		for i := 0; i < len(s.parts) && !k.format.Tabular(); i++ {
			m.titles = append(m.titles, s.parts[i].title(s))
		}
	}
	return m
}

// noteParts looks for the missing parts in the current record.
func (r *Reader) noteParts() error {
	m, k := r.missing, &r.keys
	for _, s := range []*selector{&k.key, &k.order} {
		record, parts := k.prepare(r.record, s)
		for i := range s.parts {
			var v gjson.Result
			if k.format == JSONL {
				lookUp(record, &s.parts[i], &v)
			}
			if len(parts) < len(s.parts) || v.Exists() || k.format == Lines && len(k.value(record, &parts[i])) > 0 {
				m.titles = slices.DeleteFunc(m.titles, func(title string) bool { return title == s.parts[i].title(s) })
			}
		}
	}
	m.records++
	if m.records < keylessRecords {
		return nil
	}
	return r.MissingKey()
}

// Continue has r look only for what the records of other have lacked. Both then belong to one goroutine.
func (r *Reader) Continue(other *Reader) { r.missing = other.missing }

// MissingKey returns an error if there have been records, and some part of the key or the
// order has been in none of them. Call it at the end of the input.
func (r *Reader) MissingKey() error {
	m := r.missing
	switch {
	case m.records == 0 || len(m.titles) == 0:
		return nil
	case r.options.Format == Lines:
		return usagef("none of %d lines has a field for %s; fields lie between spaces, and for columns, set --format csv or tsv", m.records, m.titles[0])
	}
	return usagef("none of %d records has %s; a path's letter case counts", m.records, m.titles[0])
}

// checkLines stops at lines that are plainly a table, when nobody chose a format and the
// key would be another in the table. It needs two lines, and a pipe's first does not wait.
func (r *Reader) checkLines() (known bool) {
	s := r.survey()
	s.final = s.final || len(s.text) > lookahead
	s.text = slices.Concat(r.firstLine, s.text[:min(len(s.text), lookahead)])
	lines := s.lines(0, 0)
	if s.starved {
		return false
	}
	if len(lines) < 2 && !s.final {
		if len(lines) == 1 && lines[0].start == 0 {
			r.firstLine = s.text[:lines[0].end]
		}
		return true
	}
	r.unchecked, s.final = false, true
	for _, d := range usualDelimiters {
		rows := s.rows(syntax{delimiter: d}, 0, 1)
		if len(rows) < 2 {
			continue
		}
		// A title or a few ragged rows change nothing. But one mark in a line of several words
		// is punctuation, as in a log's 12:00:00,123.
		fields := rows[len(rows)/2].fields
		tabular := func(r row) bool {
			spaces := bytes.Count(r.text, []byte{' '}) - bytes.Count(r.text, []byte{d, ' '})
			return r.fields == fields && (d == '\t' || fields > spaces)
		}
		if alike := countWith(rows, fields); fields == 1 || alike < 2 || 3*alike < 2*len(rows) || !slices.ContainsFunc(rows, tabular) {
			continue
		}
		r.twin, r.guarded = d, true
		if slices.ContainsFunc(rows, func(row row) bool { return !r.keyIsSafe(row.text) }) {
			r.failed = r.tableError()
			break
		}
	}
	return true
}

// keyIsSafe reports whether a plain line's key is beyond doubt.
func (r *Reader) keyIsSafe(line []byte) bool {
	if r.table {
		return bytes.Count(line, []byte{r.delimiter}) < r.layout.width
	}
	line = chomp(line)
	for _, parts := range [...][]part{r.keys.key.parts, r.keys.order.parts} {
		for i := range parts {
			if !bytes.Equal(blankSeparated(line, parts[i].index), plainColumn(line, r.twin, parts[i].index)) {
				return false
			}
		}
	}
	return true
}

func (r *Reader) tableError() error {
	format := CSV
	if r.twin == '\t' {
		format = TSV
	}
	return usagef("%s:%d: this looks like a table with %q between its columns, and --key %s counts fields between spaces; choose with --format %s or --format lines",
		r.name, r.nextLine, r.twin, r.options.Key, format)
}
