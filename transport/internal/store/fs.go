package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// FS is all that the store asks of a file system, so that tests can make any call fail.
// Its errors name their paths.
type FS interface {
	MkdirAll(path string) error
	Create(path string) (File, error) // that does not exist yet
	Open(path string) (File, error)   // a file or a folder
	ReadDir(path string) ([]fs.DirEntry, error)
	Rename(from, to string) error
	RemoveAll(path string) error
	// LockFile takes a file, which it creates if need be, and LockFolder takes a folder. Both
	// fail if another has it.
	LockFile(path string) (Lock, error)
	LockFolder(path string) (Lock, error)
}

// A Lock is held until it is closed, or the process ends.
type Lock interface {
	io.Closer
	// Current reports whether its path still leads to what was locked.
	Current() bool
}

var errLocked = errors.New("another process has locked it")

// A File is an open file of an [FS].
type File interface {
	io.ReaderAt
	io.WriteCloser
	Sync() error
	Stat() (fs.FileInfo, error)
}

// OS is the operating system's [FS]. What it creates is private to its owner.
var OS FS = system{}

type system struct{}

func (system) MkdirAll(path string) error                 { return os.MkdirAll(path, 0o700) }
func (system) Open(path string) (File, error)             { return os.Open(path) }
func (system) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (system) Rename(from, to string) error               { return os.Rename(from, to) }
func (system) RemoveAll(path string) error                { return os.RemoveAll(path) }

func (system) Create(path string) (File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}
