package credit_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/credit"
)

// A grant that is repeated adds nothing, and one from an ended epoch is void.
func ExampleLedger() {
	var producer credit.Ledger
	limit := credit.Amount{Bytes: 1000, Records: 10}
	producer.Grant(0, limit)
	producer.Grant(0, limit)
	fmt.Println(producer.Spend(credit.Amount{Bytes: 600, Records: 6}), producer.Available())

	producer.EndEpoch()
	producer.Grant(0, limit)
	fmt.Println(errors.Is(producer.Spend(credit.Amount{Bytes: 100, Records: 1}), credit.ErrOverrun))
	// Output:
	// <nil> {400 4}
	// true
}

// A consumer grants what it can drain in 50 ms. Half is spread over its four
// channels, and half goes to the one that has a backlog.
func ExampleSplit() {
	var rate credit.Rate
	rate.Observe(160, 10*time.Millisecond)
	fmt.Println(credit.Split(rate.In(50*time.Millisecond), 4, 1, 1))
	// Output: 100 400
}
