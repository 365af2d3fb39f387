package buffer

import "golang.org/x/sys/unix"

// slabSize holds at least one whole huge page, wherever it starts. Most slabs follow another,
// and so are huge pages throughout.
const slabSize = 4 << 20

func newSlab() []byte {
	slab := make([]byte, slabSize)
	_ = unix.Madvise(slab, unix.MADV_HUGEPAGE) // it is only advice
	return slab
}
