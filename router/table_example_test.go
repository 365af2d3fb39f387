package router_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/shuffled/shuffled/router"
)

// A hash of your own can keep related keys together: here, all of a tenant's.
func ExampleHash() {
	xxhash := router.XXHash()
	byTenant := router.Hash{
		Name: "tenant",
		Group: func(key []byte, groups int) (int, error) {
			tenant, _, _ := bytes.Cut(key, []byte("/"))
			return xxhash.Group(tenant, groups)
		},
	}
	fmt.Println(byTenant.Group([]byte("alice/orders"), router.DefaultGroups))
	fmt.Println(byTenant.Group([]byte("alice/refunds"), router.DefaultGroups))
	// Output:
	// 1850 <nil>
	// 1850 <nil>
}

func ExampleTable_Rescale() {
	table, err := router.TableOf([]int{0, 0, 0, 1, 1, 1}, 2)
	if err != nil {
		log.Fatal(err)
	}
	next, moves, err := table.Rescale(3, router.Weights{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v %+v\n", next.Owners(), moves)
	// Output: [0 0 2 2 1 1] [{Group:2 From:0 To:2} {Group:3 From:1 To:2}]
}

func ExampleLocalTable() {
	table, err := router.LocalTable(4, []string{"a", "b"}, []router.Source{
		{Node: "a", Groups: []int{0, 3}},
		{Node: "b", Groups: []int{1, 2}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(table.Owners())
	// Output: [0 1 1 0]
}
