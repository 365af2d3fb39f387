//go:build unix

package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// LockFile opens for writing, since NFS grants no exclusive lock otherwise.
func (system) LockFile(path string) (Lock, error) { return lock(path, os.O_RDWR|os.O_CREATE) }

func (system) LockFolder(path string) (Lock, error) { return lock(path, unix.O_DIRECTORY) }

func lock(path string, flags int) (Lock, error) {
	f, err := os.OpenFile(path, flags|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}
	l := flocked{f}
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		err = errLocked
	case err != nil:
	case l.Current():
		return l, nil
	default: // its last holder has just removed it
		err = errLocked
	}
	f.Close()
	return nil, &os.PathError{Op: "flock", Path: path, Err: err}
}

type flocked struct{ *os.File }

func (f flocked) Current() bool {
	held, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(f.Name())
	return err == nil && os.SameFile(held, named)
}
