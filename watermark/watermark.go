// Package watermark gates a writer by its unsent bytes, with hysteresis between
// a high and a low mark. The caller counts the bytes: there are no sockets or
// clocks here.
package watermark

import "fmt"

// DefaultHigh is the high mark unless another is given. It lets one system call
// carry enough to hide its cost, and keeps a batch within a core's cache.
const DefaultHigh = 512 << 10

// A Gate shuts when the unsent bytes reach the high mark, and opens again when
// they have fallen to the low one. It is not safe for concurrent use.
type Gate struct {
	high, low int
	shut      bool
}

// New returns an open gate. A high mark of zero means [DefaultHigh], and a low
// mark of zero means half the high one.
func New(high, low int) (*Gate, error) {
	if high == 0 {
		high = DefaultHigh
	}
	if low == 0 {
		low = high / 2
	}
	if low < 0 || low >= high {
		return nil, fmt.Errorf("the low watermark (%d) must lie between zero and the high watermark (%d)", low, high)
	}
	return &Gate{high: high, low: low}, nil
}

// Update tells the gate how many bytes are unsent, and reports whether it is
// open.
func (g *Gate) Update(unsent int) bool {
	if unsent >= g.high {
		g.shut = true
	} else if unsent <= g.low {
		g.shut = false
	}
	return !g.shut
}

// Open reports whether more may be written.
func (g *Gate) Open() bool { return !g.shut }

// Marks returns the high and low marks.
func (g *Gate) Marks() (high, low int) { return g.high, g.low }
