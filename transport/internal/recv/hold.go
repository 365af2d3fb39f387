package recv

import (
	"runtime/debug"
	"slices"
	"sync"

	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/transport/internal/memory"
)

// Held is the memory of a delivery that the consumer keeps past its next Take.
type Held struct {
	in     *Input
	page   *memory.Page
	onLoan bool
}

// Hold keeps the current delivery's run, or else the given one of its pages. Its credit returns as usual,
// as far as the input has other memory to back it. That is so for the first hold, however little it has.
func (in *Input) Hold(page int) *Held {
	h := &Held{in: in}
	if checked.Enabled {
		in.env.Leaks.held.Store(h, string(debug.Stack()))
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	c := &in.current
	switch {
	case c.assembly != nil:
		h.page = c.assembly
	case c.list != nil:
		h.page = c.list.pages[page]
	default:
		h.page, h.onLoan = c.page, c.tenure == onLoan
		c.passLoanOn()
	}
	in.arena.Pin(h.page.Retain(), 1)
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
	in.arena.Pin(h.page, -1)
	if h.onLoan {
		h.page.Return()
	} else {
		h.page.Release()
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
