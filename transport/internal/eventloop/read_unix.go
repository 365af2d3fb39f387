//go:build unix

package eventloop

import "golang.org/x/sys/unix"

// firstRead is the most that gnet reads by itself. That is enough for acknowledgements and most
// credit, and little to copy when records follow.
const firstRead = 4 << 10

// readMore reads what else has arrived. gnet meets an error, or the end, on its next read.
func readMore(fd int, to []byte) int {
	n, _ := unix.Read(fd, to)
	return max(n, 0)
}
