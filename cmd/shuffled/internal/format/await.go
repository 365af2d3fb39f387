package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
)

// await returns the length of the next record, going on to the next file if need be.
func (r *Reader) await() (int, error) {
	if r.oversize && r.failed == nil {
		r.failed = r.spill(io.Discard)
	}
	for r.failed == nil {
		n, err := r.awaitInFile()
		if err == nil || r.oversize {
			return n, err
		}
		if errors.Is(err, io.EOF) && len(r.paths) > 0 {
			err = r.openNext()
		}
		r.failed = err
	}
	return 0, r.failed
}

func (r *Reader) awaitInFile() (int, error) {
	if r.unopened {
		r.openText()
	}
	for {
		n := r.peek()
		switch {
		case r.failed != nil:
			return 0, r.failed
		case n > 0 && r.padding:
			r.consume(n)
		case n > 0:
			return n, nil
		case len(r.unread()) > r.limit && r.mayBeBare && r.inQuotes && r.lineEnd(r.inSight()[r.opened:]) >= 0 && !r.has(unclosed):
			r.cutUnclosed(r.inSight()) // the quote may open nothing
		case len(r.unread()) > r.limit:
			return 0, r.refuseOversize()
		case r.err == nil:
			r.fillLines()
		case !errors.Is(r.err, io.EOF):
			return 0, r.readError()
		case r.start < r.end:
			r.cutUnclosed(r.unread())
		default:
			return 0, io.EOF
		}
	}
}

// peek returns the length of the next row, and judges one that is not plainly a record.
// It returns 0 if more must be read first.
func (r *Reader) peek() int {
	n := r.scan(r.inSight())
	if n == 0 || r.judged {
		return n
	}
	row := r.unread()[:n]
	switch {
	case r.failed != nil, r.unchecked && !r.checkLines():
		return 0
	case r.suspects[row[0]] && r.mayBePadding(row):
		n = r.judgePadding(n)
	case r.guarded && !r.table && !r.keyIsSafe(row):
		r.failed = r.tableError()
	}
	if n > 0 && r.table && !r.padding && r.isOdd(row) {
		n = r.judgeRow(n)
	}
	if n == 0 || r.failed != nil {
		return 0
	}
	r.size, r.judged = n, true
	return n
}

func (r *Reader) readError() error {
	return fmt.Errorf("%s:%d: %w", r.name, r.nextLine+r.linesIn(r.unread()), r.err)
}

// consume takes a record of n bytes, and makes it end in a newline.
func (r *Reader) consume(n int) []byte {
	if r.multiline {
		r.nextLine += r.linesIn(r.unread()[:n-1])
	}
	r.nextLine++
	record := r.take(n)
	record[n-1] = '\n'
	return record
}

func (r *Reader) refuseOversize() error {
	r.record, r.line, r.oversize = nil, r.nextLine, true
	reason := "the record is over the limit of " + humanize.IBytes(uint64(r.limit))
	if r.inQuotes {
		reason += "; it may have an unclosed quote, or need --quoting"
	}
	return r.Refuse(reason)
}

// spill copies the oversize record to w and leaves the window after it.
func (r *Reader) spill(w io.Writer) error {
	counting := r.counting
	r.oversize, r.strict, r.counting = false, false, false
	defer func() { r.strict, r.counting = true, counting }()
	for {
		n := r.scan(r.unread())
		whole := n > 0 || errors.Is(r.err, io.EOF)
		switch {
		case n > 0:
			r.unread()[n-1] = '\n'
		case whole:
			n = len(r.unread())
		default:
			n = r.examined()
		}
		piece := r.unread()[:n]
		r.nextLine += r.linesIn(piece)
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

// examined returns how many unread bytes the scanner is done with. It looks back
// by one byte, and in a spaced table past spaces.
func (r *Reader) examined() int {
	if r.spaced {
		if before := len(bytes.TrimRight(r.unread()[:r.pos], " ")); r.pos-before < r.limit/2 {
			return max(0, before-1)
		}
	}
	return max(0, r.pos-1)
}
