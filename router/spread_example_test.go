package router_test

import (
	"fmt"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// A sum in two phases. A hot key may reach several consumers, so each of them sums what it gets. The
// second phase adds their partial sums, which are few. In a job, it is a keyed exchange without Spread.
func ExampleByKey_spread() {
	shares := runExchange(4, func(out *transport.Output) {
		w, err := router.ByKey(out, router.KeyConfig{Spread: true})
		fatalIf(err)
		for range 1000 {
			for _, page := range []string{"home", "home", "home", "help", "shop"} {
				fatalIf(w.Write([]byte(page), []byte(page)))
			}
		}
	})

	views := map[string]int{}
	for _, share := range shares {
		partial := map[string]int{}
		for _, page := range share {
			partial[page]++
		}
		for page, sum := range partial {
			views[page] += sum
		}
	}
	fmt.Println(views)
	// Output: map[help:1000 home:3000 shop:1000]
}
