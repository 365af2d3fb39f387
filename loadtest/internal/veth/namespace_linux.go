package veth

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func newNamespace() (namespace *os.File, err error) {
	err = onOwnThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	return namespace, err
}

// Do calls f inside the namespace. The sockets that f's own goroutine makes, and
// the processes that it starts, stay there.
func (e End) Do(f func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(e.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return f()
	})
}

// onOwnThread calls f on a thread that nothing else will use: a namespace is a
// thread's, and the runtime retires a thread whose goroutine ends while locked.
// The main thread is passed over, since it would stay, and its namespace with it.
func onOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- f()
			return
		}
		defer runtime.UnlockOSThread()
		done <- onOwnThread(f)
	}()
	return <-done
}
