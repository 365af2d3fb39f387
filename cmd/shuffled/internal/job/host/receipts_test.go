package host

import (
	"testing"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/worker"
)

func TestRecordsAreConfirmedOnlyInTheOrderOfTheInput(t *testing.T) {
	var (
		r receipts
		c session
	)
	// Records 3 to 9 are given back while 2 hangs, and then 10 is answered before it.
	for reply, s := range []worker.Span{{At: 0, Count: 2}, {At: 3, Count: 7}, {At: 10, Count: 1}, {At: 2, Count: 1}} {
		r.sent = append(r.sent, receipt{s, &c, uint64(reply + 1)})
	}
	for received, want := range []int{0, 2, 0, 0, 9} {
		c.received.Store(uint64(received))
		if got := r.due(); got != want {
			t.Errorf("once %d replies have arrived, %d more records are confirmed, want %d", received, got, want)
		}
	}
}
