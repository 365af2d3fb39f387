package format

import (
	"bytes"
	"io"
	"os"
	"sync/atomic"
)

// A Reader returns the records of one or more files, in place in its buffer.
// It belongs to one goroutine, except that any may call Progress.
type Reader struct {
	window
	options   Options
	keys      keyFinder
	missing   *missingParts
	unchosen  bool     // the format is Lines for want of another
	first     *layout  // of the first table that had a row
	paths     []string // not yet opened
	total     int64
	bytesRead atomic.Int64
	failed    error // final

	// The current file.
	file    *os.File
	decoder *decoder
	fileState

	// The current record.
	record   []byte
	line     int64
	oversize bool // it is still unread, and record is nil

	flaw    string // why the next record is bad, once it is judged
	scratch []byte
}

// fileState is what a Reader knows of the current file.
type fileState struct {
	name     string
	nextLine int64     // of the first unread byte
	unopened bool      // its line endings are not yet known
	live     bool      // to read may be to wait, so it is judged on what has arrived
	suspects [256]bool // the first bytes of rows that may be no records
	guarded  bool      // a plain line's key may be in doubt

	// For a table.
	layout    *layout
	rivals    []syntax // the other ways of quoting that are left
	mayBeBare bool     // the last of them has no quoting
	dataLine  int64    // the empty rows above this have data below
	version1State

	// For lines that have a key, and whose format nobody chose.
	unchecked bool
	firstLine []byte
	twin      byte // they are a table too, with this delimiter
}

// Next returns the next record with its line ending, valid until the next call
// of Next or NextRun. A [*RecordError] refuses one record, and the next call
// goes on after it. Any other error is final; io.EOF follows the last record.
func (r *Reader) Next() ([]byte, error) {
	if r.start >= r.plainEnd || r.failed != nil {
		return r.nextWithCare()
	}
	plain := r.buf[r.start:r.plainEnd]
	line := plain[:bytes.IndexByte(plain, '\n')+1]
	if r.suspects[line[0]] && r.mayBePadding(line) || r.guarded && !r.keyIsSafe(line) {
		return r.nextWithCare()
	}
	r.record = r.take(len(line))
	r.line, r.keys.plain = r.nextLine, r.table && !r.spaced
	r.nextLine++
	return r.record, nil
}

// findPlain looks ahead for lines that need no scanner.
func (r *Reader) findPlain() {
	ahead := r.inSight()
	if r.table && r.quoting != None {
		ahead, _, _ = bytes.Cut(ahead, []byte{'"'})
	}
	if r.quoting == Backslash {
		ahead, _, _ = bytes.Cut(ahead, []byte{'\\'})
	}
	if r.bareCR {
		endWithLF(ahead)
	}
	r.plainEnd = r.start + bytes.LastIndexByte(ahead, '\n') + 1
}

func (r *Reader) nextWithCare() ([]byte, error) {
	var n int
	if r.failed == nil && !r.oversize && !r.unopened {
		n = r.peek() // which mostly spares two calls
	}
	if n == 0 || r.padding {
		var err error
		n, err = r.await()
		if err != nil {
			return nil, err
		}
	}
	k := &r.keys
	reason, nonFinite := r.flaw, false
	if k.format == JSONL {
		reason, nonFinite = jsonFault(r.unread()[:n], &r.scratch)
	}
	quoted := r.quoted || r.quoting == bare && bytes.IndexByte(r.unread()[:n], '"') >= 0
	k.syntax, k.plain, k.nonFinite = r.syntax, r.table && !quoted && !r.spaced, nonFinite
	r.line, r.flaw = r.nextLine, ""
	r.record = r.consume(n)
	if reason != "" {
		return nil, r.Refuse(reason)
	}
	if len(r.missing.titles) > 0 {
		r.failed = r.noteParts()
	} else if r.start >= r.plainEnd && !quoted && !r.unchecked && r.options.Format != JSONL {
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
	if r.options.Format == Lines && !r.unchecked && !r.guarded && !r.bareCR {
		more := countLines(r.take(r.wholeLines(size - len(first))))
		r.nextLine += int64(more)
		count += more
	} else {
		count += r.takePlain(start + size)
		count += r.takeSound(start + size)
	}
	r.record = r.buf[start:r.start:r.start]
	return r.record, count, nil
}

// takePlain consumes and counts the plain rows that end by buf[end].
func (r *Reader) takePlain(end int) (count int) {
	plain, taken := r.buf[r.start:max(r.start, min(r.plainEnd, end))], 0
	for taken < len(plain) {
		line := plain[taken:]
		line = line[:bytes.IndexByte(line, '\n')+1]
		if len(line) == 0 || r.suspects[line[0]] && r.mayBePadding(line) || r.guarded && !r.keyIsSafe(line) {
			break
		}
		taken, count = taken+len(line), count+1
	}
	if count > 0 {
		r.take(taken)
		r.nextLine += int64(count)
	}
	return count
}

// takeSound is takePlain for any records that are not bad.
func (r *Reader) takeSound(end int) (count int) {
	for n := r.peek(); n > 0 && r.start+n <= end; n = r.peek() {
		record := r.unread()[:n]
		if r.flaw != "" || r.padding {
			break
		}
		if r.options.Format == JSONL {
			if fault, _ := jsonFault(record, &r.scratch); fault != "" {
				break
			}
		}
		r.consume(n)
		count++
	}
	return count
}

// Ready reports whether the next record has already arrived. When it has not,
// Next must read and may wait, so the caller should flush what it holds.
// The current record stays valid.
func (r *Reader) Ready() bool {
	if r.oversize || r.unopened {
		return false
	}
	for n := r.peek(); n > 0; n = r.peek() {
		if !r.padding {
			return true
		}
		r.consume(n)
	}
	return false
}

// Wait reads until Next has something to return. It ends the current record.
func (r *Reader) Wait() {
	if r.unopened {
		r.openText()
	}
	for !r.Ready() && !r.oversize && r.failed == nil && !r.spent() {
		r.fillLines()
	}
}

// Key returns the value of the current record's key, without quotes or escapes.
// It is valid as long as the record, and must not be changed.
func (r *Reader) Key() []byte { return r.keys.find(r.record) }

// SeveralColumns reports whether every key is made of several columns or fields.
func (r *Reader) SeveralColumns() bool {
	return len(r.keys.key.parts) > 1 && r.options.Format != JSONL && !r.Empty()
}

// Position returns the file and line on which the current record starts.
func (r *Reader) Position() (file string, line int64) { return r.name, r.line }

// Refuse returns the error for a current record that the caller cannot use.
func (r *Reader) Refuse(reason string) *RecordError {
	return &RecordError{File: r.name, Line: r.line, Reason: reason}
}

// Reject writes the current record to w as it was typed, whether Next returned
// or refused it. An oversize record streams through in many writes, so that it
// needs no more memory than the limit.
func (r *Reader) Reject(w io.Writer) error {
	if !r.oversize {
		_, err := w.Write(r.record)
		return err
	}
	r.failed = r.spill(w)
	return r.failed
}

// Dialect returns the options' dialect, with the delimiter that the Reader settled on.
func (r *Reader) Dialect() Dialect {
	d := Dialect{r.options.Format, r.options.Delimiter, r.options.Spaced, r.options.Quoting}
	if r.first != nil {
		d.Delimiter, d.Spaced = r.first.delimiter, r.first.spaced
	}
	return d
}

// Progress returns the bytes read so far and the size of all the input, both
// before decompression. The size is -1 when there is a pipe among the files.
func (r *Reader) Progress() (read, size int64) { return r.bytesRead.Load(), r.total }
