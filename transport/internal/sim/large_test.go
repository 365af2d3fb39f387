package sim

import (
	"testing"

	"github.com/shuffled/shuffled/transport/internal/recv"
)

// The input has room for one record at a time, and its audit fails if the others pile up aside.
func TestLargeRecordsThatWaitForMemoryStayWithTheirProducers(t *testing.T) {
	for name, h := range map[string]habits{"a steady consumer": {}, "one that pauses producers": {pauses: true}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s stage) {
				s.b.buffers, s.b.cfg.LargeBudget = 4*recv.MinBuffers, 0
				s.b.start()
				c := s.addConsumer(s.b, 0, h)
				const nodes, producers, each = 2, 8, 4
				for range nodes {
					m := s.addNode()
					for range producers {
						s.addProducer(m, s.consumers, records(each, 0, largestSize, 0))
					}
				}
				s.start()
				s.await(func() bool { return c.received == nodes*producers*each })
			})
		})
	}
}
