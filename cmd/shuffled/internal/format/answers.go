package format

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
)

// answerBufferSize is what a pipe holds by default, and so the most that one read returns.
const answerBufferSize = 64 << 10

// Answers splits the output of a worker into whole answers: lines, rows with their
// quoted newlines, or JSON values. It changes and skips nothing, so an empty line
// is an answer. It belongs to one goroutine.
type Answers struct {
	w window
	// Asked, if set, returns the record that answer i of the next run is for, or nil.
	// That may show at once that a quote in the answer opens nothing.
	Asked   func(i int) []byte
	dialect Dialect
	runSize int
}

// NewAnswers reads answers from src. Where each is a line, a run of several has at most
// runSize bytes, which spares the caller from looking for their ends again.
func NewAnswers(src io.Reader, d Dialect, runSize int) *Answers {
	a := &Answers{dialect: d, runSize: runSize, w: window{scanner: d.scanner(), src: src, buf: make([]byte, answerBufferSize), limit: DefaultMaxRecord}}
	a.w.strict = true
	return a
}

// NextRun returns whole answers that have arrived, and counts them. They are valid
// until the next call. At the end it returns io.EOF; see [Answers.Rest]. Every error is final.
func (a *Answers) NextRun() (run []byte, count int, err error) {
	w := &a.w
	n, err := a.await()
	if err != nil {
		return nil, 0, err
	}
	if size := w.wholeLines(max(n, a.runSize)); a.dialect.IsPlain(w.unread()[:size]) {
		run = w.take(size)
		return run, countLines(run), nil
	}
	// An answer with an open quote is a run of its own, so that Dialect.Of fits each.
	start, open := w.start, w.has(unclosed)
	for ; n > 0 && (count == 0 || !open && !w.has(unclosed)); n = a.peek(count) {
		w.take(n)
		count++
	}
	return w.buf[start:w.start:w.start], count, nil
}

// peek returns the length of answer i of the run, which is the next, or 0. One that
// does not fit the dialect is its first line, and is marked as unclosed.
func (a *Answers) peek(i int) int {
	w := &a.w
	text := w.inSight()
	n := a.dialect.split(&w.scanner, text)
	if n > 0 && !w.multiline {
		return n
	}
	line := bytes.IndexByte(text, '\n') + 1
	if line == 0 || line == n && !w.has(unclosed) {
		return n
	}
	if w.has(unclosed) || n == 0 && a.dialect.MayBeUnquoted() && w.spent() || a.opensNothing(text[:line], i) {
		w.size, w.oddities = line, unclosed
		return line
	}
	return n
}

// opensNothing reports whether a line that leaves a quote open is not the start of a row:
// its record did so too, or it has stray quotes where its record was one line.
func (a *Answers) opensNothing(line []byte, i int) bool {
	if a.Asked == nil || !a.w.table {
		return false
	}
	record, first := a.Asked(i), a.dialect.scanner()
	first.scan(line)
	return a.dialect.MayBeUnquoted() && a.dialect.RecordLen(record) != len(record) ||
		countLines(record) == 1 && a.dialect.Quoting != Backslash && first.hasBareQuote(line[:first.opened])
}

// Rest returns, after io.EOF, what followed the last whole answer. Only the
// worker's exit status tells whether that is a last line or a torn one.
func (a *Answers) Rest() []byte { return a.w.unread() }

// CheckLast returns an error unless what Rest has returned, with a line ending, is an answer.
func (a *Answers) CheckLast(last []byte) error {
	if a.dialect.Of(last, 1).RecordLen(last) != len(last) {
		return a.unfit(last)
	}
	return nil
}

func (a *Answers) unfit(text []byte) error {
	line, _, _ := bytes.Cut(text, []byte{'\n'})
	return fmt.Errorf("its output is taken for %s, and what starts with %.60q does not end as that should; say what it is with --output-format",
		a.dialect.Format, line)
}

func (a *Answers) await() (int, error) {
	w := &a.w
	for {
		switch n := a.peek(0); {
		case w.has(unclosed) && !a.dialect.MayBeUnquoted():
			return 0, a.unfit(w.unread())
		case n > 0:
			return n, nil
		case len(w.unread()) > w.limit:
			return 0, fmt.Errorf("a record of its output, as %s, is over the limit of %s; see --output-format", a.dialect.Format, humanize.IBytes(uint64(w.limit)))
		case w.err != nil:
			return 0, w.err
		}
		w.fill()
	}
}

// split is scan for output. A line of JSON is never the start of a longer row.
func (d Dialect) split(s *scanner, b []byte) int {
	if d.Format == JSONL {
		if s.size == 0 {
			s.size = s.scanValue(b)
		}
		return s.size
	}
	if s.size == 0 && s.table && startsValue(b) {
		if line := b[:bytes.IndexByte(b, '\n')+1]; isJSON(line) {
			s.size = len(line)
		}
	}
	return s.scan(b)
}

// SameRow reports whether two rows have the same values, however those are quoted.
func (d Dialect) SameRow(a, b []byte) bool {
	x := d.scanner().syntax
	return bytes.Equal(chompRow(a), chompRow(b)) || d.Format.Tabular() && slices.Equal(x.values(chompRow(a)), x.values(chompRow(b)))
}
