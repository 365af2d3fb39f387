package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// A Reader returns the records of one or more files, in place in its buffer.
// It belongs to one goroutine, except that any may call Progress.
type Reader struct {
	window
	options   Options
	keys      keyFinder
	layout    *layout  // of the first table that had a row
	paths     []string // not yet opened
	total     int64
	bytesRead atomic.Int64
	failed    error // final

	// The current file.
	name       string
	file       *os.File
	decoder    *decoder
	nextLine   int64 // of the first unread byte
	toSkip     int   // lines of Options.SkipRows still to drop
	titleWatch int   // rows that may yet show the header to be a title

	// The current record.
	record    []byte
	line      int64
	hasQuotes bool
	oversize  bool // it is still unread, and record is nil
}

// Next returns the next record with its line ending, valid until the next call
// of Next or NextRun. A [*RecordError] refuses one record, and the next call
// goes on after it. Any other error is final; io.EOF follows the last record.
func (r *Reader) Next() ([]byte, error) {
	if r.start >= r.plainEnd || r.buf[r.start] <= ' ' || r.failed != nil {
		return r.nextWithCare()
	}
	r.record = r.take(bytes.IndexByte(r.buf[r.start:r.plainEnd], '\n') + 1)
	r.line, r.hasQuotes = r.nextLine, false
	r.nextLine++
	return r.record, nil
}

// findPlain looks ahead for lines that are records unless they are blank.
func (r *Reader) findPlain() {
	ahead := r.buf[r.start:min(r.end, r.start+r.limit)]
	if r.table {
		ahead, _, _ = bytes.Cut(ahead, []byte{'"'})
	}
	r.plainEnd = r.start + bytes.LastIndexByte(ahead, '\n') + 1
}

func (r *Reader) nextWithCare() ([]byte, error) {
	n, err := r.await()
	if err != nil {
		return nil, err
	}
	reason := r.fault(r.unread()[:n])
	r.line, r.hasQuotes = r.nextLine, r.quoted
	r.record = r.consume(n)
	if reason != "" {
		return nil, r.Refuse(reason)
	}
	if r.titleWatch > 0 {
		if r.failed = r.watchForTitle(); r.failed != nil {
			return nil, r.failed
		}
	} else if r.start >= r.plainEnd && !r.hasQuotes && r.options.Format != JSONL {
		r.findPlain()
	}
	return r.record, nil
}

// NextRun is Next for a run of adjacent records, which it counts: the next
// one, and as many more as have arrived and fit in size bytes in all. After it
// Position gives the run's first line, and Key has no meaning.
func (r *Reader) NextRun(size int) (run []byte, count int, err error) {
	first, err := r.Next()
	if err != nil {
		return nil, 0, err
	}
	start := r.start - len(first)
	count = 1
	if r.options.Format == Lines {
		more := countLines(r.take(r.wholeLines(size - len(first))))
		r.nextLine += int64(more)
		count += more
	} else if r.titleWatch == 0 {
		for n := r.peek(); n > 0 && r.start+n-start <= size; n = r.peek() {
			if record := r.unread()[:n]; r.blank(record) || r.fault(record) != "" {
				break
			}
			r.consume(n)
			count++
		}
	}
	r.record = r.buf[start:r.start:r.start]
	return r.record, count, nil
}

// Ready reports whether the next record has already arrived. When it has not,
// Next must read and may wait, so the caller should flush what it holds.
// The current record stays valid.
func (r *Reader) Ready() bool {
	if r.oversize || r.toSkip > 0 {
		return false
	}
	for n := r.peek(); n > 0; n = r.peek() {
		if !r.blank(r.unread()[:n]) {
			return true
		}
		r.consume(n)
	}
	return false
}

// Key returns the value of the current record's key in UTF-8, without quotes or
// escapes. It is valid as long as the record, and must not be changed.
func (r *Reader) Key() []byte {
	return r.keys.find(chomp(r.record), r.delimiter, r.hasQuotes)
}

// Position returns the file and line on which the current record starts.
func (r *Reader) Position() (file string, line int64) { return r.name, r.line }

// Refuse returns the error for a current record that the caller cannot use.
func (r *Reader) Refuse(reason string) *RecordError {
	return &RecordError{File: r.name, Line: r.line, Reason: reason}
}

// Reject writes the current record to w as it was typed, whether Next returned
// or refused it. An oversize record streams through in many writes, so that it
// needs no more memory than the limit. An error is final.
func (r *Reader) Reject(w io.Writer) error {
	if r.failed == nil {
		if r.oversize {
			r.failed = r.spill(w)
		} else {
			_, r.failed = w.Write(r.record)
		}
	}
	return r.failed
}

// Dialect returns the format and delimiter that the Reader settled on.
func (r *Reader) Dialect() Dialect { return Dialect{r.options.Format, r.delimiter} }

