package worker

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
)

// sniffSize is how much of the start of an output shows whether it is binary.
const sniffSize = 1 << 10

var errBinaryEnd = errors.New("its output began as text and ended as binary data, which cannot be merged with other output: use --out-dir")

// copyOutput passes on what a process without Ack prints, in pieces that other
// workers' output may come between.
func (w *Worker) copyOutput(p *process, src io.Reader) error {
	if w.cfg.Raw {
		return copyPieces(src, w.sink.Output)
	}
	start := bufio.NewReaderSize(src, sniffSize)
	if _, err := start.Peek(1); err != nil {
		return ignoreEOF(err)
	}
	if first, _ := start.Peek(start.Buffered()); !binary(first) {
		return w.copyRecords(p, start, w.cfg.Dialect)
	}
	if err := copyPieces(start, w.sink.Binary); err != nil || !p.succeeded() {
		return err
	}
	return w.sink.Binary(nil)
}

// binary reports whether b is no text: it has a NUL, or control characters among
// bytes that are not UTF-8. Either of those alone may be a separator or an accent.
func binary(b []byte) bool {
	control := func(c byte) bool { return c < ' ' && (c < '\a' || c > '\r') && c != '\x1b' }
	return bytes.IndexByte(b, 0) >= 0 || slices.ContainsFunc(b, control) && !utf8.Valid(withoutLastRune(b))
}

// withoutLastRune drops a character that a read has cut in two.
func withoutLastRune(b []byte) []byte {
	for i := len(b) - 1; i >= max(len(b)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(b[i]) && !utf8.FullRune(b[i:]) {
			return b[:i]
		}
	}
	return b
}

func copyPieces(src io.Reader, take func([]byte) error) error {
	for buf := make([]byte, pipeSize); ; {
		n, err := src.Read(buf)
		if n > 0 {
			if err := take(buf[:n]); err != nil {
				return err
			}
		}
		if err != nil {
			return ignoreEOF(err)
		}
	}
}

// copyRecords passes on whole lines, or in a table whole rows. Nothing obliges a
// worker to print a table, so a quote that stays open is no error.
func (w *Worker) copyRecords(p *process, src io.Reader, d format.Dialect) error {
	records := format.NewAnswers(src, d, 0)
	for nul := false; ; {
		run, _, err := records.NextRun()
		switch {
		case errors.Is(err, io.EOF):
			last := lastLine(p, records.Rest())
			if last == nil {
				return nil
			}
			if unended := len(last) > len(records.Rest()); unended && (nul && !utf8.Valid(last) || binary(last)) {
				return errBinaryEnd
			}
			return w.sink.Output(last)
		case errors.Is(err, format.ErrLongAnswer) && d.Format.Tabular():
			w.sink.Warn("a quote in its output stays open, so from there on that is merged in lines and not in rows")
			return w.copyRecords(p, io.MultiReader(bytes.NewReader(records.Rest()), src), format.Dialect{Format: format.Lines})
		case errors.Is(err, format.ErrLongAnswer):
			return fmt.Errorf("its output cannot be merged in lines: %w; --out-dir takes any output", err)
		case err != nil:
			return err
		}
		if err := w.sink.Output(run); err != nil {
			return err
		}
		nul = nul || bytes.IndexByte(run, 0) >= 0
	}
}

// lastLine returns, ended, what a process printed after its last whole record. That
// is nil if the process failed, since the line may be torn.
func lastLine(p *process, rest []byte) []byte {
	switch {
	case len(rest) == 0 || !p.succeeded():
		return nil
	case rest[len(rest)-1] == '\n':
		return rest
	}
	return append(slices.Clip(rest), '\n')
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
