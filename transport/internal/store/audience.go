package store

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// An audience is the consumers of a kept output. They are mostly consecutive, so that thousands
// of wide outputs take little memory.
type audience []struct{ first, last int }

// everyone is whom an output may be for, if its manifest cannot be read.
var everyone = audience{{0, math.MaxInt}}

func audienceOf(m *Manifest) (a audience) {
	consumers := make([]int, len(m.Channels))
	for i, c := range m.Channels {
		consumers[i] = c.Consumer
	}
	slices.Sort(consumers)
	for i, c := range consumers {
		if i > 0 && c == consumers[i-1]+1 {
			a[len(a)-1].last = c
		} else {
			a = append(a, struct{ first, last int }{c, c})
		}
	}
	return a
}

func (a audience) has(consumer int) bool {
	for _, span := range a {
		if span.first <= consumer && consumer <= span.last {
			return true
		}
	}
	return false
}

// Producers returns, in order, those of an attempt whose outputs the node keeps for a consumer,
// or is writing for it. It does no I/O.
func (d *Dir) Producers(exchange string, attempt uint64, consumer int) (producers []int) {
	family := d.family(exchange, attempt)
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, k := range d.kept {
		rest, ours := strings.CutPrefix(name, family)
		if !ours || !k.consumers.has(consumer) {
			continue
		}
		if producer, err := strconv.Atoi(strings.TrimSuffix(rest, keptSuffix)); err == nil {
			producers = append(producers, producer)
		}
	}
	slices.Sort(producers)
	return producers
}
