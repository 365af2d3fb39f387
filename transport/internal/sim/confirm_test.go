package sim

import (
	"testing"
	"time"
)

// An input forgets some of the order of its unconfirmed records once their runs
// are many, which may put a confirmation off but never bring one forward.
func TestLongDeferredConfirmationsAreNeverEarly(t *testing.T) {
	play(t, func(s stage) {
		const each, step = 12_000, 997
		c := s.addConsumer(s.a, 0, habits{confirms: whenTold})
		for range 2 {
			s.addWriter(records(each, 0, 10, time.Millisecond), records(1, 0, 10, 5*time.Second))
		}
		s.start()
		s.await(func() bool { return c.received == 2*each })
		for upTo := step; len(c.unconfirmed) > 0; upTo += step {
			c.confirm(min(upTo, 2*each))
			s.wait(10 * time.Millisecond)
			for _, p := range s.producers {
				due := uint64(0)
				for _, e := range p.log {
					due += uint64(e.confirmed)
				}
				exact := upTo < 8000 || len(c.unconfirmed) == 0
				if got := p.out.Stats(true).Confirmed; got > due || exact && got != due {
					t.Fatalf("%s hears of %d confirmations, and %d were made", p, got, due)
				}
			}
		}
	})
}
