package format

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/unicode/norm"
)

// watchedRecords is how many records may all lack a key before the user is told.
const watchedRecords = 1000

// A keyWatch looks at the first records of the input for signs that the key is
// not what the user meant. The keys stay as they are.
type keyWatch struct {
	left, seen int
	missing    []string          // the flags and parts that no record has had so far
	spellings  map[uint64]uint64 // hashes of keys, by those of their tidy forms

	// For lines whose format nobody chose.
	unchosen bool
	counts   [256]int // the first line's unquoted bytes
	even     []byte   // the delimiters of which every line has had as many
	shifted  bool     // spaces or empty values made a field differ from the column between tabs
}

func (p *part) title(s *selector) string { return fmt.Sprintf("%s %q", s.flag, p.text) }

// watchKey looks at the current record.
func (r *Reader) watchKey() {
	w, k := &r.watch, &r.keys
	for _, s := range []*selector{&k.key, &k.order} {
		if len(s.parts) == 0 || w.seen > 0 && len(w.missing) == 0 {
			continue
		}
		record, parts := k.prepare(r.record, s)
		for i := range s.parts {
			title := s.parts[i].title(s)
			if len(parts) < len(s.parts) || len(k.value(record, &parts[i])) > 0 {
				w.missing = slices.DeleteFunc(w.missing, func(m string) bool { return m == title })
			} else if w.seen == 0 {
				w.missing = append(w.missing, title)
			}
		}
	}
	if w.unchosen && len(k.key.parts) > 0 {
		w.watchLine(chomp(r.record), k.key.parts[0].index)
	}
	if len(k.key.parts) > 0 {
		r.watchSpelling(k.find(r.record))
	}
	w.seen++
	if w.left--; w.left == 0 {
		r.judgeKeys()
	}
}

// watchSpelling warns of two keys that look the same.
func (r *Reader) watchSpelling(key []byte) {
	w, exact := &r.watch, xxhash.Sum64(key)
	tidy := xxhash.Sum64(norm.NFC.Bytes(bytes.TrimSpace(key)))
	if w.spellings == nil {
		w.spellings = map[uint64]uint64{}
	}
	if earlier, found := w.spellings[tidy]; found && earlier != exact {
		r.warnf(r.line, "the key %+.80q differs from an earlier one only in the spaces around it or in how its accents are encoded, "+
			"and counts as another; if they are one, tidy them with --map", key)
	}
	w.spellings[tidy] = exact
}

func (w *keyWatch) watchLine(line []byte, index int) {
	if len(line) == 0 || w.seen > 0 && len(w.even) == 0 {
		return
	}
	counts := syntax{}.countUnquoted(line)
	if w.seen == 0 {
		w.counts, w.even = counts, syntax{}.delimitersIn(line)
		// One mark in a line of several words is punctuation, as in a log's 12:00:00,123.
		w.even = slices.DeleteFunc(w.even, func(d byte) bool { return d != '\t' && counts[d] < counts[' '] && !isProse(line, d) })
	}
	w.even = slices.DeleteFunc(w.even, func(d byte) bool { return counts[d] != w.counts[d] })
	w.shifted = w.shifted || !bytes.Equal(blankSeparated(line, index), plainColumn(line, '\t', index))
}

// judgeKeys ends the watch, and says what it has found.
func (r *Reader) judgeKeys() {
	w := &r.watch
	if w.left = 0; w.seen == 0 {
		return
	}
	records := "no record"
	if w.seen == watchedRecords {
		records = fmt.Sprintf("none of the first %d records", w.seen)
	}
	switch even := slices.DeleteFunc(w.even, func(d byte) bool { return d == '\t' && !w.shifted }); {
	case len(even) > 0 && w.seen > 1:
		format := CSV
		if even[0] == '\t' {
			format = TSV
		}
		r.warnf(0, "this looks like a table with %q between its columns, but --key %s counts fields between spaces; "+
			"use --format %s, or if that is meant, --format lines", even[0], r.options.Key, format)
	case len(w.missing) == 0:
	case r.options.Format == Lines:
		r.warnf(0, "%s has a field for %s, so it tells none apart; fields lie between spaces, and for columns, set --format csv or tsv", records, w.missing[0])
	default:
		r.warnf(0, "%s has a value for %s, so it tells none apart", records, w.missing[0])
	}
	*w = keyWatch{}
}

// watchValue warns of a key that equal values may not share.
func (r *Reader) watchValue() {
	k := &r.keys
	if k.spelt {
		k.spelt = false
		r.warnf(r.line, "the key is an array or object, which counts as its text, so equal values that are spelt differently "+
			"go to different workers; name its members instead, as in --key k.0,k.1")
	}
	if k.syntax.quoting != provedNone {
		return
	}
	for _, p := range k.key.parts {
		if _, quoted := withinQuotes(k.syntax.field(chompRow(r.record), p.index)); quoted {
			r.warnf(r.line, "this file has no quoting, yet the key loses the quotes around it; to keep them, use --quoting none")
		}
	}
}
