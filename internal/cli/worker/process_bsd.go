//go:build unix && !linux

package worker

import (
	"os"
	"syscall"
)

const bytesToRead = 0x4004667f // FIONREAD

// dieWithParent has no portable form. An orphan still sees its input end.
func dieWithParent(*syscall.SysProcAttr) {}

func widen(*os.File) {}

// guardTerminal has nowhere to look. reap still hears of a group that has stopped.
func (*process) guardTerminal() {}
