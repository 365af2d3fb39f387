package measure

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An Alarm sleeps to within microseconds, without holding a thread. Latency is
// counted from when a record was due, so a producer woken by time.Sleep would
// add up to a millisecond of its own. It belongs to one goroutine.
type Alarm struct {
	fd      int
	file    *os.File // fd, in the runtime's poller
	expired [8]byte
}

// NewAlarm returns an alarm, which must be closed.
func NewAlarm() (*Alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &Alarm{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// Sleep waits for d.
func (a *Alarm) Sleep(d time.Duration) error {
	if d <= 0 {
		return nil // zero would disarm the timer
	}
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	_, err := a.file.Read(a.expired[:])
	return err
}

// Close frees the alarm.
func (a *Alarm) Close() error { return a.file.Close() }
