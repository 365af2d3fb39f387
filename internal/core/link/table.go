package link

import (
	"maps"
	"slices"
)

const pageSize = 64

// A table finds a link's channels by number. Numbers are given out in sequence, so
// pages of them stay in the cache where a map of every one would not.
type table[T any] struct {
	pages map[uint32]*page[T]
	len   int
}

type page[T any] struct {
	slots [pageSize]*T
	len   int
}

func (t *table[T]) get(id uint32) *T {
	if p := t.pages[id/pageSize]; p != nil {
		return p.slots[id%pageSize]
	}
	return nil
}

// add enters a number that is not in the table.
func (t *table[T]) add(id uint32, ch *T) {
	p := t.pages[id/pageSize]
	if p == nil {
		if p = new(page[T]); t.pages == nil {
			t.pages = map[uint32]*page[T]{}
		}
		t.pages[id/pageSize] = p
	}
	p.slots[id%pageSize] = ch
	p.len++
	t.len++
}

// delete removes a number that is in the table.
func (t *table[T]) delete(id uint32) {
	p := t.pages[id/pageSize]
	p.slots[id%pageSize] = nil
	t.len--
	if p.len--; p.len == 0 {
		delete(t.pages, id/pageSize)
	}
}

// all returns the channels in order, in a slice that later changes leave alone.
func (t *table[T]) all() []*T {
	all := make([]*T, 0, t.len)
	for _, number := range slices.Sorted(maps.Keys(t.pages)) {
		for _, ch := range t.pages[number].slots {
			if ch != nil {
				all = append(all, ch)
			}
		}
	}
	return all
}
