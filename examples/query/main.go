// Command query is a small distributed query engine on Apache Arrow. On three nodes it runs
//
//	SELECT city, sum(amount) AS revenue
//	FROM orders JOIN customers ON orders.customer = customers.id
//	GROUP BY city ORDER BY revenue DESC, city LIMIT 10
//
// over generated tables, and checks the answer against a plain computation.
//
//	tables.go       the data, and the plain computation
//	coordinator.go  starting, cancelling and retrying a query
//	staged.go       with -staged: one stage after another, through the disk
//	plan.go         the exchanges, and each node's ends of them
//	operators.go    scan, hash join, grouped sum and merge
//	batches.go      Arrow's record batches as records
//
// The nodes share a process to keep it short. A call that is given a node stands for a request
// to that node.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"

	"github.com/shuffled/shuffled/transport"
)

func main() {
	q := query{id: rand.Text()}
	flag.IntVar(&q.orders, "orders", 1_000_000, "rows of the orders table")
	flag.IntVar(&q.customers, "customers", 50_000, "rows of the customers table")
	flag.IntVar(&q.cities, "cities", 5_000, "how many cities the customers live in")
	flag.IntVar(&q.limit, "limit", 10, "rows of the answer")
	dir := flag.String("staged", "", "run the stages one after another, and keep their outputs in this `folder`")
	flag.Parse()
	if err := demonstrate(q, *dir); err != nil {
		log.Fatal(err)
	}
}

func demonstrate(q query, dir string) (err error) {
	if min(q.orders, q.limit) < 0 || min(q.customers, q.cities) < 1 {
		return errors.New("there must be a customer and a city, and no count can be negative")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var nodes []*transport.Node
	for _, name := range []string{"a", "b", "c"} {
		node, err := transport.NewNode(transport.Config{Name: name, Listen: "127.0.0.1:0", SpillDir: dir})
		if err != nil {
			return err
		}
		defer node.Close()
		for _, other := range nodes {
			node.SetPeer(other.Name(), other.Addr())
			other.SetPeer(name, node.Addr())
		}
		nodes = append(nodes, node)
	}

	var answer []row
	if dir == "" {
		answer, _, err = q.run(ctx, nodes)
	} else {
		answer, err = q.staged(nodes).run(ctx)
	}
	if err != nil {
		return err
	}
	for _, r := range answer {
		fmt.Printf("city %5d  revenue %d\n", r.key, r.value)
	}
	if want := q.plainly(); !slices.Equal(answer, want) {
		return fmt.Errorf("the answer should be %v", want)
	}
	fmt.Println("A plain computation agrees.")
	return nil
}
