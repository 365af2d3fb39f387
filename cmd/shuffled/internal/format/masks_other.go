//go:build !amd64

package format

func masks(text *[64]byte, a, b uint64) (isA, isB uint64) { return portableMasks(text, a, b) }
