//go:build !linux

package pool

const slabSize = 4 << 20

func newSlab() []byte { return make([]byte, slabSize) }
