//go:build !unix

package stdio

import (
	"errors"
	"os"
)

func await(*os.File, bool) error { return errors.ErrUnsupported }
