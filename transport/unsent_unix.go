//go:build linux || darwin

package transport

import (
	"net"

	"golang.org/x/sys/unix"

	"github.com/shuffled/shuffled/watermark"
)

// limitUnsent keeps the kernel from queueing megabytes that a slow link has no
// room for. They would hide from the watermark, and delay the credit behind them.
// Bytes in flight are not limited. It is no error if the option is missing.
func limitUnsent(c net.Conn) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, watermark.DefaultHigh)
		})
	}
}
