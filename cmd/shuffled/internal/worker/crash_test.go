package worker

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// hunt runs processes that read all that they may, answer whole batches, and crash on a
// batch with the poison. It returns the record that was rejected, and the crashes.
func hunt(records, batch, poison, retries int) (rejected, crashes int) {
	a := newAcker(&Worker{cfg: Config{Retries: retries}})
	for i := range records {
		a.queue = append(a.queue, entry{at: uint64(i)})
	}
	for len(a.queue) > 0 {
		a.given = 0
		a.give(&attempt{quota: a.quota()})
		for a.given > 0 {
			size := min(batch, a.given)
			if !slices.ContainsFunc(a.queue[:size], func(e entry) bool { return e.at == uint64(poison) }) {
				a.take(size)
				continue
			}
			crashes++
			if a.charge(a.given) {
				return int(a.queue[0].at), crashes
			}
			break
		}
	}
	return -1, crashes
}

func TestAPoisonRecordCausesABoundedNumberOfCrashes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		records := 1 + r.IntN(1<<r.IntN(10))
		batch, poison, retries := 1<<r.IntN(10), r.IntN(records), r.IntN(6)
		least, most := retries+1, retries+2+bits.Len(uint(records-1))
		if batch == 1 && retries > 0 {
			most = least
		}
		if rejected, crashes := hunt(records, batch, poison, retries); rejected != poison || crashes < least || crashes > most {
			t.Fatalf("record %d of %d, in batches of %d with %d retries: %d was rejected after %d crashes, want from %d to %d",
				poison, records, batch, retries, rejected, crashes, least, most)
		}
	}
}

func TestRetryDelaysDoubleAndNeverOverflow(t *testing.T) {
	for crashes, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 5: 16 * time.Second, 40: forever / 2, 1000: forever / 2} {
		if got := retryDelay(time.Second, crashes); got != want {
			t.Errorf("after %d crashes the delay is %v, want %v", crashes, got, want)
		}
	}
}
