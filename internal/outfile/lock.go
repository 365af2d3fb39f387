package outfile

import (
	"errors"
	"os"
	"time"
)

// lockWait is how long the last job has to let go. If it was killed while starting a
// worker, its child has the lock for a moment longer.
const lockWait = 500 * time.Millisecond

var (
	// ErrBusy means that another job is writing the same file.
	ErrBusy    = errors.New("another job is writing it")
	errNoLocks = errors.New("the file system has no locks")
)

// patiently calls try until it is not busy, for up to lockWait.
func patiently(try func() error) error {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(lockWait / 20) {
		err := try()
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) {
			return err
		}
	}
}

// isBusy reports whether a job keeps the regular file at path locked.
func isBusy(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(patiently(func() error { return lock(f, true) }), ErrBusy)
}

// Append opens a file that grows under its own name, and keeps its first size bytes. It is
// locked until it is closed. If it is shared, only the first to open it cuts it.
func Append(path string, size int64, shared bool) (*Handle, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	h := &Handle{File: f}
	err = patiently(func() error {
		err := lock(f, true)
		if !errors.Is(err, ErrBusy) {
			err = h.Cut(size)
		}
		if shared && (err == nil || errors.Is(err, ErrBusy)) {
			err = lock(f, false)
		}
		return err
	})
	if err != nil && !errors.Is(err, errNoLocks) {
		f.Close()
		return nil, err
	}
	return h, nil
}
