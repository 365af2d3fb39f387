package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/internal/balance"
)

// A stage is a world that a test lays out by hand: one exchange, with its producers
// on node a and its consumers on node b, at the default sizes.
type stage struct {
	*world
	*exchange
	a, b *machine
}

// play runs a scene, and then the job to its end under all the checks of a seed.
func play(t *testing.T, scene func(s stage)) {
	t.Helper()
	if err := playWith(Options{}, scene); err != nil {
		t.Fatal(err)
	}
}

func playWith(opts Options, scene func(s stage)) error {
	w := newWorld(1, opts)
	return w.guard(func() {
		const buffers = transport.DefaultMemory / buffer.DefaultSize
		scene(stage{w, w.newExchange(), w.boot(newMachine("a", buffer.DefaultSize, buffers)), w.boot(newMachine("b", buffer.DefaultSize, buffers))})
		w.finish()
	})
}

// addNode returns another node like a, whose producers have accounts of their own.
func (s stage) addNode() *machine {
	return s.boot(newMachine(fmt.Sprint("a", len(s.machines)), s.a.size, s.a.buffers))
}

func (s stage) addConsumers(costs ...time.Duration) {
	for i, cost := range costs {
		s.addConsumer(s.b, i, habits{cost: cost, events: true})
	}
}

// addWriter adds a producer that routes as router.ByLoad does if the exchange is
// load-routed.
func (s stage) addWriter(script ...[]act) *producer {
	p := s.addProducer(s.a, s.consumers, slices.Concat(script...))
	policy := router.MostCredit(p.index % len(s.consumers))
	p.policy = func(from []balance.Offer) int {
		offers := make([]transport.Offer, len(from))
		for i, o := range from {
			offers[i] = transport.Offer(o)
		}
		return policy(offers)
	}
	return p
}

func (s stage) start() { s.begin(func() time.Duration { return 0 }) }

func (s stage) wait(d time.Duration) {
	over := false
	s.after(d, func() { over = true })
	s.await(func() bool { return over })
}

func (s stage) await(done func() bool) {
	if !s.runUntil(patience, done) {
		s.failf("the scene is stuck\n%s", s.report())
	}
}

// during returns how many records each consumer reads in the next d.
func (s stage) during(d time.Duration) []int {
	counts := make([]int, len(s.consumers))
	for i, c := range s.consumers {
		counts[i] = -c.received
	}
	s.wait(d)
	for i, c := range s.consumers {
		counts[i] += c.received
	}
	return counts
}

// records returns a script that writes n records, each after a pause.
func records(n, channel, size int, pause time.Duration) []act {
	return slices.Repeat([]act{{channel: channel, size: size, pause: pause}}, n)
}
