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
		if errors.Is(err, io.EOF) {
			err = r.endFile()
		}
		r.failed = err
	}
	return 0, r.failed
}

// endFile opens the next file, or returns io.EOF.
func (r *Reader) endFile() error {
	if r.crLine && r.nextLine == 2 {
		r.warnf(0, crAdvice)
	}
	if len(r.paths) > 0 {
		return r.openNext()
	}
	r.judgeKeys()
	return io.EOF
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
		case n > 0 && r.blank(r.unread()[:n]):
			r.skipBlank(n)
		case n > 0:
			return n, nil
		case len(r.unread()) > r.limit:
			if !r.wary || !r.inQuotes || !r.opensNothing() {
				return 0, r.refuseOversize()
			}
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

// peek is the window's, but it also judges a row that is odd or among the first.
func (r *Reader) peek() int {
	n := r.scan(r.inSight())
	if r.oddities == 0 && !r.firstRecord && r.titleWatch == 0 && r.blankLine == 0 {
		return n
	}
	return r.judge(n)
}

// judge returns the true length of a row that scans as n bytes, or 0 if the rows
// after it must be read first.
func (r *Reader) judge(n int) int {
	if r.failed != nil {
		return 0
	}
	if n == 0 || r.judged || r.layout == nil || r.blank(r.unread()[:n]) {
		return n
	}
	if r.firstRecord && !r.has(unclosed) {
		if !r.lookForRowNames(n) {
			return 0
		}
		r.firstRecord = false
	}
	if r.oddities != 0 {
		if n = r.judgeQuotes(n); n == 0 {
			return 0
		}
	}
	if r.flaw == "" && r.titleWatch > 0 && (!r.lookForTitle(n) || r.failed != nil) {
		return 0
	}
	if r.blankLine > 0 {
		r.warnf(r.blankLine, `a blank line is skipped, though in a table of one column it may be an empty value; `+
			`to keep those, write them as "", or use --format lines`)
	}
	r.size, r.judged, r.blankLine = n, true, 0
	return n
}

// opensNothing reports whether a quote that stays open for the whole limit
// proves that the file has no quoting.
func (r *Reader) opensNothing() bool {
	if r.lineEnd(r.inSight()[r.opened:]) < 0 {
		return false
	}
	state := r.scanState
	if n := r.cutUnclosed(r.inSight()); r.layout == nil && r.headerIsUnquoted(n) || r.layout != nil && r.provesUnquoted(n) {
		return true
	}
	r.scanState = state
	return false
}

// openText deals with what precedes a file's first record or header.
func (r *Reader) openText() {
	r.settleLineEnds()
	r.skipRows()
	if r.table && r.options.SkipRows == 0 && !r.options.NoHeader {
		r.skipComments()
	}
	r.unopened = false
}

func (r *Reader) readError() error {
	return fmt.Errorf("%s:%d: %w", r.name, r.nextLine+r.linesIn(r.unread()), r.err)
}

// skipRows counts plain lines, because a title obeys no rules of quoting.
func (r *Reader) skipRows() {
	for r.toSkip > 0 {
		if i := r.lineEnd(r.unread()); i >= 0 {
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

func (r *Reader) skipBlank(n int) {
	if r.blankLine == 0 && r.layout != nil && r.layout.width == 1 {
		r.blankLine, r.plainEnd = r.nextLine, 0
	}
	r.consume(n)
}

func (r *Reader) refuseOversize() error {
	r.record, r.line, r.oversize = nil, r.nextLine, true
	reason := "the record is over the limit of " + humanize.IBytes(uint64(r.limit))
	if r.inQuotes {
		reason += "; it may have an unclosed quote" + r.adviseOnQuotes("")
	} else if r.options.Format == Lines && bytes.IndexByte(r.inSight(), '\r') >= 0 {
		reason += "; " + crAdvice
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
