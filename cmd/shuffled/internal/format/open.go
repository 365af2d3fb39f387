package format

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/stdio"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Validate reports options that no input could satisfy. With an empty Format
// it checks only what holds for every format.
func (o Options) Validate() error {
	switch o.Format {
	case "", CSV, TSV, JSONL, Lines:
	default:
		return usagef("unknown format %q: use lines, csv, tsv or jsonl", o.Format)
	}
	switch {
	case o.Header && o.NoHeader:
		return usagef("--header and --no-header contradict each other")
	case o.SkipRows < 0:
		return usagef("--skip-rows cannot be negative")
	case o.Format != "" && !o.Format.Tabular() && (o.Delimiter != 0 || o.NoHeader):
		return usagef("--delimiter and --no-header are for tables, but the format is %s; set --format csv or tsv", o.Format)
	case o.Format != "" && !o.Format.Tabular() && (o.Quoting != Unsettled || o.Header):
		return usagef("--header, like --quoting, is for tables, but the format is %s; set --format csv or tsv", o.Format)
	case o.Delimiter == '\\' && o.Quoting == Backslash:
		return usagef("a backslash cannot be both the --delimiter and the --quoting")
	}
	return cmp.Or(newSelector(keyFlag, o.Key).check(o), newSelector(sortFlag, o.SortBy).check(o))
}

// Open returns a Reader of the files in turn, or of standard input if there
// are none. It waits for the first two rows of a table, and for nothing else. Every
// regular file is tried at once, so that a missing file or a differing header
// is reported before any record is sent.
func Open(paths []string, o Options) (*Reader, error) {
	if len(paths) == 0 {
		paths = []string{Stdin}
	}
	r, err := newReader(paths, o, bufferSize)
	if err != nil {
		return nil, err
	}
	var regular []bool
	if r.total, regular, err = measure(paths); err != nil {
		return nil, err
	}
	r.paths = paths
	// An empty file has no header to offer.
	for err == nil && len(r.paths) > 0 && (r.src == nil || r.Empty()) {
		err = r.openNext()
	}
	if err == nil {
		err = r.checkStart()
	}
	for i := len(paths) - len(r.paths); err == nil && i < len(paths); i++ {
		if regular[i] {
			err = r.checkLater(paths[i])
		}
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// NewReader is Open for one stream, which it leaves open. The name stands in
// errors, and its extension gives the default format.
func NewReader(name string, src io.Reader, o Options) (*Reader, error) {
	r, err := newReader([]string{name}, o, bufferSize)
	if err != nil {
		return nil, err
	}
	if err := r.begin(name, src, true); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func newReader(paths []string, o Options, bufSize int) (r *Reader, err error) {
	chosen := o.Format != ""
	if !chosen {
		if o.Format, err = OfFiles(paths); err != nil {
			return nil, err
		}
	}
	if err := o.Validate(); err != nil {
		return nil, err
	}
	if o.Version1 && o.Format == TSV {
		o.Delimiter = cmp.Or(o.Delimiter, '\t')
	}
	r = &Reader{options: o, total: -1, keys: newKeyFinder(o), unchosen: !chosen && o.Format == Lines}
	r.scanner = r.Dialect().scanner()
	r.missing = r.keys.allMissing()
	r.buf = make([]byte, bufSize)
	r.limit = cmp.Or(o.MaxRecord, DefaultMaxRecord)
	return r, nil
}

// Size returns the size of all the files, or -1 if there is a pipe among them.
func Size(paths []string) (int64, error) {
	total, _, err := measure(paths)
	return total, err
}

// measure is Size, and says which paths are regular files: only those can be opened twice.
func measure(paths []string) (total int64, regular []bool, err error) {
	regular = make([]bool, len(paths))
	known := true
	for i, path := range paths {
		var info os.FileInfo
		if path == Stdin {
			info, err = os.Stdin.Stat()
		} else {
			info, err = os.Stat(path)
		}
		if err != nil {
			return 0, nil, cannotRead(path, err)
		}
		if info.IsDir() {
			return 0, nil, cannotRead(path, errors.New("it is a directory"))
		}
		regular[i] = path != Stdin && info.Mode().IsRegular()
		known = known && info.Mode().IsRegular()
		total += info.Size()
	}
	if !known {
		total = -1
	}
	return total, regular, nil
}

func cannotRead(path string, err error) error {
	if e, ok := errors.AsType[*os.PathError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}

// checkLater checks that a later file opens and has the same header.
func (r *Reader) checkLater(path string) error {
	trial, err := newReader(nil, r.options, 4<<10)
	if err != nil {
		return err
	}
	defer trial.Close()
	trial.paths, trial.first = []string{path}, r.first
	trial.unchosen = r.unchosen
	if err := trial.openNext(); err != nil {
		return err
	}
	return trial.checkStart()
}

func (r *Reader) openNext() error {
	r.Close()
	path := r.paths[0]
	r.paths = r.paths[1:]
	if path == Stdin {
		return r.begin("standard input", stdio.Of(os.Stdin), isLive(os.Stdin))
	}
	f, err := os.Open(path)
	if err != nil {
		return cannotRead(path, err)
	}
	r.file = f
	return r.begin(path, f, isLive(f))
}

func isLive(f *os.File) bool {
	info, err := f.Stat()
	return err != nil || !info.Mode().IsRegular()
}

func (r *Reader) begin(name string, src io.Reader, live bool) error {
	r.decoder = &decoder{name: name, raw: countingReader{src, &r.bytesRead}}
	o := r.options
	r.window = window{src: r.decoder, buf: r.buf, limit: r.limit}
	r.scanner = scanner{table: o.Format.Tabular(), syntax: syntax{o.Delimiter, o.Spaced, o.Quoting}, strict: true}
	r.fileState = fileState{name: name, nextLine: 1, unopened: true, live: live, unchecked: r.unchosen && o.Key != ""}
	if o.Version1 {
		r.firstEnding = "\n" // with which that release ended a last line
	}
	if r.table {
		return r.readLayout()
	}
	r.markSuspects()
	return nil
}

// checkStart finds at once whatever is wrong with the start of a regular file that is no table.
func (r *Reader) checkStart() error {
	if !r.live && !r.table {
		r.Wait()
	}
	return r.failed
}

// Close releases the current file. Standard input stays open.
func (r *Reader) Close() {
	if r.decoder != nil {
		r.decoder.close()
	}
	if r.file != nil {
		_ = r.file.Close() // nothing was written, so nothing can be lost
	}
	r.decoder, r.file = nil, nil
}
