//go:build unix

package worker

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// startInGroup gives the process a group of its own, so that its children can be
// stopped with it, and so that a terminal's Ctrl-C does not pass for a crash.
func startInGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	return cmd.Start()
}

// Signalling a group fails only if it has no member left.
func interruptGroup(p *os.Process) { _ = unix.Kill(-p.Pid, unix.SIGTERM) }
func killGroup(p *os.Process)      { _ = unix.Kill(-p.Pid, unix.SIGKILL) }

// pipeBytes returns the bytes in a pipe, given its open reading end, on which the
// request cannot fail.
func pipeBytes(pipe *os.File) int {
	n, _ := unix.IoctlGetInt(int(pipe.Fd()), bytesToRead)
	return n
}

// writeSome writes to a non-blocking pipe until it is full.
func writeSome(fd uintptr, b []byte) (written int, err error) {
	for written < len(b) {
		n, err := unix.Write(int(fd), b[written:])
		switch {
		case err == nil:
			written += n
		case errors.Is(err, unix.EAGAIN):
			return written, nil
		case !errors.Is(err, unix.EINTR):
			return written, err
		}
	}
	return written, nil
}
