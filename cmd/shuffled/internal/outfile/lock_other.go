//go:build !unix

package outfile

import (
	"errors"
	"os"
)

const noFollow = 0

func lock(*os.File) error { return errors.New("it takes the file locks of Unix") }
