//go:build !unix

package store

import (
	"errors"
	"os"
)

func (system) LockFile(path string) (Lock, error) {
	return nil, &os.PathError{Op: "flock", Path: path, Err: errors.ErrUnsupported}
}

func (s system) LockFolder(path string) (Lock, error) { return s.LockFile(path) }
