// Package format finds records and their keys in files and streams of lines,
// CSV, TSV and JSON Lines, and whole answers in the output of a worker.
//
// It owns decompression, text encodings, headers and the errors that name a
// file and a line. It never rewrites a record: what it returns is what was
// typed, but that every record ends in a newline. Hashing keys, routing, and
// deciding whether a bad record ends the job are left to the caller.
//
// A table is read by one rule. Its start rules out all layouts but one (header.go,
// delimiter.go), except for ways of quoting that no row has yet told apart (rivals.go).
// Reading goes on while those agree, and stops with the name of a flag when they differ.
package format

import (
	"fmt"
	"path/filepath"
	"strings"
)

// DefaultMaxRecord bounds a record or an answer, with its line ending, when
// the caller sets no limit.
const DefaultMaxRecord = 16 << 20

// Format names a way of writing records. The empty Format is not yet decided.
type Format string

// The formats, spelt as on the command line.
const (
	Lines Format = "lines"
	CSV   Format = "csv"
	TSV   Format = "tsv"
	JSONL Format = "jsonl"
	// Raw is only for output, and has no records.
	Raw Format = "raw"
)

// Tabular reports whether records have columns, quoting and usually a header.
func (f Format) Tabular() bool { return f == CSV || f == TSV }

// Ext returns the extension of a file of this format, with its dot. Lines have none.
func (f Format) Ext() string {
	if f == Lines || f == "" {
		return ""
	}
	return "." + string(f)
}

// OfFiles returns the format that the extensions of paths agree on, looking
// past a compression suffix. An unknown extension means Lines, as does no file
// at all. Standard input has no say when it stands among files.
func OfFiles(paths []string) (Format, error) {
	found, first := Lines, ""
	for _, path := range paths {
		switch f := ofFile(path); {
		case path == Stdin:
		case first == "":
			found, first = f, path
		case f != found:
			return "", usagef("by their extensions, %s is %s but %s is %s; a job has one format, so set --format", first, found, path, f)
		}
	}
	return found, nil
}

// OfOutput returns the format that the name of an output says, if it says one.
func OfOutput(path string) Format {
	switch f := ofFile(path); {
	case strings.EqualFold(filepath.Ext(path), ".json"):
		return JSONL
	case f != Lines:
		return f
	}
	return ""
}

func ofFile(path string) Format {
	if namedCompressed(path) {
		path = strings.TrimSuffix(path, filepath.Ext(path))
	}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".csv":
		return CSV
	case ".tsv", ".tab":
		return TSV
	case ".jsonl", ".ndjson":
		return JSONL
	}
	return Lines
}

func namedCompressed(path string) bool {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".gz", ".gzip", ".zst", ".zstd":
		return true
	}
	return false
}

// Options says how to read records. The zero value reads by file extension.
type Options struct {
	// Format, when empty, comes from the files' extensions.
	Format Format
	// Key is a column's name or number, a JSON path, or the number of a
	// blank-separated field, or several of those with commas between. When it
	// is empty the key is the whole record.
	Key string
	// SortBy is like Key, and each of its parts may end in :n, :r or :nr.
	SortBy string
	// Delimiter separates columns. When it is 0, it is whatever the start of the file shows.
	Delimiter byte
	// Spaced and Quoting are as in a [Dialect].
	Spaced  bool
	Quoting Quoting
	// Header and NoHeader say that a table's first row is its header, or is a record.
	Header, NoHeader bool
	// SkipRows is the number of lines to drop from the top of each file.
	SkipRows int
	// MaxRecord is the size of the largest record, with its line ending.
	MaxRecord int
	// Version1 finds the records that a journal of that version has numbered, or fails where they
	// are in doubt. Empty rows and repeated headers are among them.
	Version1 bool
}

// A RecordError reports one malformed or oversize record. It is the only error
// after which a Reader goes on; [Reader.Reject] writes the record out.
type RecordError struct {
	File   string
	Line   int64 // where the record starts, from 1
	Reason string
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Reason)
}

// A UsageError says that the options do not fit the input, as when a column
// is missing. Its text names the flag that settles the matter.
type UsageError struct{ text string }

func (e *UsageError) Error() string { return e.text }

func usagef(format string, args ...any) error {
	return &UsageError{fmt.Sprintf(format, args...)}
}
