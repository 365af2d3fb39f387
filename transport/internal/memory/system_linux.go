package memory

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// CanExpose reports whether [Page.Expose] works in this process. It does not in one that has
// locked its memory.
func CanExpose() bool {
	p := Loose(64 << 10)
	defer p.Release()
	all := p.Bytes()
	return p.Spliceable() && unix.Madvise(all, unix.MADV_DONTNEED) == nil
}

// disown replaces the memory behind b with zeros, and leaves the old to whoever refers to it. It
// keeps to the system's pages that lie wholly within b: the system would round up, into what is
// somebody else's.
func disown(b []byte) {
	b = b[min(int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))))&(systemPage-1), len(b)):]
	b = b[:len(b)&^(systemPage-1)]
	if err := unix.Madvise(b, unix.MADV_DONTNEED); err != nil {
		_ = unix.Munlock(b) // the process has locked it since CanExpose, which is all that can fail
		_ = unix.Madvise(b, unix.MADV_DONTNEED)
	}
}
