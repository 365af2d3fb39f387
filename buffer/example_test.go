package buffer_test

import (
	"errors"
	"fmt"

	"github.com/shuffled/shuffled/buffer"
)

// A share borrows what it can, and still leaves room for another to open.
func Example() {
	pool := buffer.NewPool(10*buffer.DefaultSize, buffer.DefaultSize)
	greedy, err := pool.Open(2)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer greedy.Close()
	for b := greedy.TryGet(); b != nil; b = greedy.TryGet() {
		defer b.Release()
	}
	fmt.Println("held:", greedy.Held())

	late, err := pool.Open(2)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer late.Close()
	_, err = pool.Open(2)
	fmt.Println("a third is refused:", errors.Is(err, buffer.ErrMemory))
	// Output:
	// held: 8
	// a third is refused: true
}

// A buffer goes back to the pool with its last owner.
func ExampleBuffer_Retain() {
	pool := buffer.NewPool(4*buffer.DefaultSize, buffer.DefaultSize)
	share, err := pool.Open(1)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer share.Close()
	fmt.Println("sure of:", share.Reserve(2))
	b := share.TryGet()
	b.Retain()
	fmt.Println("owners left:", b.Release(), "in use:", pool.Stats().InUse)
	fmt.Println("owners left:", b.Release(), "in use:", pool.Stats().InUse)
	// Output:
	// sure of: 2
	// owners left: 1 in use: 1
	// owners left: 0 in use: 0
}
