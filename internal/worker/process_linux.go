package worker

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const bytesToRead = unix.TIOCINQ // FIONREAD

func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = unix.SIGKILL }
