//go:build unix

package sorter

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// allocate returns memory from outside the heap. It is resident only once it is
// used, is gone as soon as it is released, and does not entitle the garbage
// collector to as much again.
func allocate(size int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("cannot have %d bytes of memory to sort in: %w", size, err)
	}
	preferHugePages(memory)
	return memory, nil
}

func release(memory []byte) {
	if memory != nil {
		_ = unix.Munmap(memory) // fails only for memory that allocate did not return
	}
}
