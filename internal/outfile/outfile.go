// Package outfile is where the command writes a file that must be whole or absent. It
// owns hidden names, syncs, renames and locks, and who may read a file that replaces
// another. What is in a file is left to the caller.
package outfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrKept means that a file is complete, but still has its hidden name.
var ErrKept = errors.New("it is complete, and kept as")

// A File is written under a hidden name, until Commit gives it its own.
type File struct {
	*Handle
	// Final is that name.
	Final    string
	replaced *access // nil if it replaces nothing
	named    bool
}

// Hidden returns a name beside path that no other file has.
func Hidden(path string) string { return Beside(path, rand.Text()[:8]+".tmp") }

// Beside returns the hidden name of something that belongs to path.
func Beside(path, what string) string {
	dir, name := filepath.Split(path)
	return dir + "." + name + "." + what
}

// Target returns what path links to, since a rename would replace the link itself.
func Target(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// Create makes the new file hidden, which is to be named final. Those may read it who may
// read final, or else the first of the others that exists. Without any, it has mode.
func Create(hidden, final string, mode fs.FileMode, others ...string) (*File, error) {
	f, err := open(hidden, final, os.O_EXCL, mode, others...)
	if err != nil {
		return nil, err
	}
	if err := f.replaced.grant(f.File, 0o600); err != nil {
		f.Discard()
		return nil, err
	}
	return f, nil
}

func open(hidden, final string, flags int, mode fs.FileMode, others ...string) (*File, error) {
	f := &File{Final: final, replaced: accessOf(final)}
	for _, other := range others {
		f.replaced = cmp.Or(f.replaced, accessOf(other))
	}
	if f.replaced != nil {
		mode = 0o600 // nobody may open it before it has the right group
	}
	file, err := os.OpenFile(hidden, os.O_RDWR|os.O_CREATE|noFollow|flags, mode)
	f.Handle = &Handle{File: file}
	return f, err
}

// Open is Create for the output of a job, whose hidden name is always the same. The file is
// locked until it is closed. To resume, it has whatever an earlier job left in it.
func Open(path string, resume bool) (f *File, err error) {
	path = Target(path)
	if isBusy(path) {
		return nil, ErrBusy
	}
	err = patiently(func() error {
		f, err = open(Beside(path, "partial"), path, 0, 0o666)
		if err != nil {
			return err
		}
		err = lock(f.File, true)
		// Whoever had the lock may have renamed the file, or removed it.
		locked, _ := f.Stat()
		if named, _ := os.Stat(f.Name()); err == nil && !os.SameFile(locked, named) {
			err = ErrBusy
		}
		if errors.Is(err, ErrBusy) {
			f.Close()
		}
		return err
	})
	switch {
	case errors.Is(err, errNoLocks) && !resume:
		// Two jobs would not know of each other, so they must not share a name.
		if info, err := f.Stat(); err == nil && info.Size() == 0 {
			f.Discard()
		}
		f.Close()
		return Create(Hidden(path), path, 0o666)
	case err != nil && !errors.Is(err, errNoLocks):
		return nil, err
	}
	if err := f.replaced.grant(f.File, 0o600); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Finish gives the file the access that the one it replaces has by now, and syncs it.
func (f *File) Finish() error {
	if err := cmp.Or(accessOf(f.Final), f.replaced).grant(f.File, 0); err != nil {
		return err
	}
	return f.Sync()
}

// Rename gives a finished file its name, which outlasts a power cut after SyncDir.
func (f *File) Rename() error {
	if err := os.Rename(f.Name(), f.Final); err != nil {
		return fmt.Errorf("cannot name %s: %w; %w %s", f.Final, errors.Unwrap(err), ErrKept, f.Name())
	}
	f.named = true
	return nil
}

// Commit is Finish, Rename and SyncDir.
func (f *File) Commit() error {
	if err := f.Finish(); err != nil {
		return err
	}
	if err := f.Rename(); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(f.Final))
}

// Discard closes the file, and removes it unless it has its name.
func (f *File) Discard() {
	if !f.named {
		os.Remove(f.Name())
	}
	f.Close()
}

// Replace is os.WriteFile, but an earlier file is replaced whole or not at all.
func Replace(path string, data []byte, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, data, mode) // a rename would replace a pipe or a device itself
	}
	path = Target(path)
	return write(Hidden(path), path, data, mode)
}

// WriteNew is os.WriteFile that fails if the file exists, and leaves none if it fails otherwise.
func WriteNew(path string, data []byte, mode fs.FileMode) error { return write(path, path, data, mode) }

func write(hidden, final string, data []byte, mode fs.FileMode) error {
	f, err := Create(hidden, final, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil {
		err = f.Commit()
	}
	if errors.Is(err, ErrKept) {
		f.Close()
	} else {
		f.Discard()
	}
	return err
}
