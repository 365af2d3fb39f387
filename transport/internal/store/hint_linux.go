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

// startReading has the disk fetch a stretch of the file, and is only a hint too. The kernel
// cuts each request down to what it would read ahead by itself.
func startReading(f File, from, to int64) {
	const step = 128 << 10
	for f, ok := f.(*os.File); ok && from < to; from += step {
		_ = unix.Fadvise(int(f.Fd()), from, step, unix.FADV_WILLNEED)
	}
}
