package watermark_test

import (
	"fmt"
	"log"

	"github.com/shuffled/shuffled/watermark"
)

// Between the marks, a gate stays as it was.
func ExampleGate() {
	gate, err := watermark.New(100, 50)
	if err != nil {
		log.Fatal(err)
	}
	for _, unsent := range []int{75, 100, 75, 50} {
		fmt.Println(unsent, gate.Update(unsent))
	}
	// Output:
	// 75 true
	// 100 false
	// 75 false
	// 50 true
}
