//go:build unix

package worker

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

func fromTerminal(stop syscall.Signal) bool { return stop == unix.SIGTTIN || stop == unix.SIGTTOU }

// awaitExit reaps a child, and returns nil if its exit status is among ok, or else is 0
// with none listed. It calls wantsTerminal if the terminal stops the child.
func awaitExit(pid int, ok []int, wantsTerminal func()) error {
	// Waiting in the system call would take a thread for each worker.
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGCHLD)
	defer signal.Stop(changed)
	for {
		var s syscall.WaitStatus
		reaped, err := syscall.Wait4(pid, &s, syscall.WUNTRACED|syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return fmt.Errorf("waiting for it: %w", err)
		case reaped == 0:
			<-changed
		case s.Signaled():
			return fmt.Errorf("signal: %v", s.Signal())
		case !s.Exited():
			if fromTerminal(s.StopSignal()) {
				wantsTerminal()
			}
		case len(ok) == 0 && s.ExitStatus() == 0, slices.Contains(ok, s.ExitStatus()):
			return nil
		case len(ok) > 0:
			return fmt.Errorf("exit status %d, which --ok-exit does not list", s.ExitStatus())
		default:
			return fmt.Errorf("exit status %d", s.ExitStatus())
		}
	}
}

// pipeBytes returns the bytes in a pipe, given its reading end.
func pipeBytes(f *os.File) (bytes int) {
	if pipe, err := f.SyscallConn(); err == nil {
		// Unlike Fd, this is safe while the pipe is being closed, after which it holds nothing.
		_ = pipe.Control(func(fd uintptr) {
			if n, err := unix.IoctlGetInt(int(fd), bytesToRead); err == nil {
				bytes = n
			}
		})
	}
	return bytes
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
