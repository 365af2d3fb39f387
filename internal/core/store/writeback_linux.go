package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback has the disk work while the producer does, which leaves Seal little to wait
// for. It is only a hint: Seal's sync reports what has failed.
func startWriteback(f File) {
	if f, ok := f.(*os.File); ok {
		_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	}
}
