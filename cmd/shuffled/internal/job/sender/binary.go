package sender

import (
	"fmt"
	"io"
	"math"
	"os"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
)

// asideMemory bounds what is set aside in memory, for all workers together.
const asideMemory = 16 << 20

// An aside is a stretch of a worker's output that is not yet whole: what is in its
// file, if it has needed one, and then its tail.
type aside struct {
	file *os.File
	tail []byte
}

// takeBinary sets aside a piece of an output that nothing may come between, and prints
// all of that at its end.
func (o *output) takeBinary(body []byte) error {
	var subtask [1]uint64
	piece, err := protocol.ParseNumbers(body, subtask[:])
	if err != nil || subtask[0] >= uint64(len(o.asides)) {
		return protocol.ErrMalformed
	}
	a := &o.asides[subtask[0]]
	switch {
	case len(piece) == 0:
		return writeError(a.printTo(o.stdout))
	case len(a.tail)+len(piece) <= asideMemory/len(o.asides):
		a.tail = append(a.tail, piece...)
		return nil
	}
	if err := a.store(piece, o.sender.tempDir()); err != nil {
		return fmt.Errorf("the output of worker %d must stay in one piece, and cannot be set aside until it is whole: %w; --out-dir takes it as it comes", subtask[0], err)
	}
	return nil
}

// store moves the tail, and a piece that follows it, to the file.
func (a *aside) store(piece []byte, dir string) (err error) {
	if a.file == nil {
		a.file, err = tempFile(dir)
	}
	if err == nil {
		_, err = a.file.Write(a.tail)
	}
	if err == nil {
		_, err = a.file.Write(piece)
	}
	a.tail = a.tail[:0]
	return err
}

// printTo empties the aside into w.
func (a *aside) printTo(w io.Writer) error {
	file, tail := a.file, a.tail
	*a = aside{tail: tail[:0]}
	if file != nil {
		defer file.Close()
		if _, err := io.Copy(w, io.NewSectionReader(file, 0, math.MaxInt64)); err != nil {
			return err
		}
	}
	_, err := w.Write(tail)
	return err
}

// tempDir returns --spill, if that is a folder on this machine.
func (s *sender) tempDir() string {
	if s.Embedded || !s.Exchange.Sorted() {
		return s.Exchange.Spill
	}
	return ""
}

// tempFile returns a file without a name, so that it goes however the job ends.
func tempFile(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, "shuffled-")
	if err == nil {
		os.Remove(f.Name())
	}
	return f, err
}
