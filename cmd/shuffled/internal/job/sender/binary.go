package sender

import (
	"fmt"
	"io"
	"os"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
)

// takeBinary sets aside a piece of an output that nothing may come between, and prints
// all of that at its end.
func (o *output) takeBinary(body []byte) error {
	var subtask [1]uint64
	piece, err := protocol.ParseNumbers(body, subtask[:])
	if err != nil || subtask[0] >= uint64(len(o.sender.workers)) {
		return protocol.ErrMalformed
	}
	f := o.binaries[subtask[0]]
	if f == nil && len(piece) == 0 {
		return nil
	}
	if f == nil {
		f, err = tempFile(o.sender.tempDir())
	}
	if err == nil {
		o.binaries[subtask[0]] = f
		_, err = f.Write(piece)
	}
	if err != nil {
		return fmt.Errorf("the output of worker %d must stay in one piece, and cannot be set aside until it is whole: %w; --out-dir takes it as it comes", subtask[0], err)
	}
	if len(piece) > 0 {
		return nil
	}
	defer f.Close()
	delete(o.binaries, subtask[0])
	if _, err = f.Seek(0, io.SeekStart); err == nil {
		_, err = io.Copy(o.stdout, f)
	}
	return writeError(err)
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
