package link

import "github.com/shuffled/shuffled/internal/core/wire"

// capacity returns the most credit that the input's share could back.
func (in *Input) capacity() uint64 { return uint64(max(in.share.Limit()/2, 1) * in.node.bufferSize) }

func (ch *inChan) unback(n uint64) {
	ch.backed -= n
	ch.in.backed -= n
}

// reserve adjusts the input's reservation to back more bytes of credit, and
// returns how many of them it can.
func (in *Input) reserve(more uint64) uint64 {
	size, empty := uint64(in.node.bufferSize), 0
	if in.packing != nil && in.packed == 0 {
		empty = 1
	}
	if need := max(0, 2*int((in.backed+more+size-1)/size)-1-empty); need != in.reserved {
		in.reserved = in.share.Reserve(need)
	}
	most := uint64(in.reserved+empty+1) / 2 * size
	return min(more, most-min(most, in.backed))
}

// place returns the memory for a frame that has been admitted. It is outside the
// pool only for a rescue, or for a frame that a break made arrive twice.
func (ch *inChan) place(size int) ([]byte, *block) {
	in := ch.in
	cost := wire.DataCost(size)
	covered := ch.backed >= cost
	ch.unback(min(ch.backed, cost))
	if covered && (in.packing == nil || in.node.bufferSize-in.packed < size) {
		in.stopPacking()
		if in.packing = in.node.pooled(in.share); in.packing != nil {
			in.packing.in = in
			in.reserved = max(in.reserved-1, 0)
		}
	}
	if !covered || in.packing == nil {
		return make([]byte, size), nil
	}
	in.packed += size
	return in.packing.bytes()[in.packed-size : in.packed], in.packing.retain()
}

func (in *Input) stopPacking() {
	b := in.packing
	in.packing, in.packed = nil, 0
	b.release()
}
