package recv

import (
	"runtime/debug"
	"slices"
	"sync"

	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
)

// Held is the memory of a delivery that the consumer keeps past its next Take.
type Held struct {
	in     *Input
	pages  []*memory.Page
	onLoan bool
}

// Hold keeps the current delivery's run, or else the given places of it. Its credit returns as usual, as far as the input
// has other memory to back it.
func (in *Input) Hold(places []framing.Place) *Held {
	h := &Held{in: in}
	if checked.Enabled {
		in.env.Leaks.held.Store(h, string(debug.Stack()))
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	c := &in.current
	switch {
	case c.assembly != nil:
		h.pages = append(h.pages, c.assembly)
	case c.page != nil:
		h.pages, h.onLoan = append(h.pages, c.page), c.tenure == onLoan
		c.passLoanOn()
	}
	for _, p := range places {
		if page := c.list.pages[p.Page()]; !slices.Contains(h.pages, page) {
			h.pages = append(h.pages, page)
		}
	}
	for _, page := range h.pages {
		in.arena.Pin(page.Retain(), 1)
	}
	c.kept = true
	in.tellMemory() // which can only lower it
	return h
}

// Release frees the memory. Any goroutine may call it, once.
func (h *Held) Release() {
	in := h.in
	if checked.Enabled {
		in.env.Leaks.held.Delete(h)
	}
	w := in.lock()
	defer in.unlock(w)
	for _, page := range h.pages {
		in.arena.Pin(page, -1)
		if h.onLoan {
			page.Return()
		} else {
			page.Release()
		}
	}
	if !in.over() {
		in.tellMemory()
		in.retryLarge(w)
	}
}

// Leaks knows where the deliveries that are still held were taken, if the build is checked.
type Leaks struct{ held sync.Map }

// Stacks returns those places.
func (l *Leaks) Stacks() (stacks []string) {
	for _, stack := range l.held.Range {
		stacks = append(stacks, stack.(string))
	}
	slices.Sort(stacks)
	return stacks
}
