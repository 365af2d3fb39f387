package format

// masks is portableMasks in SSE2, which every such processor has.
//
//go:noescape
func masks(text *[64]byte, a, b uint64) (isA, isB uint64)
