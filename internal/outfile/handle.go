package outfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
)

// A Handle is a file that remembers a failed sync. The system reports that only once,
// and may have dropped the pages, so a later sync that succeeds proves nothing.
type Handle struct {
	*os.File
	syncing sync.Mutex
	failed  error
}

// Sync is that of the file, until that has failed once. Any goroutine may call it.
func (h *Handle) Sync() error {
	h.syncing.Lock()
	defer h.syncing.Unlock()
	if h.failed == nil {
		h.failed = unlessUnable(h.File.Sync())
	}
	return h.failed
}

// Cut drops all of a file but its first size bytes, and goes on writing from there.
func (h *Handle) Cut(size int64) error {
	info, err := h.Stat()
	if err != nil {
		return err
	}
	if info.Size() < size {
		return fmt.Errorf("%s has lost %d of its %d bytes", h.Name(), size-info.Size(), size)
	}
	if err := h.Truncate(size); err != nil {
		return err
	}
	_, err = h.Seek(size, io.SeekStart)
	return err
}

// SyncDir makes the names in a folder outlast a power cut, where that can be done.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if errors.Is(err, fs.ErrPermission) {
		return nil // a drop folder may be written, but not opened
	}
	if err != nil {
		return err
	}
	defer d.Close()
	return unlessUnable(d.Sync())
}

// unlessUnable drops an error that only says that the file system has no such sync.
func unlessUnable(err error) error {
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EBADF) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
