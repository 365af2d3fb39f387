//go:build !linux

package buffer

const slabSize = 4 << 20

func newSlab() []byte { return make([]byte, slabSize) }
