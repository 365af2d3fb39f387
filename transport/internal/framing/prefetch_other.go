//go:build !amd64

package framing

// prefetch does nothing on this processor.
func (c *Chunk) prefetch() {}

// Prefetch does nothing either.
func Prefetch([]Place, [][]byte) {}

// Warm does nothing either.
func Warm[T any]([]T) {}

// WarmAt does nothing on this architecture.
func WarmAt[T any](*T) {}
