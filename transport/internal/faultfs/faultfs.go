// Package faultfs is the operating system's file system with a hook before every call, which
// can fail it or hold it up.
package faultfs

import (
	"io/fs"

	"github.com/shuffled/shuffled/transport/internal/store"
)

// FS is a [store.FS]. It is called with each operation's name and path, on any goroutine, and
// what it returns is that operation's error. A write that fails has written half.
type FS func(op, path string) error

func (f FS) try(op, path string, do func() error) error {
	if err := f(op, path); err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return do()
}

func get[T any](f FS, op, path string, do func(string) (T, error)) (v T, err error) {
	err = f.try(op, path, func() error { v, err = do(path); return err })
	return v, err
}

// MkdirAll implements [store.FS].
func (f FS) MkdirAll(path string) error {
	return f.try("mkdir", path, func() error { return store.OS.MkdirAll(path) })
}

// Rename implements [store.FS].
func (f FS) Rename(from, to string) error {
	return f.try("rename", from, func() error { return store.OS.Rename(from, to) })
}

// RemoveAll implements [store.FS].
func (f FS) RemoveAll(path string) error {
	return f.try("remove", path, func() error { return store.OS.RemoveAll(path) })
}

// ReadDir implements [store.FS].
func (f FS) ReadDir(path string) ([]fs.DirEntry, error) {
	return get(f, "readdir", path, store.OS.ReadDir)
}

// LockFile implements [store.FS].
func (f FS) LockFile(path string) (store.Lock, error) { return get(f, "lock", path, store.OS.LockFile) }

// LockFolder implements [store.FS].
func (f FS) LockFolder(path string) (store.Lock, error) {
	return get(f, "lock", path, store.OS.LockFolder)
}

// Create implements [store.FS].
func (f FS) Create(path string) (store.File, error) {
	inner, err := get(f, "create", path, store.OS.Create)
	return file{inner, f, path}, err
}

// Open implements [store.FS].
func (f FS) Open(path string) (store.File, error) {
	inner, err := get(f, "open", path, store.OS.Open)
	return file{inner, f, path}, err
}

type file struct {
	inner store.File
	fs    FS
	path  string
}

// Sync does not reach the disk, which a busy machine can keep waiting for a minute. Only the loss
// of the machine could tell.
func (f file) Sync() error { return f.fs.try("sync", f.path, func() error { return nil }) }

func (f file) Close() error {
	err := f.inner.Close()
	return f.fs.try("close", f.path, func() error { return err })
}

func (f file) Stat() (fs.FileInfo, error) {
	return get(f.fs, "stat", f.path, func(string) (fs.FileInfo, error) { return f.inner.Stat() })
}

func (f file) ReadAt(p []byte, at int64) (int, error) {
	return get(f.fs, "read", f.path, func(string) (int, error) { return f.inner.ReadAt(p, at) })
}

func (f file) Write(p []byte) (int, error) {
	n, err := get(f.fs, "write", f.path, func(string) (int, error) { return f.inner.Write(p) })
	if err != nil && n == 0 {
		n, _ = f.inner.Write(p[:len(p)/2])
	}
	return n, err
}
