package sorter

import "golang.org/x/sys/unix"

// preferHugePages spares most of the address translations that sorting's random
// reads would miss. Both ends keep small pages, so that a small job stays small.
func preferHugePages(memory []byte) {
	const small = 2 << 20
	if len(memory) > 4*small {
		_ = unix.Madvise(memory[small:][:(len(memory)/small-2)*small], unix.MADV_HUGEPAGE) // it is only advice
	}
}
