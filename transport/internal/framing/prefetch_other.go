//go:build !amd64

package framing

// Prefetch does nothing on this processor.
func (c *Chunk) Prefetch() {}

// PrefetchAt does nothing on this processor.
func PrefetchAt([]byte, int) {}

// Warm does nothing either.
func Warm[T any]([]T) {}

// WarmOne does nothing either.
func WarmOne[T any](*T) {}
