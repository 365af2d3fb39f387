//go:build !unix

package stdio

import (
	"errors"
	"os"
)

func await(*os.File, bool) error { return errors.ErrUnsupported }

// Dup needs Unix.
func Dup(*os.File) (*os.File, error) { return nil, errors.ErrUnsupported }
