package worker

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
)

var errBinaryEnd = errors.New("its output began as text and ended as binary data, which cannot be merged with other output: use --output-format raw or --out-dir")

// copyOutput passes on what a process without Ack prints, in pieces that other
// workers' output may come between.
func (w *Worker) copyOutput(p *process, src io.Reader) error {
	if w.cfg.Raw {
		return copyPieces(src, w.sink.Output)
	}
	start := bufio.NewReaderSize(src, format.TextSample)
	if startsAsText(start) {
		return w.copyRecords(p, start)
	}
	if err := copyPieces(start, w.sink.Binary); err != nil || !p.succeeded() {
		return err
	}
	return w.sink.Binary(nil)
}

// startsAsText goes by the first line if that is plain UTF-8, and otherwise by a sample of a
// fixed size, so that it does not matter how the bytes arrive.
func startsAsText(src *bufio.Reader) bool {
	for size := 1; ; size++ {
		start, err := src.Peek(size)
		if err != nil || size == format.TextSample {
			return format.IsText(start)
		}
		if bytes.IndexByte(start, '\n') == size-1 && utf8.Valid(start) && format.IsText(start) {
			return true
		}
	}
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

// copyRecords passes on whole records. A first one that repeats the input's header is
// passed on as the header, which the merged output has once.
func (w *Worker) copyRecords(p *process, src io.Reader) error {
	d, header, nul := w.cfg.Dialect, w.cfg.Header, false
	pass := func(run []byte) error {
		if len(header) > 0 {
			first := run[:d.RecordLen(run)]
			if len(first) > 0 && d.SameRow(first, header) {
				run = run[len(first):]
				if err := w.sink.Header(first); err != nil {
					return err
				}
			}
		}
		header, nul = nil, nul || bytes.IndexByte(run, 0) >= 0
		return w.sink.Output(run)
	}
	records := format.NewAnswers(src, d, protocol.ChunkSize)
	run, _, err := records.NextRun()
	for ; err == nil; run, _, err = records.NextRun() {
		if err := pass(run); err != nil {
			return err
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	last := lastLine(p, records.Rest())
	if last == nil {
		return nil
	}
	if unended := len(last) > len(records.Rest()); unended && (nul && !utf8.Valid(last) || !format.IsText(last)) {
		return errBinaryEnd
	}
	if err := records.CheckLast(last); err != nil {
		return err
	}
	return pass(last)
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
