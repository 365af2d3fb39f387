//go:build !unix

package store

import (
	"errors"
	"io"
	"os"
)

func (system) Lock(path string, _ bool) (io.Closer, error) {
	return nil, &os.PathError{Op: "flock", Path: path, Err: errors.ErrUnsupported}
}
