//go:build !unix

package outfile

import (
	"io/fs"
	"os"
)

const noFollow = 0

func lock(*os.File, bool) error         { return errNoLocks }
func owners(fs.FileInfo) (uid, gid int) { return -1, -1 }
