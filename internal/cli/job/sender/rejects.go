package sender

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/cli/format"
)

// rejects is where a sender sets records aside. Goroutines may share it.
type rejects struct {
	console Console
	count   atomic.Uint64
	file    *os.File // nil if a bad record fails the job

	writing sync.Mutex
	close   func() error
}

// checkRejects refuses a rejects file that is one of the inputs, since opening it
// would empty it.
func checkRejects(path string, inputs []string) error {
	target, err := os.Stat(path)
	if err != nil || !target.Mode().IsRegular() {
		return nil
	}
	if len(inputs) == 0 {
		inputs = []string{format.Stdin}
	}
	for _, input := range inputs {
		info, err := os.Stat(input)
		if input == format.Stdin {
			info, err = os.Stdin.Stat()
		}
		if err == nil && os.SameFile(info, target) {
			return fmt.Errorf("--rejects %s is also an input, and would be overwritten", path)
		}
	}
	return nil
}

func openRejects(path string, console Console) (*rejects, error) {
	r := &rejects{console: console, close: func() error { return nil }}
	if path == "" {
		return r, nil
	}
	// A job's senders may share the file. All have opened it before any reads a record.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("--rejects: %w", err)
	}
	r.file, r.close = f, sync.OnceValue(func() error {
		var unsynced error
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			unsynced = f.Sync()
		}
		return errors.Join(unsynced, f.Close())
	})
	return r, nil
}

// add has write put a bad record in the file. Without a file it returns the reason.
func (r *rejects) add(reason *format.RecordError, write func(io.Writer) error) error {
	if r.file == nil {
		return fmt.Errorf("%w; --rejects FILE sets such records aside", reason)
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	if err := write(r.file); err != nil {
		return fmt.Errorf("rejecting %s:%d: %w", reason.File, reason.Line, err)
	}
	r.count.Add(1)
	r.console.Warn("rejected " + reason.Error())
	return nil
}
