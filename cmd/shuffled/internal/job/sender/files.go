package sender

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/stdio"
)

// A written is a regular file that the job writes.
type written struct {
	name string // as the user knows it
	info fs.FileInfo
}

// checkFiles refuses a job that would overwrite its input or read its own output, or
// write two things over each other.
func (s *sender) checkFiles() error {
	var outputs []written
	note := func(name string, info fs.FileInfo, err error) {
		if err == nil && info.Mode().IsRegular() {
			outputs = append(outputs, written{name, info})
		}
	}
	rejects := s.Exchange.Rejects
	if s.Output != "" {
		info, err := os.Stat(s.Output)
		note("--output "+s.Output, info, err)
	} else if s.Exchange.Dir == "" {
		info, err := stdio.File(s.Stdout).Stat()
		note("standard output", info, err)
	}
	info, err := os.Stat(rejects)
	note("--rejects "+rejects, info, err)
	if len(outputs) == 2 && os.SameFile(outputs[0].info, outputs[1].info) || s.Output != "" && samePlace(s.Output, rejects) {
		return fmt.Errorf("--rejects %s is also the output", rejects)
	}
	info, err = stdio.File(s.Stderr).Stat()
	note("standard error", info, err)

	inputs := s.Files
	if len(inputs) == 0 {
		inputs = []string{format.Stdin}
	}
	for _, input := range inputs {
		info, err := os.Stat(input)
		if input == format.Stdin {
			input = "standard input"
			info, err = os.Stdin.Stat()
		}
		for _, output := range outputs {
			if err == nil && os.SameFile(info, output.info) {
				return fmt.Errorf("%s is also an input: it is the same file as %s", output.name, input)
			}
		}
		if s.Resume && (input == "standard input" || err == nil && !info.Mode().IsRegular()) {
			return fmt.Errorf("--resume needs regular files, which can be read again, and %s is not one", input)
		}
	}
	return nil
}

// samePlace reports whether two paths name one file that need not exist yet.
func samePlace(a, b string) bool {
	if _, err := os.Stat(a); err == nil || filepath.Base(a) != filepath.Base(b) {
		return false
	}
	dirA, _ := os.Stat(filepath.Dir(a))
	dirB, _ := os.Stat(filepath.Dir(b))
	return os.SameFile(dirA, dirB)
}
