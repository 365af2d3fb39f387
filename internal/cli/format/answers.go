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
type Answers struct{ w window }

// NewAnswers reads answers of up to limit bytes from src; 0 means DefaultMaxRecord.
func NewAnswers(src io.Reader, d Dialect, limit int) *Answers {
	return &Answers{window{
		scanner: scanner{table: d.Format.Tabular(), delimiter: d.Delimiter},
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
	if !w.table {
		run = w.take(w.wholeLines(w.limit))
		return run, countLines(run), nil
	}
	start := w.start
	for ; n > 0; n = w.peek() {
		w.take(n)
		count++
	}
	return w.buf[start:w.start:w.start], count, nil
}

// Ready reports whether Next would return an answer without reading.
func (a *Answers) Ready() bool { return a.w.peek() > 0 }

// Rest returns, after io.EOF, what followed the last whole answer. Only the
// worker's exit status tells whether that is a last line or a torn one.
func (a *Answers) Rest() []byte { return a.w.unread() }

func (a *Answers) await() (int, error) {
	w := &a.w
	for {
		switch n := w.peek(); {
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
