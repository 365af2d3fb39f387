package link

import (
	"runtime/debug"
	"slices"

	"github.com/shuffled/shuffled/internal/core/checked"
)

// Held is the memory of a delivery that the consumer keeps past its next Take.
type Held struct {
	in       *Input
	item     item
	assembly *block
	outside  bool
	stack    []byte // where it was taken, in checked builds
}

// Hold takes over the current delivery's memory. Its credit returns as usual, as
// far as the input has other memory to back it.
func (in *Input) Hold() *Held {
	h := &Held{in: in}
	if checked.Enabled {
		h.stack = debug.Stack()
	}
	n, c := in.node, &in.current
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.assembly != nil {
		h.assembly, c.assembly = c.assembly, nil
	} else {
		h.item = c.item
		c.item.data, c.item.block, c.item.lender = nil, nil, nil
		if h.outside = h.item.block == nil; h.outside {
			in.heldOutside++
		}
	}
	if checked.Enabled {
		n.held[h] = struct{}{}
	}
	return h
}

// Release frees the memory. Any goroutine may call it, once.
func (h *Held) Release() {
	in := h.in
	in.node.lock()
	defer in.node.unlock()
	h.item.release()
	h.assembly.release()
	if h.outside {
		in.heldOutside--
	}
	delete(in.node.held, h)
	in.serve()
}

// Leaks returns where the deliveries that are still held were taken. It finds
// none unless the build is checked.
func (n *Node) Leaks() []string {
	n.lock()
	defer n.unlock()
	var stacks []string
	for h := range n.held {
		stacks = append(stacks, string(h.stack))
	}
	slices.Sort(stacks)
	return stacks
}
