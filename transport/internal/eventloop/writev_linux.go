//go:build !race

package eventloop

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A vector is the kernel's view of a batch, kept from one write to the next.
// unix.Writev, which gnet also calls, allocates one for any batch of over 8 slices,
// and that garbage would let the heap grow to twice the pool.
type vector []unix.Iovec

// write makes one writev on a descriptor that does not block.
func (v *vector) write(fd int, batch [][]byte) (int, error) {
	iovecs := (*v)[:0]
	for _, b := range batch {
		iovec := unix.Iovec{Base: unsafe.SliceData(b)}
		iovec.SetLen(len(b))
		iovecs = append(iovecs, iovec)
	}
	n, _, errno := unix.Syscall(unix.SYS_WRITEV, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(iovecs))), uintptr(len(iovecs)))
	clear(iovecs) // or they would keep large records alive
	*v = iovecs
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
