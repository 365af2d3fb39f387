package testnet

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

// reservePort binds a loopback port without listening, for the length of the test.
// A listener can share it, but the kernel gives it to nobody else, so a node that
// dials a stopped peer cannot reach some other program.
func reservePort(t testing.TB) string {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	Check(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	Check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	Check(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	addr, err := unix.Getsockname(fd)
	Check(t, err)
	return fmt.Sprintf("127.0.0.1:%d", addr.(*unix.SockaddrInet4).Port)
}