// Progress returns the bytes read so far and the size of all the input, both
// before decompression. The size is -1 when there is a pipe among the files.
func (r *Reader) Progress() (read, size int64) { return r.bytesRead.Load(), r.total }

// await returns the length of the next record, going on to the next file if need be.
func (r *Reader) await() (int, error) {
	if r.oversize && r.failed == nil {
		r.failed = r.spill(io.Discard)
	}
	for r.failed == nil {
		n, err := r.awaitInFile()
		switch {
		case err == nil || r.oversize:
			return n, err
		case errors.Is(err, io.EOF) && len(r.paths) > 0:
			r.failed = r.openNext()
		default:
			r.failed = err
		}
	}
	return 0, r.failed
}

func (r *Reader) awaitInFile() (int, error) {
	if r.toSkip > 0 {
		r.skipRows()
	}
	for {
		n := r.peek()
		switch {
		case n > 0 && r.blank(r.unread()[:n]):
			r.consume(n)
		case n > 0:
			return n, nil
		case len(r.unread()) > r.limit:
			return 0, r.refuseOversize()
		case r.err == nil:
			r.fillLines()
		case !errors.Is(r.err, io.EOF):
			return 0, r.readError()
		case r.inQuotes:
			r.cutUnclosed(r.unread())
		default:
			return 0, io.EOF
		}
	}
}

// fillLines is fill that ends the last line, if the file did not. A failed
// read ends nothing: half a line from a truncated archive is not a record.
func (r *Reader) fillLines() {
	r.fill()
	if errors.Is(r.err, io.EOF) && r.end > r.start && r.buf[r.end-1] != '\n' {
		r.makeRoom()
		r.buf[r.end] = '\n'
		r.end++
	}
}

func (r *Reader) readError() error {
	return fmt.Errorf("%s:%d: %w", r.name, r.nextLine+int64(countLines(r.unread())), r.err)
}

// skipRows counts plain lines, because a title obeys no rules of quoting.
func (r *Reader) skipRows() {
	for r.toSkip > 0 {
		if i := bytes.IndexByte(r.unread(), '\n'); i >= 0 {
			r.consume(i + 1)
			r.toSkip--
			continue
		}
		r.start = r.end
		if r.err != nil {
			r.toSkip = 0
			return
		}
		r.fillLines()
	}
}

func (r *Reader) consume(n int) []byte {
	if r.quoted {
		r.nextLine += int64(countLines(r.unread()[:n-1]))
	}
	r.nextLine++
	return r.take(n)
}

// blank reports whether a line holds no record.
func (r *Reader) blank(line []byte) bool {
	if line[0] > ' ' || r.options.Format == Lines {
		return false
	}
	for _, c := range chomp(line) {
		if c != ' ' && c != '\t' && c != '\r' || c == r.delimiter {
			return false
		}
	}
	return true
}

// fault says what is wrong with the record just scanned, if anything.
func (r *Reader) fault(record []byte) string {
	switch {
	case r.unclosed:
		line := r.nextLine + int64(countLines(record)) - 1
		return fmt.Sprintf("unclosed quote: the field that opens on line %d has no proper closing quote", line)
	case r.stray && r.layout != nil:
		// Stray quotes are harmless as long as the columns still line up.
		if n := countFields(chomp(record), r.delimiter); n != len(r.layout.names) {
			return fmt.Sprintf("a stray quote leaves %d columns instead of %d; put quotes right next to the delimiters, and double those between",
				n, len(r.layout.names))
		}
	case r.options.Format == JSONL:
		return jsonFault(record)
	}
	return ""
}

func (r *Reader) refuseOversize() error {
	r.record, r.line, r.oversize = nil, r.nextLine, true
	reason := "the record is over the limit of " + humanize.IBytes(uint64(r.limit))
	if r.inQuotes {
		reason += "; it may have an unclosed quote"
	}
	return r.Refuse(reason)
}

// spill copies the oversize record to w and leaves the window after it.
func (r *Reader) spill(w io.Writer) error {
	r.oversize, r.strict = false, false
	defer func() { r.strict = true }()
	for {
		n := r.scan(r.unread())
		whole := n > 0 || errors.Is(r.err, io.EOF)
		if n == 0 && whole {
			n = len(r.unread())
		} else if n == 0 {
			n = max(0, r.pos-1) // the scanner looks back by one byte
		}
		piece := r.unread()[:n]
		r.nextLine += int64(countLines(piece))
		if _, err := w.Write(piece); err != nil {
			return err
		}
		if whole {
			r.take(n)
			return nil
		}
		r.start += n
		r.pos -= n
		if r.err != nil {
			return r.readError()
		}
		r.fillLines()
	}
}
