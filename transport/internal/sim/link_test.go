package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/watermark"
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

func TestABundleThatGoesInPartsStopsAtTheHighWatermark(t *testing.T) {
	play(t, func(s stage) {
		gate, err := watermark.New(2, 0)
		if err != nil {
			t.Fatal(err)
		}
		s.a.cfg.Gate, s.path("a", "b").kernel, s.path("a", "b").bandwidth = *gate, 64, 10<<20
		s.a.start()
		s.addConsumers(make([]time.Duration, 17)...)
		s.consumers[0].cost = 10 * time.Millisecond
		var script []act
		for i := range 3000 {
			script = append(script, act{channel: i % 17, size: 300})
		}
		s.addWriter(script)
		s.start()
	})
}
