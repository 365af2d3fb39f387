//go:build !amd64 || race

package framing

// Publish makes the records so far visible through Committed.
func (c *Chunk) Publish() { c.committed.Store(uint64(c.mark)) }
