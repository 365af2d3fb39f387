//go:build darwin || (linux && race)

package eventloop

import "golang.org/x/sys/unix"

// A vector makes vectored writes through x/sys, which goes by way of libc on macOS
// and tells the race detector what the kernel reads.
type vector struct{}

func (*vector) write(fd int, batch [][]byte) (int, error) { return unix.Writev(fd, batch) }
