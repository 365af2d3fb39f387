package worker

import (
	"os"

	"golang.org/x/sys/unix"
)

const bytesToRead = unix.TIOCINQ // FIONREAD

// widen makes a pipe hold more, if the system allows, so that its ends wait less often.
func widen(pipe *os.File) { _, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, 4*pipeSize) }
