package measure

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A timer expires to within microseconds, and is waited for without a thread.
type timer struct {
	fd      int
	file    *os.File // fd, in the runtime's poller
	expired [8]byte
}

func newTimer() (*timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &timer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// set takes a time above zero, which would disarm the timer.
func (t *timer) set(d time.Duration) {
	_ = unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) // fails only on bad arguments
}

// wait returns false once the timer is closed.
func (t *timer) wait() bool {
	_, err := t.file.Read(t.expired[:])
	return err == nil
}

func (t *timer) close() { t.file.Close() }
