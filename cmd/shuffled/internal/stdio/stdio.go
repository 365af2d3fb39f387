// Package stdio reads and writes the standard streams, which other programs share.
// Any of those may make a pipe or a terminal non-blocking at any time, and package os
// copes with that only if it was so from the start.
package stdio

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// A Stream is a file whose Read and Write wait, whichever mode it is in.
type Stream struct{ file *os.File }

// Of returns f as a Stream.
func Of(f *os.File) Stream { return Stream{f} }

// Read implements io.Reader.
func (s Stream) Read(b []byte) (int, error) {
	for {
		n, err := s.file.Read(b)
		if !errors.Is(err, syscall.EAGAIN) {
			return n, err
		}
		if err := await(s.file, false); err != nil {
			return 0, err
		}
	}
}

// Write implements io.Writer.
func (s Stream) Write(b []byte) (written int, err error) {
	for {
		n, err := s.file.Write(b[written:])
		written += n
		if !errors.Is(err, syscall.EAGAIN) {
			return written, err
		}
		if err := await(s.file, true); err != nil {
			return written, err
		}
	}
}

// Writer returns w as a Stream, if it is a file.
func Writer(w io.Writer) io.Writer {
	if f, ok := w.(*os.File); ok {
		return Of(f)
	}
	return w
}

// File returns the file that w is or wraps, or nil if there is none.
func File(w io.Writer) *os.File {
	if s, ok := w.(Stream); ok {
		return s.file
	}
	f, _ := w.(*os.File)
	return f
}
