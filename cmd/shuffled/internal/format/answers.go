package format

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
)

// ErrLongAnswer means that a worker wrote more than the limit without ending a record.
var ErrLongAnswer = errors.New("an answer is over the limit")

// answerBufferSize is what a pipe holds by default, and so the most that one read returns.
const answerBufferSize = 64 << 10

// Answers splits the output of a worker into whole answers: lines, or for a
// tabular dialect rows, with their quoted newlines. It changes and skips
// nothing, so an empty line is an answer. It belongs to one goroutine.
type Answers struct {
	w window
	// Asked, if set, returns the record that answer i of the next run is for, or nil.
	// In a table that may be unquoted, a record that leaves a quote open shows that
	// its answer is one line too.
	Asked   func(i int) []byte
	dialect Dialect
}

// NewAnswers reads answers of up to limit bytes from src; 0 means DefaultMaxRecord.
func NewAnswers(src io.Reader, d Dialect, limit int) *Answers {
	return &Answers{dialect: d, w: window{
		scanner: d.scanner(),
		src:     src,
		buf:     make([]byte, answerBufferSize),
		limit:   cmp.Or(limit, DefaultMaxRecord),
	}}
}

// Next returns the next answer with its line ending, valid until the next call
// of Next or NextRun. At the end it returns io.EOF; see [Answers.Rest]. Every
// error is final.
func (a *Answers) Next() ([]byte, error) {
	n, err := a.await()
	if err != nil {
		return nil, err
	}
	return a.w.take(n), nil
}

// NextRun is Next for all the whole answers that have arrived, and counts them.
func (a *Answers) NextRun() (run []byte, count int, err error) {
	w := &a.w
	n, err := a.await()
	if err != nil {
		return nil, 0, err
	}
	if size := w.wholeLines(w.limit); a.dialect.IsPlain(w.unread()[:size]) {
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

// Ready reports whether Next would return an answer without reading.
func (a *Answers) Ready() bool { return a.peek(0) > 0 }

// peek returns the length of answer i of the run, which is the next, or 0.
func (a *Answers) peek(i int) int {
	w := &a.w
	n := w.peek()
	if !w.quoted || w.has(unclosed) || a.Asked == nil || !a.dialect.MayBeUnquoted() {
		return n
	}
	if line := w.lineEnd(w.inSight()) + 1; line > 0 && line != n {
		if record := a.Asked(i); a.dialect.RecordLen(record) != len(record) {
			w.size, w.oddities = line, unclosed
			return line
		}
	}
	return n
}

// Rest returns, after io.EOF, what followed the last whole answer. Only the
// worker's exit status tells whether that is a last line or a torn one.
func (a *Answers) Rest() []byte { return a.w.unread() }

func (a *Answers) await() (int, error) {
	w := &a.w
	for {
		switch n := a.peek(0); {
		case n > 0:
			return n, nil
		case len(w.unread()) > w.limit:
			why := "no newline"
			if w.inQuotes {
				why = "an unclosed quote"
			}
			return 0, fmt.Errorf("%w of %s, with %s", ErrLongAnswer, humanize.IBytes(uint64(w.limit)), why)
		case w.err != nil:
			return 0, w.err
		}
		w.fill()
	}
}
