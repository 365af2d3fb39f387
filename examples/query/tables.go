package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// A row is a row of any table or stage here, all of which have two columns.
type row struct{ key, value int64 }

const rowBytes = 16

// A query is the statement in the package's comment, over tables of the given sizes.
type query struct {
	id                        string // no other query has it
	orders, customers, cities int
	limit                     int
}

// customer returns a row of customers: its id and city.
func (q query) customer(i int) row { return row{int64(i), draw(i, 1, q.cities)} }

// order returns a row of orders: its customer and amount. One in eleven has no such customer.
func (q query) order(i int) row { return row{draw(i, 2, q.customers*11/10), 1 + draw(i, 3, 1000)} }

func draw(i int, column uint64, below int) int64 {
	return int64(rand.NewPCG(uint64(i), column).Uint64() % uint64(below))
}

// byRevenue is the order of the answer.
func byRevenue(a, b row) int { return cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(a.key, b.key)) }

func sorted(revenue map[int64]int64) []row {
	rows := make([]row, 0, len(revenue))
	for city, sum := range revenue {
		rows = append(rows, row{city, sum})
	}
	slices.SortFunc(rows, byRevenue)
	return rows
}

// plainly answers the query without nodes, exchanges or Arrow.
func (q query) plainly() []row {
	revenue := map[int64]int64{}
	for i := range q.orders {
		if o := q.order(i); o.key < int64(q.customers) {
			revenue[q.customer(int(o.key)).value] += o.value
		}
	}
	return sorted(revenue)[:min(q.limit, len(revenue))]
}
