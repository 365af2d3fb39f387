//go:build !amd64 || race

package framing

// publish makes the records before the mark visible through Committed.
func (c *Chunk) publish(m Mark) { c.mark.Store(uint64(m)) }
