//go:build !linux

package veth

import (
	"errors"
	"os"
)

var errNotLinux = errors.New("only Linux has them")

func newNamespace() (*os.File, error) { return nil, errNotLinux }

// Do calls f inside the namespace.
func (End) Do(func() error) error { return errNotLinux }
