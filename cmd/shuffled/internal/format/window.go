package format

import (
	"bytes"
	"cmp"
	"errors"
	"io"
)

// bufferSize spreads a system call over thousands of records, yet leaves the
// bytes in the processor's cache until the caller has copied them.
const bufferSize = 256 << 10

// A window holds the unread part of a stream, for records to be scanned in place.
type window struct {
	scanner
	src                     io.Reader
	err                     error // from src; it takes effect once the bytes before it are used
	buf                     []byte
	start, end              int    // buf[start:end] is unread
	plainEnd                int    // up to here, it is whole lines within the limit, and in a table without quotes
	limit                   int    // the size of the largest record
	firstEnding, lastEnding string // of the lines that have been read
	unended                 bool   // the last line had no ending
}

func (w *window) unread() []byte { return w.buf[w.start:w.end] }

// inSight is unread up to the limit, so that what is found in it does not depend on
// how much one read happened to bring.
func (w *window) inSight() []byte { return w.buf[w.start:min(w.end, w.start+w.limit)] }

// spent reports whether reading on would bring no more into sight.
func (w *window) spent() bool { return w.err != nil || w.end-w.start > w.limit }

// take consumes n bytes, which end a record. They stay valid until fill.
func (w *window) take(n int) []byte {
	b := w.buf[w.start : w.start+n : w.start+n]
	w.start += n
	w.scanState = scanState{}
	return b
}

// wholeLines returns the length of as many unread lines as fit in size bytes.
func (w *window) wholeLines(size int) int {
	b := w.unread()
	return bytes.LastIndexByte(b[:max(0, min(len(b), size, w.limit))], '\n') + 1
}

// fill reads once, and so never waits for more than the source has. Callers
// stop filling when over limit bytes are unread, which bounds the buffer.
func (w *window) fill() {
	w.makeRoom()
	n, err := io.ReadAtLeast(w.src, w.buf[w.end:], 1)
	w.end, w.err = w.end+n, err
}

// fillLines is fill that ends the last line as the others, if the file did not.
// A failed read ends nothing: half a line from a truncated archive is not a record.
func (w *window) fillLines() {
	before := w.end - w.start
	w.fill()
	if fresh := w.buf[before:w.end]; bytes.IndexByte(fresh, '\n') >= 0 {
		w.firstEnding = cmp.Or(w.firstEnding, w.endingAt(before+bytes.IndexByte(fresh, '\n')))
		w.lastEnding = w.endingAt(before + bytes.LastIndexByte(fresh, '\n'))
	}
	if !errors.Is(w.err, io.EOF) || w.end == w.start || w.buf[w.end-1] == '\n' || w.bareCR && w.buf[w.end-1] == '\r' {
		return
	}
	ending := "\n"
	if w.firstEnding == "\r\n" && w.buf[w.end-1] != '\r' {
		ending = w.lastEnding
	}
	w.buf = append(w.buf[:w.end], ending...)
	w.end, w.buf, w.unended = len(w.buf), w.buf[:cap(w.buf)], true
}

func (w *window) endingAt(newline int) string {
	if newline > 0 && w.buf[newline-1] == '\r' {
		return "\r\n"
	}
	return "\n"
}

// makeRoom leaves at least one free byte after the unread ones.
func (w *window) makeRoom() {
	w.plainEnd = 0
	if w.start > 0 {
		w.start, w.end = 0, copy(w.buf, w.unread())
	}
	if w.end == len(w.buf) {
		size := 2 * w.end
		if size >= w.limit {
			size = max(w.limit, w.end) + 3 // a byte to show excess, and two for a missing line ending
		}
		w.buf = append(make([]byte, 0, size), w.buf...)[:size]
	}
}

func countLines(b []byte) int { return bytes.Count(b, []byte{'\n'}) }

// chomp returns a record without its line ending.
func chomp(b []byte) []byte {
	if n := len(b); n > 0 && b[n-1] == '\n' {
		b = b[:n-1]
	}
	if n := len(b); n > 0 && b[n-1] == '\r' {
		b = b[:n-1]
	}
	return b
}

// chompRow is chomp for a table, whose rows may end in CR CR LF: Python's csv
// module writes that to a text file on Windows.
func chompRow(b []byte) []byte {
	for b = chomp(b); len(b) > 0 && b[len(b)-1] == '\r'; {
		b = b[:len(b)-1]
	}
	return b
}
