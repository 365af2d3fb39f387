package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/transporttest"
)

var rounds = flag.Int("rounds", 6, "how many queries each test of faults runs")

var names = []string{"a", "b", "c"}

func cluster(t *testing.T, cfg transport.Config) (*transporttest.Cluster, []*transport.Node) {
	c := transporttest.NewCluster(t, cfg, names...)
	return c, []*transport.Node{c.Node("a"), c.Node("b"), c.Node("c")}
}

// medium has both full batches and short ones on every channel.
func medium(id any) query {
	return query{id: fmt.Sprint("q", id), orders: 50_000, customers: 2_000, cities: 300, limit: 20}
}

func mustAnswer(t *testing.T, q query, nodes []*transport.Node) (attempts uint64) {
	t.Helper()
	got, attempts, err := q.run(t.Context(), nodes)
	if want := q.plainly(); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s: got %.10v and %v after %d attempts, want %.10v", q.id, got, err, attempts, want)
	}
	return attempts
}

func TestTheCommandAgreesWithItself(t *testing.T) {
	for _, dir := range []string{"", t.TempDir()} {
		if err := demonstrate(medium(0), dir); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnswersAreThoseOfAPlainComputation(t *testing.T) {
	_, nodes := cluster(t, transport.Config{})
	for _, q := range []query{
		{"empty", 0, 1, 1, 10},
		{"8 KB", 250, 250, 20, 10},
		{"one city", 30_000, 10, 1, 10},
		{"limit 0", 1000, 100, 50, 0},
		{"merge of many batches", 60_000, 60_000, 60_000, 1 << 30},
		{"limit in the first of many", 60_000, 60_000, 60_000, 3},
		{"orders far beyond any window", 400_000, 1000, 100, 10},
	} {
		if attempts := mustAnswer(t, q, nodes); attempts != 1 {
			t.Errorf("%s took %d attempts", q.id, attempts)
		}
	}
}

func TestQueriesWaitTheirTurnForMemory(t *testing.T) {
	_, nodes := cluster(t, transport.Config{Memory: 3 << 20}) // enough for two
	var queries sync.WaitGroup
	for i := range 8 {
		queries.Go(func() { mustAnswer(t, medium(i), nodes) })
	}
	queries.Wait()
}

// during runs f at a random moment of a query, and returns when both are over. The moment is
// a count of bytes, so that it does not depend on the machine's speed.
func during(nodes []*transport.Node, f, query func()) {
	sent := func() (n uint64) {
		for _, p := range nodes[1].Summary().Peers {
			n += p.BytesSent
		}
		return n
	}
	moment, over := sent()+rand.N[uint64](250_000), make(chan struct{})
	go func() {
		defer close(over)
		query()
	}()
	for running := true; running && sent() < moment; {
		select {
		case <-over:
			running = false
		case <-time.After(100 * time.Microsecond):
		}
	}
	f()
	<-over
}

func TestACancelledQueryStopsEverywhereOrAnswersRightly(t *testing.T) {
	_, nodes := cluster(t, transport.Config{OpenTimeout: -1})
	for i, cancelled := 0, 0; cancelled < *rounds && !t.Failed(); i++ {
		ctx, cancel := context.WithCancel(t.Context())
		if i%6 == 0 {
			cancel()
		}
		during(nodes, cancel, func() {
			got, attempts, err := medium(i).run(ctx, nodes)
			if cause, ok := errors.AsType[*transport.Cause](err); ok && cause.Code == errCancelled.Code && attempts == 1 {
				cancelled++
			} else if err != nil || !slices.Equal(got, medium(i).plainly()) {
				t.Errorf("query %d: got %v and %v after %d attempts", i, got, err, attempts)
			}
		})
	}
	mustAnswer(t, medium("last"), nodes)
}

func TestACutLinkCostsNoAttempt(t *testing.T) {
	c, nodes := cluster(t, transport.Config{})
	for i := range *rounds {
		from, to := names[i%3], names[(i+1)%3]
		during(nodes, func() {
			c.Cut(from, to)
			c.Mend(from, to)
		}, func() {
			if attempts := mustAnswer(t, medium(i), nodes); attempts != 1 {
				t.Errorf("query %d took %d attempts", i, attempts)
			}
		})
	}
}

func TestAQueryIsRetriedWithoutANodeThatDied(t *testing.T) {
	for retried := 0; retried < max(*rounds/6, 1) && !t.Failed(); {
		t.Run("", func(t *testing.T) {
			c, nodes := cluster(t, transport.Config{})
			during(nodes, func() { c.Kill("c") }, func() {
				if mustAnswer(t, medium(0), nodes) > 1 {
					retried++
				}
			})
			nodes[2] = c.Restart("c")
			mustAnswer(t, medium("after"), nodes)
		})
	}
}
