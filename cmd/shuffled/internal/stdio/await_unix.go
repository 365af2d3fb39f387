//go:build unix

package stdio

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// await returns when it is worth trying to read or write f again.
func await(f *os.File, write bool) error {
	wanted := unix.PollFd{Fd: int32(f.Fd()), Events: unix.POLLIN}
	if write {
		wanted.Events = unix.POLLOUT
	}
	if _, err := unix.Poll([]unix.PollFd{wanted}, -1); !errors.Is(err, unix.EINTR) {
		return os.NewSyscallError("poll", err)
	}
	return nil
}

// Dup returns another descriptor of f, which shares its offset and may be closed.
func Dup(f *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}
