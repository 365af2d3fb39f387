package main

import (
	"context"

	"github.com/shuffled/shuffled/transport"
)

// scan makes one pass over the node's part of the data, in which both tables lie mixed.
func (f *fragment) scan(ctx context.Context, toBuild, toProbe *transport.Output) error {
	customers, orders := newWriter(toBuild), newWriter(toProbe)
	for i := f.index; i < max(f.customers, f.orders); i += len(f.nodes) {
		if i < f.customers {
			if err := customers.write(f.customer(i)); err != nil {
				return err
			}
		}
		if i < f.orders {
			if err := orders.write(f.order(i)); err != nil {
				return err
			}
		}
	}
	// Finish waits until the records have been read, so the side that is read first goes first.
	if err := customers.finish(ctx); err != nil {
		return err
	}
	return orders.finish(ctx)
}

// join makes a hash table of the build side, and looks each row of the probe side up in it.
func join(ctx context.Context, customers, orders *transport.Input, out *transport.Output) error {
	cities := map[int64]int64{}
	err := each(customers, func(c row) error {
		cities[c.key] = c.value
		return nil
	})
	if err != nil {
		return err
	}
	w := newWriter(out)
	err = each(orders, func(o row) error {
		if city, ok := cities[o.key]; ok {
			return w.write(row{city, o.value})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return w.finish(ctx)
}

// sum adds up each city's amounts, and sends the cities in order for as long as they are wanted.
func sum(ctx context.Context, in *transport.Input, out *transport.Output) error {
	revenue := map[int64]int64{}
	err := each(in, func(r row) error {
		revenue[r.key] += r.value
		return nil
	})
	if err != nil {
		return err
	}
	w := newWriter(out)
	for i, r := range sorted(revenue) {
		if i%batchRows == 0 && !out.Wanted(transport.All) {
			break
		}
		if err := w.write(r); err != nil {
			return err
		}
	}
	return w.finish(ctx)
}

// merge returns the first rows of its producers' sorted streams.
func merge(in *transport.Input, producers, limit int) (answer []row, err error) {
	heads := make([][]row, producers) // what is left of each one's batch
	for len(answer) < limit {
		best := -1
		for p := range heads {
			if len(heads[p]) == 0 {
				if heads[p], err = batchFrom(in, p); err != nil {
					return nil, err
				}
			}
			if len(heads[p]) > 0 && (best < 0 || byRevenue(heads[p][0], heads[best][0]) < 0) {
				best = p
			}
		}
		if best < 0 {
			break
		}
		answer, heads[best] = append(answer, heads[best][0]), heads[best][1:]
	}
	in.Enough()
	return answer, nil
}
