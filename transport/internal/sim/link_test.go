package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
)

func TestAPathThatDamagesEveryLargeFrameFailsBothEndsInTime(t *testing.T) {
	play(t, func(s stage) {
		path := s.path("a", "b")
		s.harmed, s.shaken, path.delay = true, true, 10*time.Millisecond
		s.addConsumers(0)
		p, c := s.addWriter(records(1, 0, 20_000, 0)), s.consumers[0]
		s.start()
		s.await(func() bool {
			if path.flipIn == 0 {
				path.flipIn = 10_000
			}
			return p.over && c.over
		})
		if !errors.Is(p.err, fault.ErrPeerLost) || !errors.Is(c.err, fault.ErrPeerLost) || s.now < reconnectWindow || s.now > 3*reconnectWindow {
			t.Errorf("after %v the producer has %v, and the consumer %v", s.now, p.err, c.err)
		}
	})
}
