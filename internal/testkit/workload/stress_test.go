package workload

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

var seeds = flag.Uint64("seeds", 4, "how many random plans each test tries")

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomPlan has a wide exchange beside some narrow ones, on the given nodes.
func randomPlan(r *rand.Rand, nodes ...string) *plan {
	p := &plan{BufferSize: pick(r, 1<<10, 4<<10, 32<<10), Spare: pick(r, 0, 16, 1000)}
	place := func(subtasks int) (at []string) {
		among := pick(r, nodes, []string{pick(r, nodes...)})
		for range subtasks {
			at = append(at, pick(r, among...))
		}
		return at
	}
	coin := func() bool { return r.IntN(2) == 0 }
	for i := range 3 {
		least, size := 1, p.BufferSize
		if i == 0 {
			least = 17
		}
		x := exchange{
			Name: fmt.Sprint("x", i), Producers: place(least + r.IntN(6)), Consumers: place(least + 1 + r.IntN(4+least)), Records: 80,
			Route: pick(r, byKey, byKey, keyAndAll, broadcast, byLoad), Compression: transport.Compression(r.IntN(3)),
			Sizes:  pick(r, []int{4}, []int{4, 20, 300}, []int{20, 20, 20, 20, 20, 200, 200, 200, size / 3, size - 2, size, 2*size + 1}),
			Mishap: pick(r, "", "", "", "", consumerStops, consumerStops, producerAborts, consumerAborts),
			Events: coin(), Pause: coin(), Batch: coin(), Defer: coin(), Sync: coin(), Spill: r.IntN(3) == 0,
		}
		switch {
		case x.Route == byLoad:
			x.Reroute, x.Mishap = coin(), pick(r, x.Mishap, consumerLeaves, consumerAborts)
			x.Reroute = x.Reroute && x.Mishap != producerAborts // or the others wait for the consumers to come back
		case i == 0 && x.Route == broadcast:
			x.Records = 20
		case i > 0 && len(x.Sizes) <= 3 && !x.Events:
			x.Records = 400
		}
		if i == 0 && len(x.Sizes) > 3 { // or a starved race detector takes a minute
			x.Records = min(x.Records, (256<<10)/size)
		}
		if x.Mishap == consumerAborts && x.Route != byLoad && x.Records < len(x.Consumers) { // it might get too few
			x.Mishap = ""
		}
		p.Exchanges = append(p.Exchanges, x)
	}
	return p
}

// verify checks what only all nodes together know.
func verify(t *testing.T, p *plan, results ...result) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the plan was %+v", *p)
		}
	}()
	for _, r := range results {
		for _, err := range r.Errors[:min(len(r.Errors), 8)] {
			t.Error(err)
		}
	}
	for _, x := range p.Exchanges {
		aborted, firstHand, times := 0, map[read]int{}, map[read]int{}
		for _, r := range results {
			aborted += r.Aborted[x.Name]
			for _, got := range r.Reads[x.Name] {
				times[read{got.Producer, got.Record, false}]++
				if firstHand[got]++; !got.Rerouted && firstHand[got] > 1 || got.Rerouted && x.Mishap != consumerAborts {
					t.Errorf("in %s, %+v is a repeat", x.Name, got)
				}
			}
		}
		switch {
		case t.Failed():
		case x.fails() && x.Route != byLoad && aborted == 0: // by load, the consumer may have got too few to abort
			t.Errorf("nobody has heard of the abort in %s", x.Name)
		case x.Route == byLoad && aborted == 0 && len(times) != x.Records*len(x.Producers):
			t.Errorf("%d of %d records have arrived in %s", len(times), x.Records*len(x.Producers), x.Name)
		}
	}
}

// The simulation runs the core on one goroutine. This runs it on many, for the race detector
// and for the wake-ups that only real goroutines can lose.
func TestEveryFeatureAtOnceOnRealGoroutines(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			dir := t.TempDir()
			n := testnet.New(t, pick(r, testnet.EventLoop, testnet.EventLoop, testnet.TLS, testnet.Pipe))
			fault, names := pick(r, n.Relay("c").Cut, func() {}), []string{"a", "b", "c"}
			p := randomPlan(r, names...)
			var nodes []*transport.Node
			for _, name := range names {
				nodes = append(nodes, n.Node(name, p.tune, func(c *transport.Config) {
					c.HighWatermark, c.EventLoops, c.SpillDir = pick(r, 0, 2*p.BufferSize), 1+r.IntN(2), dir
				}))
			}
			jobs, results := make([]*job, len(nodes)), make([]result, len(nodes))
			for i, node := range nodes {
				testnet.Check(t, node.Connect(n.Ctx, "c")) // which does not dial
				var err error
				jobs[i], err = start(n.Ctx, node, p, fault)
				testnet.Check(t, err)
			}
			for _, j := range jobs {
				j.awaitOpen()
			}
			var all sync.WaitGroup
			for i, j := range jobs {
				j.letGo()
				all.Go(func() { results[i] = j.wait() })
			}
			all.Wait()
			verify(t, p, results...)
		})
	}
}
