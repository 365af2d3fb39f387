// Package outfile writes a job's merged output to a file that has its name only once
// the job has succeeded. It owns the hidden names beside that file, and the lock that
// keeps a second job off it. What is in the file is left to the caller.
package outfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// lockWait is how long the last job has to let go. If it was killed while starting a
// worker, its child has the lock for a moment longer.
const lockWait = 500 * time.Millisecond

// ErrBusy means that another job is writing the same file.
var ErrBusy = errors.New("another job is writing it")

// A File is an output in the making. It holds whatever an earlier job left in it, until
// [Cut]. It stays locked until it is closed.
type File struct {
	*os.File
	// Final is the name that Commit gives it.
	Final string
}

// Open opens the hidden file that is to replace path, or what path links to.
func Open(path string) (*File, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f := &File{Final: path}
	for deadline := time.Now().Add(lockWait); ; time.Sleep(lockWait / 20) {
		err := f.open()
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) {
			return nil, err
		}
	}
}

func (f *File) open() (err error) {
	mode := fs.FileMode(0o666)
	if replaced, err := os.Stat(f.Final); err == nil {
		mode = replaced.Mode().Perm() | 0o600 // what was private stays so
	}
	if f.File, err = os.OpenFile(f.Beside("partial"), os.O_WRONLY|os.O_CREATE|noFollow, mode); err != nil {
		return err
	}
	if err = lock(f.File); err == nil {
		// Whoever had the lock may have renamed the file, or removed it.
		locked, _ := f.Stat()
		if named, _ := os.Stat(f.Name()); !os.SameFile(locked, named) {
			err = ErrBusy
		}
	}
	if err != nil {
		f.Close()
	}
	return err
}

// Beside returns the hidden name of something that belongs to the file.
func (f *File) Beside(what string) string {
	dir, name := filepath.Split(f.Final)
	return filepath.Join(dir, "."+name+"."+what)
}

// Commit syncs the file and gives it its name.
func (f *File) Commit() error {
	if err := f.Sync(); err != nil {
		return err
	}
	return Rename(f.Name(), f.Final)
}

// Discard removes the file, which has not been committed.
func (f *File) Discard() { os.Remove(f.Name()) }

// Cut drops all of a file but its first size bytes, and goes on writing from there.
func Cut(f *os.File, size int64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() < size {
		return fmt.Errorf("%s has lost %d of its %d bytes", f.Name(), size-info.Size(), size)
	}
	if err := f.Truncate(size); err != nil {
		return err
	}
	_, err = f.Seek(size, io.SeekStart)
	return err
}

// Rename is os.Rename within a folder, and outlasts a power cut.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// SyncDir makes the names in a folder outlast a power cut.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
