package sim

import (
	"fmt"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/codec"
)

// An exchange is a job's edge, and the engine that coordinates its subtasks.
type exchange struct {
	w       *world
	name    string
	load    bool // its records are for any consumer
	reroute bool
	elastic bool
	idles   bool // its producers emit idle events
	codec   codec.ID

	producers []*producer
	consumers []*consumer // all that there have been or will be

	skipped   map[int64]bool      // barriers that some producer leaves out
	harmed    bool                // any of its subtasks may fail
	doubted   bool                // a producer may have given a live consumer up
	handovers map[int64]*handover // by barrier
}

func (w *world) newExchange() *exchange {
	x := &exchange{w: w, name: fmt.Sprint("x", len(w.exchanges)), skipped: map[int64]bool{}, handovers: map[int64]*handover{}}
	w.exchanges = append(w.exchanges, x)
	return x
}

func (x *exchange) String() string {
	return fmt.Sprintf("%s: load %v, reroute %v, elastic %v, harmed %v", x.name, x.load, x.reroute, x.elastic, x.harmed)
}

func (x *exchange) writing() bool { return slices.ContainsFunc(x.producers, (*producer).running) }

// review does what an engine would after a subtask has ended or met a barrier.
func (x *exchange) review() {
	writing := x.writing()
	for _, c := range x.consumers {
		if x.elastic && !writing {
			c.leave()
		}
		if c.shuns && !slices.ContainsFunc(x.producers[1:], (*producer).running) {
			c.resume(x.producers[0])
		}
		// State is there for its new owner once every old one has met the barrier.
		if c.gate != nil && !slices.ContainsFunc(c.gate.before, func(old *consumer) bool { return old.running() && old.barrier < c.barrier }) {
			c.gate = nil
			x.w.soon(c.proceed)
		}
		if before := c.follows; before != nil && !before.running() {
			// What a failed consumer has left is for the engine's recovery, unless it
			// is rerouted.
			if c.follows = nil; x.reroute || before.over && before.in != nil && before.err == nil {
				x.w.soon(c.run)
			} else {
				c.unbook()
				c.over = true
			}
		}
	}
}

// harm notes that a consumer is about to be lost. Rerouting outlives that, as long
// as the first consumer, which never leaves, is still there.
func (x *exchange) harm(c *consumer) {
	c.excused = true
	x.harmed = x.harmed || !x.reroute || c == x.consumers[0]
}
