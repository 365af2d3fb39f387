//go:build unix && !linux

package worker

import "os"

const bytesToRead = 0x4004667f // FIONREAD

func widen(*os.File) {}

// guardTerminal has nowhere to look. reap still hears of a group that has stopped.
func (*process) guardTerminal() {}
